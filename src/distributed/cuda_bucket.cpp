// The stream of work packs the pieces, goes on with the backward pass, and later unpacks the sums. All that
// lies between happens on another stream.
#include "distributed/cuda_bucket.hpp"

#include <utility>

#include "backends/cuda/driver/handles.hpp"
#include "backends/cuda/run/runtime.hpp"
#include "distributed/group.hpp"

namespace weft::cuda {
namespace {

class CardBucket : public group::Bucket {
 public:
  CardBucket(Runtime& runtime, DType dtype, int64_t count)
      : runtime_(runtime), dtype_(dtype), count_(count), packed_(runtime.pool, count * itemsize(dtype)) {}

  void start(std::span<const group::Piece> pieces, bool beside) final {
    const Queue::Turn turn(runtime_.queue);
    cu::Address next = packed();
    for (const auto& [data, bytes] : pieces)
      driver().copy(std::exchange(next, next + bytes), cu::address(data), bytes, work());
    driver().record_event(is_packed_.get(), work());
    send(beside);
  }

  void finish(std::span<const group::Piece> sums) final {
    const Context::Scope scope(runtime_.context);
    const cu::Event summed = receive();
    const Queue::Turn turn(runtime_.queue);
    driver().follow_event(work(), summed, 0);
    cu::Address next = packed();
    for (const auto& [data, bytes] : sums)
      driver().copy(cu::address(data), std::exchange(next, next + bytes), bytes, work());
  }

 protected:
  virtual void send(bool beside) = 0;
  /// Gives an event that is passed when `packed_` holds the sums.
  virtual cu::Event receive() = 0;

  cu::Stream work() const { return runtime_.context.stream(); }
  cu::Address packed() const { return cu::address(packed_.data()); }

  Runtime& runtime_;
  DType dtype_;
  int64_t count_;
  Buffer packed_;
  OwnedEvent is_packed_ = make_event(), is_summed_ = make_event();
};

class NcclBucket final : public CardBucket {
 public:
  NcclBucket(Runtime& runtime, Communicator& nccl, DType dtype, int64_t count)
      : CardBucket(runtime, dtype, count), nccl_(nccl) {}

  std::string transport() const override { return "NCCL"; }

 private:
  void send(bool /*beside*/) override {
    queue_sum(nccl_, packed(), dtype_, count_, is_packed_.get(), is_summed_.get());
  }
  cu::Event receive() override { return is_summed_.get(); }

  Communicator& nccl_;
};

class MpiBucket final : public CardBucket {
 public:
  using CardBucket::CardBucket;

 private:
  /// The Group's queue holds on to it, since an error may end the program's run before `finish`.
  struct OnHost {
    PinnedBytes elements;
    OwnedEvent arrived = make_event();
    OwnedStream stream = make_stream();

    ~OnHost() { ReleaseHandle::release(driver().wait_for_stream, stream.get()); }
  };

  void send(bool beside) override {
    const cu::Stream stream = host_->stream.get();
    driver().follow_event(stream, is_packed_.get(), 0);
    driver().download(host_->elements.get(), packed(), packed_.bytes(), stream);
    driver().record_event(host_->arrived.get(), stream);
    const auto wait = [&context = runtime_.context, host = host_] {
      const Context::Scope scope(context);
      driver().wait_for_event(host->arrived.get());
    };
    group::launched()->start_sum(host_->elements.get(), dtype_, count_, wait, beside);
  }

  cu::Event receive() override {
    group::launched()->finish_sums();
    driver().upload(packed(), host_->elements.get(), packed_.bytes(), host_->stream.get());
    driver().record_event(is_summed_.get(), host_->stream.get());
    return is_summed_.get();
  }

  std::shared_ptr<OnHost> host_{new OnHost{make_pinned(packed_.bytes())}};
};

}  // namespace

std::unique_ptr<group::Bucket> make_bucket(Runtime& runtime, Communicator* nccl, DType dtype, int64_t count) {
  const Context::Scope scope(runtime.context);
  if (nccl != nullptr) return std::make_unique<NcclBucket>(runtime, *nccl, dtype, count);
  return std::make_unique<MpiBucket>(runtime, dtype, count);
}

int64_t card_identity(int index) {
  constexpr int pci_domain = 50, pci_bus = 33, pci_device = 34;
  int64_t identity = 0;
  for (const int attribute : {pci_domain, pci_bus, pci_device}) {
    int value = 0;
    driver().device_attribute.status(&value, attribute, card_at(index).handle);
    identity = identity << 16 | (value & 0xffff);
  }
  return identity;
}

}  // namespace weft::cuda
