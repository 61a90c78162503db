// The copies go to pinned memory in the stream of work, and an event marks their end.
#include "backends/cuda/run/readback.hpp"

#include <cstring>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/driver/handles.hpp"
#include "backends/cuda/run/runtime.hpp"

namespace weft::cuda {
namespace {

class StreamReadback final : public runtime::Readback {
 public:
  explicit StreamReadback(Runtime& runtime) : runtime_(runtime) {}
  StreamReadback(const StreamReadback&) = delete;
  StreamReadback& operator=(const StreamReadback&) = delete;
  ~StreamReadback() override { driver().wait_for_event.status(landed_.get()); }

  void start(std::span<const std::span<const std::byte>> parts) override {
    const Queue::Turn turn(runtime_.queue);
    int64_t bytes = fault_bytes;
    for (const auto& part : parts) bytes += std::ssize(part);
    if (bytes > room_) {
      driver().wait_for_event(landed_.get());
      pinned_ = make_pinned(bytes);
      room_ = bytes;
    }
    const cu::Stream stream = runtime_.context.stream();
    has_fault_ = runtime_.queue.has_unseen_checks();
    if (has_fault_) driver().download(pinned_.get(), runtime_.queue.fault(), fault_bytes, stream);
    std::byte* to = pinned_.get() + fault_bytes;
    for (const auto& part : parts) {
      driver().download(to, cu::address(part.data()), part.size(), stream);
      to += part.size();
    }
    driver().record_event(landed_.get(), stream);
  }

  const std::byte* finish() override {
    {
      const Context::Scope scope(runtime_.context);
      driver().wait_for_event(landed_.get());
    }
    ir::IndexFault fault{};
    if (has_fault_) std::memcpy(&fault, pinned_.get(), sizeof fault);
    if (fault.raised != 0) runtime_.queue.synchronize();
    return pinned_.get() + fault_bytes;
  }

 private:
  static constexpr int64_t fault_bytes = sizeof(ir::IndexFault);

  Runtime& runtime_;
  OwnedEvent landed_ = make_event();
  PinnedBytes pinned_;  // the IndexFault, and then the parts
  int64_t room_ = 0;
  bool has_fault_ = false;
};

}  // namespace

std::unique_ptr<runtime::Readback> make_readback(int card) {
  Runtime& runtime = runtime_of(card);
  const Context::Scope scope(runtime.context);
  return std::make_unique<StreamReadback>(runtime);
}

}  // namespace weft::cuda
