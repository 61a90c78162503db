// Streams, events, graphs and pinned memory that go with their owners. Making one needs the context to be
// current.
#pragma once

#include <memory>

#include "backends/cuda/driver/driver.hpp"
#include "weft/error.hpp"

namespace weft::cuda {

/// At exit the driver may be gone already, so failures are ignored. A forked child leaves its parent's
/// handles alone.
struct ReleaseHandle {
  void operator()(cu::Stream stream) const { release(driver().destroy_stream, stream); }
  void operator()(cu::Event event) const { release(driver().destroy_event, event); }
  void operator()(std::byte* pinned) const { release(driver().free_pinned, pinned); }
  void operator()(cu::Graph graph) const { release(driver().destroy_graph, graph); }
  void operator()(cu::GraphExec instance) const { release(driver().destroy_instance, instance); }

  static void release(const auto& function, auto handle) {
    if (!driver().forks.is_in_child()) function.status(handle);
  }
};

using OwnedStream = std::unique_ptr<cu::StreamObject, ReleaseHandle>;
using OwnedEvent = std::unique_ptr<cu::EventObject, ReleaseHandle>;
using PinnedBytes = std::unique_ptr<std::byte, ReleaseHandle>;

inline OwnedStream make_stream() {
  cu::Stream stream = nullptr;
  driver().create_stream(&stream, cu::non_blocking_stream);
  return OwnedStream(stream);
}

inline OwnedEvent make_event(unsigned flags = cu::event_without_timing) {
  cu::Event event = nullptr;
  driver().create_event(&event, flags);
  return OwnedEvent(event);
}

inline PinnedBytes make_pinned(int64_t bytes) {
  void* memory = nullptr;
  const int status = driver().allocate_pinned.status(&memory, bytes, 0);
  if (status == cu::out_of_memory) {
    throw MemoryError("the host has no room for " + std::to_string(bytes >> 20) + " MiB of pinned memory.");
  }
  driver().allocate_pinned.check(status);
  return PinnedBytes(static_cast<std::byte*>(memory));
}

}  // namespace weft::cuda
