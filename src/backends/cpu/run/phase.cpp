#include "backends/cpu/run/phase.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "backends/cpu/kernels/calls.hpp"
#include "backends/cpu/kernels/row_calls.hpp"
#include "backends/cpu/kernels/scatter.hpp"
#include "backends/cpu/run/row_chain.hpp"

namespace weft::cpu {
namespace {

// A task with pieces this many times their cost gets every thread, which is even whatever the estimates say.
constexpr double long_piece = 80.0 / 3;

// The parts of the tasks that each thread runs.
struct Shares {
  struct Piece {
    int task, part;
  };
  std::vector<std::vector<Piece>> pieces;
  double cycles = 0;  // of the busiest thread
};

// The longest pieces go first, each to the thread that has least to do.
Shares deal_out(const std::vector<double>& cycles, const std::vector<int>& parts, int threads,
                const Costs& costs) {
  std::vector<int> order(cycles.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int task) { return cycles[task] / parts[task]; });
  Shares shares{std::vector<std::vector<Shares::Piece>>(threads)};
  std::vector<double> loads(threads, 0);
  std::vector<int> idlest(threads);
  for (const int task : order) {
    std::iota(idlest.begin(), idlest.end(), 0);
    std::ranges::stable_sort(idlest, {}, [&](int thread) { return loads[thread]; });
    // In order, so that a thread meets its own rows again in the next phase.
    std::sort(idlest.begin(), idlest.begin() + parts[task]);
    for (int part = 0; part < parts[task]; ++part) {
      shares.pieces[idlest[part]].push_back({task, part});
      loads[idlest[part]] += cycles[task] / parts[task] + costs.piece;
    }
  }
  shares.cycles = std::ranges::max(loads);
  return shares;
}

std::vector<int> best_parts(const std::vector<double>& cycles, int threads, const Costs& costs) {
  const double share = std::reduce(cycles.begin(), cycles.end()) / threads;
  std::vector<int> best;
  double least = std::numeric_limits<double>::infinity();
  for (const double fraction : {1.5, 1.2, 1.0, 0.75, 0.5, 0.33, 0.25, 0.125}) {
    std::vector<int> parts;
    for (const double own : cycles) {
      const double wanted =
          own / threads > long_piece * costs.piece ? threads : own / (share * fraction) + 0.99;
      parts.push_back(static_cast<int>(std::clamp<double>(wanted, 1, threads)));
    }
    const double busiest = deal_out(cycles, parts, threads, costs).cycles;
    if (busiest >= least) continue;
    least = busiest;
    best = std::move(parts);
  }
  return best;
}

class SideBySide final : public Divided {
 public:
  SideBySide(std::vector<DividedPtr> tasks, Shares shares, const Resources& resources)
      : Divided(resources), tasks_(std::move(tasks)), shares_(std::move(shares)) {
    std::erase_if(shares_.pieces, [](const auto& pieces) { return pieces.empty(); });
    set_parts(std::ssize(shares_.pieces));
  }

  void run_part(Table table, int64_t thread) const override {
    for (const auto& [task, part] : shares_.pieces[thread]) tasks_[task]->run_part(table, part);
  }

  std::string describe() const override {
    std::string text = fmt::format("side by side on {} thread(s):", parts());
    for (const DividedPtr& task : tasks_) text += indented(task->describe());
    return text;
  }

 private:
  std::vector<DividedPtr> tasks_;
  Shares shares_;
};

double task_cycles(const compiler::Task& task, const Target& target) {
  double cycles = 0;
  for (const compiler::Stage& stage : task.stages) cycles += estimate_cycles(stage.operation, target);
  return std::max(cycles, 1.0);
}

void add_single(Routines& routines, const compiler::Fusion& fusion, const std::vector<Operand>& operands,
                Resources& resources) {
  const compiler::Stage& stage = fusion.tasks[0].stages[0];
  PlacedNest placed = place(stage, operands);
  if (stage.operation->scatter() != nullptr) {
    return routines.push_back(scatter_add(*stage.operation, placed.inputs, placed.outputs[0], resources));
  }
  if (stage.operation->call() != nullptr && !row_call(*stage.operation)) {
    return routines.push_back(named_call(placed, resources));
  }
  placed.operation = ir::coalesce_loops(stage.operation);
  placed.split.most_parts = resources.threads;
  const auto is_variable = [&](int operand) { return fusion.operands[operand].variable; };
  if (std::ranges::any_of(stage.outputs, is_variable) && ir::has_checks(*stage.operation)) {
    // A bad index must leave every element of a Variable as it was.
    routines.push_back(interpret(placed, LanePlanner(*placed.operation, resources.target), false, resources));
  }
  append(routines, fastest_routine(placed, resources));
}

}  // namespace

void add_phase(Routines& routines, const compiler::Fusion& fusion, std::vector<Operand> operands,
               Resources& resources) {
  if (fusion.tasks.size() == 1 && fusion.tasks[0].stages.size() == 1)
    return add_single(routines, fusion, operands, resources);
  std::vector<double> cycles;
  for (size_t i = 0; i < fusion.tasks.size() && resources.threads > 1; ++i)
    cycles.push_back(task_cycles(fusion.tasks[i], resources.target));
  const Costs& costs = resources.target.costs;
  const int threads = parts_for(std::reduce(cycles.begin(), cycles.end()), resources.threads, costs);
  if (threads == 1) {
    for (const compiler::Task& task : fusion.tasks) {
      for (DividedPtr& routine : task_routines(fusion, task, operands, 1, resources))
        append(routines, std::move(routine));
    }
    return;
  }

  resources.most_parts = std::max(resources.most_parts, threads);
  std::vector<int> parts = best_parts(cycles, threads, costs);
  std::vector<DividedPtr> tasks;
  for (size_t i = 0; i < parts.size(); ++i) {
    tasks.push_back(
        in_turn(task_routines(fusion, fusion.tasks[i], operands, parts[i], resources), resources));
    parts[i] = static_cast<int>(tasks.back()->parts());
  }
  if (tasks.size() == 1) return routines.push_back(std::move(tasks[0]));
  routines.push_back(
      std::make_unique<SideBySide>(std::move(tasks), deal_out(cycles, parts, threads, costs), resources));
}

}  // namespace weft::cpu
