// The one pool of threads that all CPU programs share.
#pragma once

#include <cstdint>

namespace weft::cpu {

/// WEFT_NUM_THREADS, or else the cores that the affinity mask and the control group's quota allow.
int thread_count();

/// For tests and benchmarks. Programs that are already loaded keep the split that they were planned with.
void set_thread_count(int count);

/// Calls function(context, part) for each part, on whichever threads are free, and waits for them all.
/// If parts throw, the first one's exception is rethrown.
void run_parts(int parts, void (*function)(const void*, int), const void* context);

template <class Function>
void run_parts(int parts, const Function& function) {
  if (parts == 1) return function(0);
  run_parts(
      parts, [](const void* context, int part) { (*static_cast<const Function*>(context))(part); },
      &function);
}

/// Where a part starts when `count` items are dealt out evenly.
constexpr int64_t part_start(int64_t count, int64_t parts, int64_t part) { return count * part / parts; }

}  // namespace weft::cpu
