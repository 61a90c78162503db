// The interpreter runs the term, over operands that are packed to stay in the first-level cache.
#include "backends/cpu/kernels/reduce_pairs.hpp"

#include <fmt/format.h>

#include <bit>

#include "backends/cpu/interpreter/pairs.hpp"
#include "backends/cpu/kernels/tiled.hpp"

namespace weft::cpu {
namespace {

using ir::ExprId;
using ir::LoopSet;
using ir::only_loop;

double pair_cycles(const ir::Nest& nest, const LanePlanner& planner, ExprId reduction,
                   const PairPacking& packing, const Costs& costs) {
  const LoopSet depth = only_loop(packing.depth), domain = ir::domain_loops(nest);
  const auto packed = [&](const std::vector<ExprId>& ids, int loop, int absent) {
    if (ids.empty()) return 0.0;
    const double stores = planner.step_cycles((domain | depth) & ~only_loop(absent), loop, costs.store);
    double cycles = planner.cycles(ids, loop, depth) + static_cast<double>(ids.size()) * stores;
    // Elements that lie pages apart evict each other before the rest of their cache lines is read.
    constexpr int64_t page = 1024, misses = 10;
    const std::vector<bool> used = ir::used_by(nest, ids);
    for (ExprId id = 0; id < reduction; ++id) {
      if (used[id] && nest.code[id].op == ir::Op::read && std::abs(planner.stride(id, loop)) >= page)
        cycles += costs.far_element * static_cast<double>(misses * ir::points(nest, planner.free_loops(id)));
    }
    return cycles * static_cast<double>(ceil_div(nest.extents[absent], Tiled::most_block_rows));
  };
  const double terms =
      packing.short_term
          ? planner.step_cycles(
                domain | depth, packing.columns,
                costs.streamed * std::popcount(static_cast<unsigned>(packing.short_term->rows)))
          : planner.step_cycles(domain | depth, packing.columns, costs.store) +
                planner.cycles({nest.code[reduction].args.data(), 1}, packing.columns, depth,
                               only_loop(packing.rows) | only_loop(packing.columns));
  const auto slices = static_cast<double>(ceil_div(nest.extents[packing.depth], packing.slice));
  double fixed_rows = 0;  // which each slice reads again
  for (int place = 0; packing.short_term && place < ShortTerm::places; ++place) {
    if ((packing.short_term->fixed >> place & 1) != 0)
      fixed_rows += planner.cycles({&packing.operands[place], 1}, packing.columns, 0);
  }
  return terms + slices * fixed_rows + packed(packing.panels, packing.columns, packing.rows) +
         packed(packing.sides, packing.depth, packing.columns) +
         3 * slices * planner.step_cycles(domain, packing.columns, costs.store);
}

class Pairs final : public Tiled {
 public:
  Pairs(const PlacedNest& placed, ProductShape pairs, Resources& resources)
      : Tiled(std::move(pairs), resources) {
    const LanePlanner planner(*placed.operation, resources.target);
    const PairPacking packing =
        plan_packing(placed.nest(), planner, shape().sum, shape().rows.loop, shape().columns.loop).value();
    row_bytes_ = packing.row_bytes;
    prepare(placed,
            {.column_unit = planner.block_lanes(),
             .block_bytes = resources.target.cache(0.5),
             .rows_of_overhead = 8,
             .own_bytes = most_block_rows * row_bytes_},
            resources);
    code_ = lower_pairs(placed, packing, block_options(placed, planner), resources);
  }

  std::string describe() const override {
    return fmt::format("pairs: {} x ({} x {} x {}), {} steps, {}", shape().batch_count(), shape().rows.extent,
                       shape().columns.extent, shape().depth.extent, code_.size(), describe_blocks());
  }

 private:
  void fill(const Block& block, Table table, std::byte* memory) const override {
    table[packed_entry] = reinterpret_cast<intptr_t>(memory) - block.first_row * row_bytes_;
    resources().simd.enter(code_.data(), table);
  }

  int64_t row_bytes_ = 0;
  Code code_;
};

}  // namespace

std::optional<ProductShape> shape_pairs(const PlacedNest& placed, const Target& target) {
  const ir::Nest& nest = placed.nest();
  if (nest.rank < 2 || nest.reductions.size() != 1 || nest.reductions[0].loops.size() != 1 ||
      ir::match_contraction(nest)) {
    return std::nullopt;
  }
  const ExprId reduction = ir::outer_reductions(nest).at(0);
  const LanePlanner planner(*placed.operation, target), epilogue(*placed.operation, target, reduction);
  const Shape out = row_major_strides(nest.domain());
  const bool is_all = nest.results == std::vector{reduction} &&
                      placed.operation->outputs[0].dtype == nest.code[reduction].dtype;
  std::optional<ProductShape> best;
  for (int rows = 0; rows < nest.rank; ++rows) {
    for (int columns = 0; columns < nest.rank; ++columns) {
      const auto packing =
          rows != columns ? plan_packing(nest, planner, reduction, rows, columns) : std::nullopt;
      if (!packing) continue;
      ProductShape shape{.sum = reduction,
                         .dtype = nest.code[reduction].dtype,
                         .depth = {nest.extents[packing->depth]},
                         .has_epilogue = !is_all || out[columns] != 1};
      for (int loop = 0; loop < nest.rank; ++loop) {
        (loop == rows      ? shape.rows
         : loop == columns ? shape.columns
                           : shape.batches.emplace_back()) =
            ProductShape::Axis{{nest.extents[loop], 0, 0, out[loop]}, loop};
      }
      shape.cycles = pair_cycles(nest, planner, reduction, *packing, target.costs) +
                     epilogue.cycles_with(columns) +
                     static_cast<double>(shape.batch_count()) * target.costs.block_start;
      if (!best || shape.cycles < best->cycles) best = std::move(shape);
    }
  }
  return best;
}

DividedPtr reduce_pairs(const PlacedNest& placed, double cycles_to_beat, Resources& resources) {
  std::optional<ProductShape> shape = shape_pairs(placed, resources.target);
  if (!shape || shape->cycles > cycles_to_beat) return nullptr;
  // Only an epilogue lets the results replace an operand of the term.
  shape->has_epilogue |= std::ranges::count(placed.inputs, placed.outputs[0]) > 0;
  return std::make_unique<Pairs>(placed, std::move(*shape), resources);
}

}  // namespace weft::cpu
