// The cost model behind device="auto".
#pragma once

#include "backends/best_gpu.hpp"
#include "ir/graph.hpp"

namespace weft::detail {

struct Job {
  double work = 0;  // scalar operations in a step
  double nodes = 0;
  double steps = 0;
  bool resident = false;        // many steps a launch, with no batch to copy
  double float64_work = 0;      // the part of `work` that is in that type
  int64_t largest_float64 = 0;  // the elements of the largest such array
};

Job job_of(const ir::Graph& step, double steps, bool resident);

/// Whether the GPU can run the job and, start-up included, should finish before a CPU with that many cores.
bool gpu_is_faster(const Job& job, int cores, const Gpu& gpu = {});

}  // namespace weft::detail
