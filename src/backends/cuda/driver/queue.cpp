#include "backends/cuda/driver/queue.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "core/counters.hpp"
#include "core/type.hpp"

namespace weft::cuda {

Queue::Queue(const Context& context, Pool& pool) : context_(context), fault_(pool, sizeof(ir::IndexFault)) {
  const Context::Scope scope(context_);
  void* memory = nullptr;
  driver().allocate_pinned(&memory, sizeof(Pinned), 0);
  pinned_ = new (memory) Pinned;
  for (cu::Event& event : segment_read_) driver().create_event(&event, cu::event_without_timing);
  clear_fault();
}

void Queue::start_next_segment() {
  driver().record_event(segment_read_[segment_], context_.stream());
  const int next = (segment_ + 1) % segments;
  // An event that was never recorded counts as passed.
  if (const int status = driver().query_event.status(segment_read_[next]); status == cu::not_ready) {
    ++counters().waits;
    driver().wait_for_event(segment_read_[next]);
  } else {
    driver().query_event.check(status);
  }
  segment_ = next;
  segment_used_ = 0;
}

void Queue::upload(std::byte* to, const void* host, int64_t bytes) {
  const Turn turn(*this);
  for (int64_t done = 0; done < bytes;) {
    const int64_t part = std::min(bytes - done, segment_bytes);
    if (segment_used_ + part > segment_bytes) start_next_segment();
    std::byte* staged = pinned_->ring[segment_].data() + segment_used_;
    std::memcpy(staged, static_cast<const std::byte*>(host) + done, part);
    driver().upload(cu::address(to) + done, staged, part, context_.stream());
    segment_used_ += round_up(part, Pool::alignment);
    done += part;
  }
}

void Queue::download(void* host, const std::byte* from, int64_t bytes) {
  const Turn turn(*this);
  if (bytes == 0) return wait_and_raise();
  // A copy into pinned memory is only queued, so it shares one wait with the work and the fault's copy.
  const bool small = bytes <= std::ssize(pinned_->small_download);
  driver().download(small ? pinned_->small_download.data() : host, cu::address(from), bytes,
                    context_.stream());
  wait_and_raise();
  if (small) std::memcpy(host, pinned_->small_download.data(), bytes);
}

void Queue::copy(std::byte* to, const std::byte* from, int64_t bytes) {
  const Turn turn(*this);
  if (bytes > 0) driver().copy(cu::address(to), cu::address(from), bytes, context_.stream());
}

void Queue::synchronize() {
  const Turn turn(*this);
  wait_and_raise();
}

void Queue::clear_fault() { driver().fill(fault(), 0, sizeof(ir::IndexFault), context_.stream()); }

void Queue::wait_and_raise() {
  const bool checked = unseen_checks_;
  if (checked) driver().download(&pinned_->fault, fault(), sizeof(ir::IndexFault), context_.stream());
  context_.wait();
  unseen_checks_ = false;
  if (checked && pinned_->fault.raised != 0) {
    clear_fault();
    ir::raise(pinned_->fault);
  }
}

}  // namespace weft::cuda
