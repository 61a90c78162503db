#include "distributed/nccl.hpp"

#include "backends/cuda/driver/handles.hpp"
#include "backends/cuda/driver/search.hpp"
#include "backends/cuda/run/runtime.hpp"
#include "core/check.hpp"
#include "distributed/group.hpp"

namespace weft::cuda {
namespace {

struct NcclId {
  std::array<std::byte, 128> bytes{};
};

std::string describe_nccl_status(const Library& library, int status) {
  const auto text = reinterpret_cast<const char* (*)(int)>(library.symbol("ncclGetErrorString"));
  return fmt::format("{}. NCCL_DEBUG=WARN tells more, and WEFT_NCCL=0 uses MPI instead", text(status));
}

struct Nccl : Functions {
  explicit Nccl(const std::string& file) : Functions(file, describe_nccl_status) {}

  static constexpr int float32 = 7, float64 = 8, sum = 0;

  Function<int*> version = bind("ncclGetVersion");
  Function<NcclId*> make_id = bind("ncclGetUniqueId");
  Function<void**, int, NcclId, int> join = bind("ncclCommInitRank");
  Function<cu::Address, cu::Address, size_t, int, int, void*, cu::Stream> all_reduce = bind("ncclAllReduce");
};

Found find_nccl(const Card& card) {
  return find_library({"NCCL", "nccl", "nvidia-nccl", 2}, card, [](const std::string& path, int /*major*/) {
    int version = 0;
    Nccl(path).version(&version);
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  });
}

}  // namespace

struct Communicator {
  Nccl nccl;
  group::Group& group;
  OwnedStream stream = make_stream();
  void* handle = nullptr;
};

std::string nccl_problem(int card) {
  if (!environment_switch("WEFT_NCCL", true)) return "WEFT_NCCL turns it off.";
  const Found found = find_nccl(card_at(card));
  return found.path.empty() ? found.problem : "";
}

Communicator* connect_nccl(Runtime& runtime, group::Group& group) {
  const Context::Scope scope(runtime.context);
  std::unique_ptr<Communicator> communicator(
      new Communicator{Nccl(find_nccl(runtime.context.card()).path), group});
  NcclId id;
  if (group.rank() == 0) communicator->nccl.make_id(&id);
  group.broadcast(id.bytes.data(), id.bytes.size());
  group.note_exchange_elsewhere();
  communicator->nccl.join(&communicator->handle, group.size(), id, group.rank());
  return communicator.release();
}

void queue_sum(Communicator& communicator, cu::Address elements, DType dtype, int64_t count, cu::Event ready,
               cu::Event done) {
  communicator.group.note_exchange_elsewhere();
  const cu::Stream stream = communicator.stream.get();
  driver().follow_event(stream, ready, 0);
  communicator.nccl.all_reduce(elements, elements, count, dtype == float64 ? Nccl::float64 : Nccl::float32,
                               Nccl::sum, communicator.handle, stream);
  driver().record_event(done, stream);
}

}  // namespace weft::cuda
