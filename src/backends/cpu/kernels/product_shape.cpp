#include "backends/cpu/kernels/product_shape.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/cpu/simd/thin_kernels.hpp"
#include "ir/tabulate.hpp"

namespace weft::cpu {
namespace {

using Axis = ProductShape::Axis;

// The epilogue counts in the nest's loops, so an axis that joins several keeps only the innermost, and the
// others become batches.
Axis split_axis(const ir::Nest& nest, ir::Contraction::Axis axis, std::vector<Axis>& batches) {
  if (axis.extent == 1) return {axis};
  const Shape strides = row_major_strides(nest.domain());
  const auto loop = static_cast<int>(std::ranges::find(strides, axis.out) - strides.begin());
  const int64_t extent = nest.extents[loop];
  if (axis.extent > extent) {
    const Axis outer = split_axis(
        nest, {axis.extent / extent, axis.a * extent, axis.b * extent, axis.out * extent}, batches);
    batches.push_back(outer);
  }
  axis.extent = extent;
  return {axis, loop};
}

ProductShape transposed(ProductShape shape) {
  std::swap(shape.a, shape.b);
  std::swap(shape.rows, shape.columns);
  const auto swap_operands = [](ir::Contraction::Axis& axis) { std::swap(axis.a, axis.b); };
  swap_operands(shape.rows);
  swap_operands(shape.columns);
  swap_operands(shape.depth);
  std::ranges::for_each(shape.batches, swap_operands);
  std::ranges::for_each(shape.outer_depth, swap_operands);
  return shape;
}

double thin_cycles(const ProductShape& shape, const Target& target) {
  const Costs& costs = target.costs;
  const auto rows = static_cast<double>(shape.rows.extent),
             columns = static_cast<double>(shape.columns.extent);
  const double vectors = static_cast<double>(shape.depth.extent) / target.lanes(shape.dtype);
  const double folds = shape.columns.b == 1 ? 0 : rows * columns * costs.dot_fold;
  const double packing = rows * vectors * (shape.depth.a == 1 ? costs.copy : costs.transpose);
  return static_cast<double>(shape.batch_count()) *
         (costs.block_start + packing + columns * vectors * (costs.copy + rows * costs.multiply) + folds);
}

double product_cycles(const ProductShape& shape, const Target& target) {
  const Costs& costs = target.costs;
  const auto vectors = static_cast<double>(ceil_div(shape.columns.extent, target.lanes(shape.dtype)));
  const auto rows = static_cast<double>(shape.rows.extent);
  const auto depth = static_cast<double>(shape.depth.extent);
  const double pack_vector = shape.columns.b == 1 ? costs.copy
                             : shape.depth.b == 1 ? costs.transpose
                                                  : costs.near_element * target.lanes(shape.dtype);
  // Fewer than eight sums wait for each other, and a single column of vectors waits for its loads.
  const double multiply = costs.multiply * std::max(8.0, rows * vectors * (vectors == 1 ? 1.4 : 1));
  double cycles =
      costs.block_start + depth * (multiply + vectors * pack_vector) + 2 * costs.store * rows * vectors;
  for (const ir::Contraction::Axis& axis : shape.outer_depth) cycles *= static_cast<double>(axis.extent);
  return cycles * static_cast<double>(shape.batch_count());
}

// Only where b comes from memory or needs widening.
bool is_thin(const ProductShape& shape, bool is_in_chain, const Target& target) {
  const bool widens = shape.b.dtype != shape.dtype;
  const int64_t rows = shape.rows.extent, depth = shape.depth.extent;
  if (!shape.outer_depth.empty() || shape.columns.extent < 4) return false;
  if (!widens && (is_in_chain || shape.b.bytes < target.cache(0.5))) return false;
  const int64_t least_run = int64_t{widens && rows == 1 ? 1 : 4} * target.lanes(shape.dtype);
  if (shape.columns.b == 1)
    return shape.columns.extent >= least_run &&
           (rows == 1 || (rows <= ThinKernels::most_sweep_rows && depth >= 16));
  if (shape.depth.b != 1 || depth < least_run) return false;
  // The processor foresees the reads of long dots, which the interpreter does without prefetching.
  if (rows == 1) return widens || depth * itemsize(shape.dtype) < 2048;
  return rows <= ThinKernels::most_dot_rows && thin_cycles(shape, target) < product_cycles(shape, target);
}

// Where a factor's matrix is chosen by a plain read, `nest` gets the index of that read's one loop, if any.
ProductShape::Choice take_choice(const PlacedNest& placed, ir::ExprId factor, std::optional<ir::Nest>& nest) {
  const ir::Nest& given = placed.nest();
  if (given.code[factor].op != ir::Op::read) return {};
  const std::vector<ir::Affine::Term> choices = ir::strided_address(given, given.read_at(factor)).indirect;
  if (choices.size() != 1 || given.code[choices[0].expr].op != ir::Op::read) return {};
  const auto [chooser, stride] = choices[0];
  const ir::Read& read = given.read_at(chooser);
  const ir::Strided address = ir::strided_address(given, read);
  const ir::LoopSet loops = ir::free_loops(given)[chooser];
  if (read.padded || !address.indirect.empty() || std::popcount(loops) > 1 ||
      placed.operation->inputs[read.input].dtype != int64)
    return {};
  const int loop = loops == 0 ? -1 : std::countr_zero(loops);
  if (!nest) nest = given;
  for (ir::Affine& subscript : nest->reads[given.code[factor].payload].subscripts) {
    if (loop < 0)
      std::erase_if(subscript.terms, [&](const auto& term) { return term.expr == choices[0].expr; });
    for (ir::Affine::Term& term : subscript.terms)
      term.expr = term.expr == chooser ? ir::index_of(given, loop) : term.expr;
  }
  return {loop, placed.inputs[read.input] + address.offset * itemsize(int64),
          loop < 0 ? 0 : address.strides[loop], stride};
}

}  // namespace

int64_t ProductShape::batch_count() const {
  int64_t count = 1;
  for (const Axis& axis : batches) count *= axis.extent;
  return count;
}

std::optional<ProductShape> shape_product(const PlacedNest& placed, const Target& target) {
  const ir::Nest& nest = placed.nest();
  if (nest.reductions.size() != 1) return std::nullopt;
  const ir::Instruction& term = nest.code[nest.code[ir::outer_reductions(nest).at(0)].args[0]];
  if (term.op != ir::Op::mul) return std::nullopt;
  std::optional<ir::Nest> plain;
  const std::array choices{take_choice(placed, term.args[0], plain),
                           take_choice(placed, term.args[1], plain)};
  const std::optional<ir::Contraction> found = ir::match_contraction(plain ? *plain : nest);
  if (!found || found->n.extent == 1 || (plain && found->a_input == found->b_input)) return std::nullopt;
  const auto matrix = [&](int input, int64_t offset) {
    const Type& type = placed.operation->inputs[input];
    return ProductShape::Matrix{placed.inputs[input] + offset * itemsize(type.dtype), type.dtype,
                                choices[nest.read_at(term.args[0]).input == input ? 0 : 1], type.bytes()};
  };
  ProductShape shape{.sum = found->sum,
                     .dtype = nest.code[found->sum].dtype,
                     .a = matrix(found->a_input, found->a_offset),
                     .b = matrix(found->b_input, found->b_offset),
                     .depth = found->k,
                     .outer_depth = found->outer_k};
  for (const ir::Contraction::Axis& axis : found->batches) {
    const Axis inner = split_axis(nest, axis, shape.batches);
    shape.batches.push_back(inner);
  }
  shape.rows = split_axis(nest, found->m, shape.batches);
  shape.columns = split_axis(nest, found->n, shape.batches);
  for (const ProductShape::Choice& choice : choices) {
    if (choice.loop >= 0 && std::ranges::count(shape.batches, choice.loop, &Axis::loop) == 0)
      return std::nullopt;
  }

  const LanePlanner epilogue(*placed.operation, target, shape.sum);
  ProductShape other = transposed(shape);
  // Besides a cache, what is read at a shift is a loop's tiny batch, on which register tiles lose.
  const bool is_shifted =
      std::ranges::any_of(choices, [](const auto& each) { return each.loop < 0 && each.stride != 0; });
  std::optional<ProductShape> best;
  for (ProductShape* way : {&shape, &other}) {
    way->is_thin = is_thin(*way, placed.is_in_chain, target);
    if (!way->is_thin && (found->m.extent == 1 || is_shifted)) continue;
    way->has_epilogue =
        found->has_epilogue || way->columns.out != 1 || placed.operation->outputs[0].dtype != shape.dtype;
    way->cycles = (way->is_thin ? thin_cycles : product_cycles)(*way, target) +
                  (way->has_epilogue ? epilogue.cycles_with(way->columns.loop) : 0);
    if (!best || way->cycles < best->cycles) best = std::move(*way);
  }
  return best;
}

}  // namespace weft::cpu
