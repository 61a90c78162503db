// What planning needs to know about a CPU.
#pragma once

#include <algorithm>

#include "backends/cpu/interpreter/step.hpp"

namespace weft::cpu {

/// In cycles of one core, for a vector unless a comment says otherwise. bench/calibrate/cpu.py fits them.
struct Costs {
  // The interpreter.
  double dispatch = 4;  // of a step, whatever its width
  double arithmetic = 0.5;
  double function = 10;  // such as exp
  double store = 1;
  double streamed = 0.8;    // a term of a streaming reduction
  double near_element = 1;  // an element that is moved alone, and shares its cache line with the next
  double far_element = 2;
  double shuffle = 2.5;   // for each vector that is loaded and permuted
  double lane_fold = 25;  // combining the lanes of one result
  double dot_fold = 4;    // the same, for several results at once

  // The other kernels.
  double block_start = 150;
  double multiply = 0.5;
  double copy = 0.25;
  double transpose = 4;
  double softmax = 14;
  double window = 6;       // for each of its taps
  double sort = 100;       // an element
  double running_sum = 3;  // an element

  // Threads.
  double least_part = 6000;  // several times the cost of handing a part to another core
  double piece = 1500;       // of taking on one more piece, mostly in fetching operands from other cores

  double cache_bytes = 512 << 10;  // of a core's second-level cache
  double table_block = 1 << 20;    // the elements of a large table that are worked on at once
};

struct Target {
  int vector_lanes = 0;  // of float32
  Costs costs;

  int lanes(DType dtype) const { return std::max(1, vector_lanes * 4 / lane_bytes(dtype)); }
  /// The bytes in that share of the cache.
  int64_t cache(double share) const { return static_cast<int64_t>(share * costs.cache_bytes); }
};

/// This machine's vectors and cache, with whatever costs WEFT_COSTS gives.
Target host_target();

}  // namespace weft::cpu
