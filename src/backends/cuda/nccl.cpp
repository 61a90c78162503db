#include "backends/cuda/nccl.hpp"

#include "backends/cuda/handles.hpp"
#include "backends/cuda/runtime.hpp"
#include "backends/cuda/search.hpp"
#include "backends/group/group.hpp"
#include "core/check.hpp"

namespace weft::cuda {
namespace {

constexpr const char* nccl_file = "libnccl.so.2";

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

  Function<NcclId*> make_id = bind("ncclGetUniqueId");
  Function<void**, int, NcclId, int> join = bind("ncclCommInitRank");
  Function<cu::Address, cu::Address, size_t, int, int, void*, cu::Stream> all_reduce = bind("ncclAllReduce");
};

const Nccl& nccl() {
  static const Nccl* const loaded = new Nccl(locate_library(nccl_file));
  return *loaded;
}

}  // namespace

struct Communicator {
  OwnedStream stream = make_stream();
  void* handle = nullptr;
};

std::string nccl_problem() {
  if (!environment_switch("WEFT_NCCL", true)) return "WEFT_NCCL turns it off.";
  try {
    nccl();
    return "";
  } catch (const DeviceError& error) {
    return fmt::format("{} cannot be loaded: {}. Install NCCL 2, or add its folder to LD_LIBRARY_PATH.",
                       nccl_file, error.what());
  }
}

Communicator* connect_nccl(Runtime& runtime, group::Group& group) {
  const Context::Scope scope(runtime.context);
  NcclId id;
  if (group.rank() == 0) nccl().make_id(&id);
  group.broadcast(id.bytes.data(), id.bytes.size());
  auto communicator = std::make_unique<Communicator>();
  nccl().join(&communicator->handle, group.size(), id, group.rank());
  return communicator.release();
}

void queue_sum(Communicator& communicator, cu::Address elements, DType dtype, int64_t count, cu::Event ready,
               cu::Event done) {
  const cu::Stream stream = communicator.stream.get();
  driver().follow_event(stream, ready, 0);
  nccl().all_reduce(elements, elements, count, dtype == float64 ? Nccl::float64 : Nccl::float32, Nccl::sum,
                    communicator.handle, stream);
  driver().record_event(done, stream);
}

}  // namespace weft::cuda
