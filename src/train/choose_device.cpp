#include "train/choose_device.hpp"

#include <algorithm>

#include "ir/analysis.hpp"

namespace weft::detail {
namespace {

// Rough figures in seconds. Near the crossing point, where they could mislead, both choices cost the same.
constexpr double cpu_per_operation = 1e-11;
constexpr double cpu_per_node = 1e-8;
constexpr double work_per_thread = 1e7;  // less than this is not worth another thread
constexpr double thread_efficiency = 0.6;

constexpr double gpu_start_up = 0.5;                 // the driver, the context and compiling
constexpr double processor_per_operation = 1.3e-11;  // of one multiprocessor
constexpr double gpu_per_node = 7e-8;                // after fusion, many nodes share a launch
constexpr double gpu_per_call = 1e-5;
constexpr double without_libraries = 3;  // how much longer all of that takes through Vulkan

int64_t largest_float64_in(const ir::Graph& graph) {
  int64_t largest = 0;
  for (const Type& type : graph.values) {
    if (type.dtype == float64) largest = std::max(largest, type.size());
  }
  for (const ir::Node& node : graph.nodes) {
    if (const ir::Loop* loop = node.operation->loop())
      largest = std::max(largest, largest_float64_in(*loop->body));
  }
  return largest;
}

}  // namespace

Job job_of(const ir::Graph& step, double steps, bool resident) {
  Job job{0, static_cast<double>(step.nodes.size()), steps, resident, 0, largest_float64_in(step)};
  for (const ir::Node& node : step.nodes) {
    const double work = ir::work(*node.operation);
    job.work += work;
    if (std::ranges::count(node.operation->outputs, float64, &Type::dtype) > 0) job.float64_work += work;
  }
  return job;
}

bool gpu_is_faster(const Job& job, int cores, const Gpu& gpu) {
  if (gpu.float64_slowdown == 0 && job.largest_float64 > largest_soft_array) return false;
  const double threads = std::max(1.0, std::min(job.work / work_per_thread, cores * thread_efficiency));
  const double cpu_step =
      job.nodes * cpu_per_node + (job.work + job.float64_work) * cpu_per_operation / threads;
  const double gpu_work = job.work + job.float64_work * std::max(gpu.float64_slowdown - 1, 0);
  const double gpu_step = (job.nodes * gpu_per_node + gpu_work * processor_per_operation / gpu.processors +
                           (job.resident ? 0 : gpu_per_call)) *
                          (gpu.has_libraries ? 1 : without_libraries);
  return gpu_start_up + job.steps * gpu_step < job.steps * cpu_step;
}

}  // namespace weft::detail
