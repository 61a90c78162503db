#include "distributed/bucket.hpp"

#include <array>
#include <map>
#include <set>
#include <utility>

#include "backends/cuda/backend.hpp"
#include "core/check.hpp"
#include "distributed/cuda_bucket.hpp"
#include "distributed/group.hpp"

namespace weft::group {
namespace {

class HostBucket final : public Bucket {
 public:
  HostBucket(Device device, DType dtype, int64_t count)
      : backend_(backend_for(device)),
        dtype_(dtype),
        count_(count),
        elements_(std::make_shared<Buffer>(backend_for(Device()).pool(), count * itemsize(dtype))) {}

  void start(std::span<const Piece> pieces, bool beside) override {
    std::byte* next = elements_->data();
    for (const auto& [data, bytes] : pieces)
      backend_.download(std::exchange(next, next + bytes), data, bytes);
    // The queue holds on to the elements, since an error may end the program's run before `finish`.
    launched()->start_sum(elements_->data(), dtype_, count_, [held = elements_] {}, beside);
  }

  void finish(std::span<const Piece> sums) override {
    launched()->finish_sums();
    std::byte* next = elements_->data();
    for (const auto& [data, bytes] : sums) backend_.upload(data, std::exchange(next, next + bytes), bytes);
  }

 private:
  runtime::Backend& backend_;
  DType dtype_;
  int64_t count_;
  std::shared_ptr<Buffer> elements_;
};

/// Null unless every process has NCCL and a card to itself, which NCCL insists on.
cuda::Communicator* connect(Device device) {
  Group& group = *launched();
  const bool is_cuda = device.kind() == Device::Kind::cuda;
  const std::string problem = is_cuda ? cuda::nccl_problem(device.index()) : "";
  const std::array<int64_t, 3> own{group.machine(), is_cuda ? cuda::card_identity(device.index()) : -1,
                                   problem.empty() ? 1 : 0};
  const std::vector<int64_t> all = group.gather(own);
  std::set<std::pair<int64_t, int64_t>> cards;
  bool all_have_nccl = true;
  for (size_t at = 0; at < all.size(); at += own.size()) {
    if (all[at + 1] < 0 || !cards.emplace(all[at], all[at + 1]).second) return nullptr;
    all_have_nccl = all_have_nccl && all[at + 2] != 0;
  }
  if (all_have_nccl) return cuda::connect_nccl(cuda::runtime_of(device.index()), group);
  if (!problem.empty() && group.size() > 1) {
    fmt::print(stderr, "weft: warning: gradients go through MPI, which is slower than NCCL. {}\n", problem);
  }
  return nullptr;
}

cuda::Communicator* communicator_of(Device device) {
  static auto& known = *new std::map<std::string, cuda::Communicator*>;
  if (!known.contains(device.name())) known.emplace(device.name(), connect(device));
  return known.at(device.name());
}

}  // namespace

std::unique_ptr<Bucket> make_bucket(Device device, DType dtype, int64_t count) {
  cuda::Communicator* nccl = communicator_of(device);
  if (device.kind() != Device::Kind::cuda) return std::make_unique<HostBucket>(device, dtype, count);
  return cuda::make_bucket(cuda::runtime_of(device.index()), nccl, dtype, count);
}

}  // namespace weft::group
