#include "backends/cuda/run/loops.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/run/runtime.hpp"
#include "backends/gpu/dialects/cuda.hpp"

namespace weft::cuda {
namespace {

// An estimate is rarely off by more than this factor.
constexpr double doubt = 1.4;
// Below this, compiling a rival would cost more than it can save in a long run.
constexpr double cycles_worth_timing = 120'000;

struct LoopWay {
  std::string name;
  double cycles = 0;
  std::optional<gpu::LoopPlan> plan;  // none for the body's launches
};

class LoopSupplier final : public Supplier {
 public:
  explicit LoopSupplier(Runtime& runtime) : runtime_(runtime) {}

  bool bids(const ir::Operation& operation, const compiler::Numerics& numerics) override {
    const std::optional<gpu::Cell> cell = gpu::as_cell(operation);
    if (!cell) return false;
    const std::vector<LoopWay> all = ways(operation, *cell, numerics);
    return std::ranges::any_of(all, [&](const LoopWay& way) { return way.plan && is_rival(way, all); });
  }

  std::string title(const Job& job) override {
    const gpu::Cell cell = *gpu::as_cell(*job.operation);
    // Loops with one title share a routine, so it must tell their bodies apart.
    const std::vector<LoopWay> all = ways(*job.operation, cell, job.numerics);
    const gpu::LoopPlan& plan = *(all[0].plan ? all[0] : all[1]).plan;
    Job exact = job;
    exact.sizes_vary = false;
    const std::string text = source_of(exact, {.recurrent = plan}).text;
    return fmt::format("a loop of {} steps over {} rows of {} units (body #{:x})", cell.steps, cell.rows,
                       cell.units, std::hash<std::string>()(text));
  }

  std::vector<std::string> candidates(const Job& job) override {
    const std::vector<LoopWay> all = ways(job);
    const bool is_timed = worth_timing(job);
    std::vector<std::string> names;
    for (const LoopWay& way : all) {
      if (!is_timed || is_rival(way, all)) names.push_back(way.name);
    }
    return names;
  }

  bool worth_timing(const Job& job) override {
    return !job.eager && ways(job).front().cycles >= cycles_worth_timing;
  }

  std::optional<Routine> prepare(const Job& job, const std::string& name) override {
    const gpu::Cell cell = *gpu::as_cell(*job.operation);
    const std::vector<LoopWay> all = ways(*job.operation, cell, job.numerics);
    const auto way = std::ranges::find(all, name, &LoopWay::name);
    if (way == all.end() || !way->plan) return std::nullopt;
    const gpu::KernelOptions options{.sizes_as_arguments = job.eager,
                                     .dependent_launch = !job.eager && runtime_.dependent_launch(),
                                     .recurrent = way->plan};
    const gpu::Source source = source_of(job, options);
    Step step{.kernel = std::make_shared<const LoadedKernel>(runtime_.kernels.load({&source, 1})[0]),
              .starts_early = options.dependent_launch};
    for (const int operand : source.operands) step.places.push_back({.slot = operand});
    return Routine{{step}};
  }

 private:
  gpu::Source source_of(const Job& job, const gpu::KernelOptions& options) const {
    compiler::Fusion fusion{.tasks = {{compiler::Task::Persistent{}, {{job.operation}}}},
                            .sizes_vary = job.sizes_vary};
    compiler::Stage& stage = fusion.tasks[0].stages[0];
    for (int slot = 0; slot < std::ssize(job.alignments); ++slot) {
      const bool is_output = slot >= std::ssize(job.operation->inputs);
      fusion.operands.push_back(
          {job.type_at(slot).dtype, job.type_at(slot).size(), job.alignments[slot], is_output});
      (is_output ? stage.outputs : stage.inputs).push_back(slot);
    }
    return gpu::generate(fusion, runtime_.target(), options, gpu::cuda_dialect());
  }

  static bool is_rival(const LoopWay& way, const std::vector<LoopWay>& all) {
    return way.cycles <= doubt * all.front().cycles;
  }

  std::vector<LoopWay> ways(const Job& job) const {
    return ways(*job.operation, *gpu::as_cell(*job.operation), job.numerics);
  }

  // The best plan for each size of cluster, and the launches. The likeliest comes first.
  std::vector<LoopWay> ways(const ir::Operation& loop, const gpu::Cell& cell,
                            const compiler::Numerics& numerics) const {
    const gpu::Target target = runtime_.target();
    const DType dtype = loop.inputs[cell.products[0].weights].dtype;
    const bool on_tensor_cores = is_half(dtype) || (dtype == float32 && numerics.tf32);
    std::vector<LoopWay> all{{generated_candidate, gpu::cycles_as_launches(cell, target, on_tensor_cores)}};
    for (const gpu::LoopPlan& plan : gpu::plans_for(cell, target, runtime_.largest_cluster)) {
      const std::string name =
          plan.cluster == 1 ? "held by single blocks" : fmt::format("held by clusters of {}", plan.cluster);
      if (std::ranges::count(all, name, &LoopWay::name) == 0) all.push_back({name, plan.cycles, plan});
    }
    std::ranges::stable_sort(all, {}, &LoopWay::cycles);
    return all;
  }

  Runtime& runtime_;
};

}  // namespace

std::unique_ptr<Supplier> make_loop_supplier(Runtime& runtime) {
  return std::make_unique<LoopSupplier>(runtime);
}

}  // namespace weft::cuda
