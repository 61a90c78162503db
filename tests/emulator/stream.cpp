// The stand-in driver: streams and events. All streams share one line of work.
#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>

#include "device.hpp"

struct weft::cuda::cu::StreamObject {
  std::optional<std::vector<weft_emulator::Work>> captured;
  uint64_t position = 0;  // idle once this much work is done
};

struct weft::cuda::cu::EventObject {
  uint64_t position = 0;  // passed once this much work is done
  bool timed = false, in_graph = false;
  std::chrono::steady_clock::time_point passed;
};

namespace weft_emulator {
namespace {

constexpr size_t most_pending = 4096;

// What the driver holds outlasts the destructors of the program's static objects, which may still call it.
auto& pending = *new std::deque<Work>;
auto& streams = *new std::deque<cu::StreamObject>;
auto& events = *new std::deque<cu::EventObject>;
uint64_t works_done = 0;

// A GPU stays broken after a failure. This drops the pending work and goes on, so that later tests still run.
void work_until(uint64_t position) {
  try {
    for (; works_done < position; ++works_done, pending.pop_front()) pending.front()();
  } catch (...) {
    works_done += pending.size();
    pending.clear();
    throw;
  }
}

}  // namespace

void enqueue(cu::Stream stream, Work work) {
  require(stream != nullptr, "the default stream is not emulated");
  if (stream->captured) return stream->captured->push_back(std::move(work));
  pending.push_back(std::move(work));
  stream->position = works_done + pending.size();
  if (pending.size() > most_pending) work_until(works_done + 1);
}

void finish_all_work() { work_until(works_done + pending.size()); }

Work marking(cu::Event event) {
  event->in_graph = true;
  return [event] { event->passed = std::chrono::steady_clock::now(); };
}

extern "C" {

int cuStreamCreate(cu::Stream* stream, unsigned) {
  return call_in_context([&] { *stream = &streams.emplace_back(); });
}

int cuCtxSynchronize() {
  return call_in_context([] { finish_all_work(); });
}

int cuStreamSynchronize(cu::Stream stream) {
  return call_in_context([&] {
    require(!stream->captured, "a stream that is being captured cannot be waited for");
    finish_all_work();
  });
}

int cuStreamBeginCapture_v2(cu::Stream stream, int) {
  return call_in_context([&] {
    require(!stream->captured, "the stream is being captured already");
    stream->captured.emplace();
  });
}

int cuStreamEndCapture(cu::Stream stream, cu::Graph* graph) {
  return call_in_context([&] {
    require(stream->captured.has_value(), "the stream is not being captured");
    *graph = make_chain(std::move(*stream->captured));
    stream->captured.reset();
  });
}

int cuEventCreate(cu::Event* event, unsigned flags) {
  return call_in_context([&] {
    *event = &events.emplace_back();
    (*event)->timed = flags != cu::event_without_timing;
  });
}

int cuEventElapsedTime(float* milliseconds, cu::Event start, cu::Event end) {
  return call_in_context([&] {
    require(start->timed && end->timed && works_done >= end->position, "the events have no times");
    *milliseconds = std::chrono::duration<float, std::milli>(end->passed - start->passed).count();
  });
}

int cuEventRecord(cu::Event event, cu::Stream stream) {
  return call_in_context([&] {
    if (event->timed) enqueue(stream, [event] { event->passed = std::chrono::steady_clock::now(); });
    event->position = works_done + pending.size();
  });
}

int cuEventQuery(cu::Event event) {
  return call_in_context([&] {
    if (works_done < event->position) throw Failure(cu::not_ready, "the event has not been passed");
  });
}

int cuEventSynchronize(cu::Event event) {
  return call_in_context(
      [&] { work_until(event->in_graph ? works_done + pending.size() : event->position); });
}

// The one line of work has that order already, so a wait shows only in cuStreamQuery.
int cuStreamWaitEvent(cu::Stream stream, cu::Event event, unsigned) {
  return call_in_context([&] {
    const bool is_default = reinterpret_cast<uintptr_t>(stream) <= 2;
    if (!is_default) stream->position = std::max(stream->position, event->position);
  });
}

int cuStreamQuery(cu::Stream stream) {
  return call_in_context([&] {
    if (works_done < stream->position) throw Failure(cu::not_ready, "the stream has work to do");
  });
}

int cuCtxRecordEvent(cu::Context, cu::Event event) {
  return call([&] { event->position = works_done + pending.size(); });
}

int cuCtxWaitEvent(cu::Context, cu::Event event) {
  return call([&] {
    for (cu::StreamObject& stream : streams) stream.position = std::max(stream.position, event->position);
  });
}

int cuStreamDestroy_v2(cu::Stream) { return 0; }
int cuEventDestroy_v2(cu::Event) { return 0; }

}  // extern "C"
}  // namespace weft_emulator
