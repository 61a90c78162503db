#include "backends/cuda/run/scratch.hpp"

#include <algorithm>

#include "backends/cuda/driver/handles.hpp"
#include "backends/cuda/run/graph.hpp"

namespace weft::cuda {
namespace {

// Repeated, this is a small positive number in every floating type.
constexpr unsigned char ordinary_byte = 0x2c;

double seconds_of(StepGraph& graph, Slots slots, cu::Stream stream) {
  const OwnedEvent start = make_event(0), end = make_event(0);
  driver().record_event(start.get(), stream);
  graph.launch(slots);
  driver().record_event(end.get(), stream);
  driver().wait_for_event(end.get());
  float milliseconds = 0;
  driver().elapsed_time(&milliseconds, start.get(), end.get());
  return milliseconds * 1e-3 / graph.runs();
}

}  // namespace

std::shared_ptr<Buffer> Workspace::at_least(int64_t bytes) {
  if (bytes == 0) return nullptr;
  std::shared_ptr<Buffer> buffer = largest_.lock();
  // The pool starts a block of this size on a multiple of 256 bytes, as libraries want.
  if (!buffer || buffer->bytes() < bytes)
    largest_ = buffer = std::make_shared<Buffer>(pool_, round_up(bytes, 256));
  return buffer;
}

Stopwatch::Stopwatch(Queue& queue, Pool& pool, const Job& job) : queue_(queue) {
  const Queue::Turn turn(queue_);
  for (const auto* types : {&job.operation->inputs, &job.operation->outputs}) {
    for (const Type& type : *types) {
      const Buffer& buffer = *operands_.emplace_back(std::make_unique<Buffer>(pool, type.bytes()));
      slots_.push_back(buffer.data());
      driver().fill(cu::address(buffer.data()), is_floating(type.dtype) ? ordinary_byte : 0, buffer.bytes(),
                    queue_.context().stream());
    }
  }
}

double Stopwatch::seconds(std::span<const Step> steps) {
  const Queue::Turn turn(queue_);
  const cu::Stream stream = queue_.context().stream();
  StepGraph single(queue_, steps, 1);
  single.launch(slots_);  // loads the kernels
  double seconds = seconds_of(single, slots_, stream);
  // Starting a graph takes some microseconds, so a short candidate is run many times in one.
  constexpr double start = 10e-6, long_enough = 300e-6, too_long_to_repeat = 20e-3;
  const auto loses = [&] { return seconds > 1.5 * best_ + start || seconds > too_long_to_repeat; };
  // Another process may have had the card meanwhile.
  if (loses()) seconds = std::min(seconds, seconds_of(single, slots_, stream));
  if (loses()) return seconds;
  const int runs = static_cast<int>(std::clamp(long_enough / std::max(seconds, start), 1.0, 16.0));
  StepGraph several(queue_, steps, runs);
  for (int round = 0; round < 3; ++round)
    seconds = std::min(seconds, seconds_of(runs > 1 ? several : single, slots_, stream));
  best_ = std::min(best_, seconds);
  return seconds;
}

}  // namespace weft::cuda
