#include "backends/gpu/strategies/recurrent/plan.hpp"

#include <algorithm>
#include <utility>

#include "ir/analysis.hpp"

namespace weft::gpu {
namespace {

constexpr int64_t block_registers = 65536, thread_registers = 255;
constexpr int tile_size = tile_side * tile_side;
constexpr int most_rows = 16;
// A product is unrolled, so this bounds the time to compile it.
constexpr int64_t most_multiplications = 4096;
constexpr double cached_instructions = 2048;

int parts_up(int64_t total, int64_t each) { return static_cast<int>((total + each - 1) / each); }
int whole_warps(int64_t threads) { return parts_up(threads, warp_threads) * warp_threads; }
int words_of(DType dtype) { return static_cast<int>(itemsize(dtype) / 4); }

// What a thread needs beside its weights.
int64_t working_registers(const Cell& cell, const LoopPlan& plan) {
  int words = 1;
  for (const Cell::Product& product : cell.products) words = std::max(words, words_of(product.dtype));
  const int64_t multiplying = 24 + words * (tile_side * plan.rows + tile_size);
  const int64_t evaluating = words * (2 * std::ssize(cell.nest->nest()->reads) + 8);
  return multiplying + (plan.first_multiplier > 0 ? 0 : evaluating);
}

// Cuts up the products and places their arrays. Gives the registers of a thread, or 0 if the plan is void.
int64_t lay_out(const Cell& cell, int multipliers, LoopPlan& plan) {
  plan.threads = whole_warps(int64_t{plan.rows} * plan.share);
  for (const Cell::Product& product : cell.products) {
    const int columns = parts_up(std::ssize(product.sums) * plan.share, tile_size) * tile_size;
    const int depth = parts_up(std::ssize(product.factor) * cell.units, tile_side);
    const int across = columns / tile_side;
    if (across > multipliers) return 0;
    const int tiles = parts_up(depth, multipliers / across);
    if (int64_t{tiles} * tile_size * plan.rows > most_multiplications) return 0;
    plan.products.push_back({.columns = columns, .splits = parts_up(depth, tiles), .tiles = tiles});
    plan.threads =
        std::max(plan.threads, plan.first_multiplier + whole_warps(int64_t{across} * parts_up(depth, tiles)));
  }
  // Registers are given out to four warps at a time, in eights.
  const int64_t allowed = std::min(thread_registers, block_registers / round_up(plan.threads, 128) / 8 * 8);
  int64_t registers = working_registers(cell, plan);
  if (plan.threads > 1024 || registers > allowed) return 0;
  const auto place = [&](int64_t bytes) {
    return std::exchange(plan.shared_bytes, plan.shared_bytes + bytes);
  };
  for (size_t i = 0; i < cell.products.size(); ++i) {
    LoopPlan::Product& cut = plan.products[i];
    const int64_t words = words_of(cell.products[i].dtype), pack = 4 * words * tile_side;
    cut.kept = static_cast<int>(std::min<int64_t>(cut.tiles, (allowed - registers) / (words * tile_size)));
    registers += words * tile_size * cut.kept;
    // Two barriers, and a cluster's factors for two steps.
    cut.factor = place(16 + pack * (plan.cluster > 1 ? 2 : 1) * plan.rows * cut.tiles * cut.splits);
    cut.partials = place(4 * words * plan.rows * cut.splits * (cut.columns | tile_size));
    cut.spilled = place(pack * (cut.tiles - cut.kept) * cut.splits * cut.columns);
  }
  return registers;
}

// Fitted to 124 timings of plans on a Hopper card, which it mostly meets within 10%.
double estimate(const Cell& cell, const LoopPlan& plan, int64_t registers, const Target& target) {
  const int owner_warps = parts_up(int64_t{plan.rows} * plan.share, warp_threads);
  const double evaluation = ir::work(*cell.nest) / static_cast<double>(cell.nest->outputs[0].size());
  double busy = 0, waiting = evaluation * parts_up(owner_warps, 8), loading = 0, instructions = 0;
  for (size_t i = 0; i < cell.products.size(); ++i) {
    const LoopPlan::Product& cut = plan.products[i];
    const double words = words_of(cell.products[i].dtype);
    const int warps = parts_up(int64_t{cut.columns} / tile_side * cut.splits, warp_threads);
    const int multiplications = cut.tiles * tile_size * plan.rows;
    const double arithmetic = (warps > 4 ? 1.2 : 1.4) * parts_up(warps, 4) * multiplications;
    const auto sends = static_cast<double>(cell.products[i].factor.size()) * plan.cluster * owner_warps;
    busy += words * (arithmetic + warps * (12.0 * (cut.tiles - cut.kept) + 14.0 * plan.rows));
    busy += plan.cluster > 1 ? 3 * sends : 0;
    waiting += plan.cluster > 1 ? target.costs.cluster_exchange + target.costs.cluster_member * plan.cluster
                                : target.costs.block_exchange;
    loading += words * warps * cut.tiles * 32;
    const bool is_written_twice = plan.first_multiplier == 0 && plan.threads > owner_warps * warp_threads;
    instructions += multiplications * (is_written_twice ? 2 : 1);
  }
  busy += 4 * std::max(0.0, instructions - cached_instructions);
  const int64_t together = std::max<int64_t>(
      1, std::min(block_registers / (registers * plan.threads), target.shared_bytes / plan.shared_bytes));
  // A cluster lies within one group of multiprocessors, which leaves some of them over.
  const int64_t places =
      std::max(1, (plan.cluster > 2 ? target.processors * 15 / 16 : target.processors) / plan.cluster);
  const int turns = parts_up(parts_up(cell.rows, plan.rows), places);
  const double step = turns * busy + (turns + parts_up(turns, together)) * waiting / 2;
  return static_cast<double>(cell.steps) * step + turns * loading;
}

}  // namespace

std::vector<LoopPlan> plans_for(const Cell& cell, const Target& target, int largest_cluster) {
  std::vector<LoopPlan> plans;
  for (int cluster = 1; cluster <= largest_cluster; cluster *= 2) {
    const int share = parts_up(parts_up(cell.units, cluster), tile_side) * tile_side;
    if (int64_t{share} * (cluster - 1) >= cell.units) continue;
    for (int rows = 1; rows <= std::min<int64_t>(most_rows, cell.rows); ++rows) {
      for (const int multipliers : {128, 256, 512}) {
        for (const int first : {0, whole_warps(int64_t{rows} * share)}) {
          LoopPlan plan{.cluster = cluster, .rows = rows, .share = share, .first_multiplier = first};
          const int64_t registers = lay_out(cell, multipliers, plan);
          if (registers == 0 || plan.shared_bytes > target.shared_bytes) continue;
          plan.cycles = estimate(cell, plan, registers, target);
          plans.push_back(std::move(plan));
        }
      }
    }
  }
  std::ranges::stable_sort(plans, {}, &LoopPlan::cycles);
  return plans;
}

double cycles_as_launches(const Cell& cell, const Target& target, bool on_tensor_cores) {
  double step = target.costs.launch_cycles;
  for (const Cell::Product& product : cell.products) {
    const auto weights = static_cast<double>(product.factor.size() * product.sums.size()) *
                         static_cast<double>(cell.units * cell.units);
    const double each_cycle = on_tensor_cores ? 512 : 64.0 / words_of(product.dtype);
    step += target.costs.launch_cycles +
            weights * (static_cast<double>(cell.rows) / each_cycle + 0.15) / target.processors;
  }
  return static_cast<double>(cell.steps) * step;
}

}  // namespace weft::gpu
