#include "backends/cuda/sharing.hpp"

#include <bit>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/driver/handles.hpp"
#include "backends/cuda/run/runtime.hpp"

namespace weft::cuda {

uintptr_t own_stream(int card) { return std::bit_cast<uintptr_t>(runtime_of(card).context.stream()); }

void order_before_stream(int card, uintptr_t stream) {
  Runtime& runtime = runtime_of(card);
  const Queue::Turn turn(runtime.queue);
  const OwnedEvent event = make_event();
  driver().record_event(event.get(), runtime.context.stream());
  driver().follow_event(std::bit_cast<cu::Stream>(stream), event.get(), 0);
}

void order_before_others(int card) {
  Runtime& runtime = runtime_of(card);
  const Queue::Turn turn(runtime.queue);
  const auto& all_follow = driver().context_follows_event;
  if (!all_follow) return runtime.context.wait();
  const OwnedEvent event = make_event();
  driver().record_event(event.get(), runtime.context.stream());
  (*all_follow)(runtime.context.handle(), event.get());
}

void order_after_others(int card) {
  Runtime& runtime = runtime_of(card);
  const Queue::Turn turn(runtime.queue);
  const auto& record_all = driver().record_context_event;
  if (!record_all) return driver().wait_for_context();
  const OwnedEvent event = make_event();
  (*record_all)(runtime.context.handle(), event.get());
  driver().follow_event(runtime.context.stream(), event.get(), 0);
}

}  // namespace weft::cuda
