// A load goes through pinned memory, on a stream of its own, to a landing place on the card. The card's one
// stream of work copies it on from there: the Pool lends blocks that queued work still uses, so no other
// stream may write them.
#include "backends/cuda/run/staging.hpp"

#include <cstring>

#include "backends/cuda/driver/handles.hpp"
#include "backends/cuda/run/runtime.hpp"
#include "core/type.hpp"

namespace weft::cuda {
namespace {

class StreamStagingBuffer final : public runtime::StagingBuffer {
 public:
  explicit StreamStagingBuffer(Runtime& runtime) : runtime_(runtime) {}
  StreamStagingBuffer(const StreamStagingBuffer&) = delete;
  StreamStagingBuffer& operator=(const StreamStagingBuffer&) = delete;
  ~StreamStagingBuffer() override { ReleaseHandle::release(driver().wait_for_stream, stream_.get()); }

  void send(std::span<const Upload> load) override {
    const Context::Scope scope(runtime_.context);
    int64_t bytes = 0;
    for (const Upload& upload : load) bytes += round_up(upload.bytes, Pool::alignment);
    Lane& lane = lanes_[loads_++ % lanes_.size()];
    make_ready(lane, bytes);

    const cu::Address landing = cu::address(lane.landing->data());
    for_each_offset(load, [&](const Upload& upload, int64_t offset) {
      std::memcpy(lane.pinned.get() + offset, upload.host, upload.bytes);
    });
    driver().upload(landing, lane.pinned.get(), bytes, stream_.get());
    driver().record_event(lane.landed.get(), stream_.get());

    const Queue::Turn turn(runtime_.queue);
    const cu::Stream work = runtime_.context.stream();
    driver().follow_event(work, lane.landed.get(), 0);
    for_each_offset(load, [&](const Upload& upload, int64_t offset) {
      driver().copy(cu::address(upload.to), landing + offset, upload.bytes, work);
    });
    driver().record_event(lane.emptied.get(), work);
  }

 private:
  struct Lane {
    PinnedBytes pinned;
    std::optional<Buffer> landing;
    OwnedEvent landed = make_event(), emptied = make_event();
  };

  static void for_each_offset(std::span<const Upload> load, const auto& visit) {
    int64_t offset = 0;
    for (const Upload& upload : load) {
      if (upload.bytes > 0) visit(upload, offset);
      offset += round_up(upload.bytes, Pool::alignment);
    }
  }

  void make_ready(Lane& lane, int64_t bytes) {
    driver().wait_for_event(lane.emptied.get());
    if (lane.landing && lane.landing->bytes() >= bytes) return;
    // Batches of varying lengths should not make it grow again and again.
    const int64_t room = lane.landing ? bytes + bytes / 4 : bytes;
    lane.landing.reset();
    lane.pinned = make_pinned(room);
    lane.landing.emplace(runtime_.pool, room);
    runtime_.context.wait();  // for the block's last user
  }

  Runtime& runtime_;
  OwnedStream stream_ = make_stream();
  std::array<Lane, 2> lanes_;
  size_t loads_ = 0;
};

}  // namespace

std::unique_ptr<runtime::StagingBuffer> make_staging_buffer(Runtime& runtime) {
  const Context::Scope scope(runtime.context);
  return std::make_unique<StreamStagingBuffer>(runtime);
}

}  // namespace weft::cuda
