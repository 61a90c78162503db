#include "backends/cpu/kernels/pair_shape.hpp"

#include <algorithm>
#include <array>

namespace weft::cpu {
namespace {

using ir::ExprId;
using ir::no_expr;
using ir::Op;

// The expressions that stand for t, y and g.
using Bindings = std::array<ExprId, 5>;

// An expression in prefix order.
struct Symbol {
  Op op = Op::read;  // a read stands for anything
  int value = 0;     // of a constant, or the place in Bindings
};
using Pattern = std::vector<Symbol>;

struct Rule {
  PairTerm term;
  Op combine;
  double cycles;  // for a vector of terms
  Pattern body;
};

const std::vector<Rule>& rules() {
  using enum PairTerm;
  constexpr Symbol t{Op::read, 0}, y{Op::read, 1}, g{Op::read, 2};
  constexpr Symbol a{Op::read, 3}, b{Op::read, 4};  // where the builder has turned a - b < 0 into a < b
  constexpr Symbol zero{Op::constant, 0}, one{Op::constant, 1}, two{Op::constant, 2};
  constexpr Symbol abs{Op::abs}, neg{Op::neg}, exp{Op::exp}, add{Op::add}, sub{Op::sub}, mul{Op::mul};
  constexpr Symbol scale{Op::scale}, chain{Op::chain}, less{Op::lt}, select{Op::select};
  static const std::vector<Rule> all{
      {sum_abs, Op::add, 1, {abs, t}},
      {sum_square, Op::add, 1, {mul, t, t}},
      {sum_exp, Op::add, 10, {exp, sub, t, y}},
      {max, Op::max, 1.5, {t}},
      {min, Op::min, 1.5, {t}},
      {max_abs, Op::max, 1.5, {abs, t}},
      {count_not_below, Op::add, 1.5, {select, less, t, y, zero, one}},
      {count_not_above, Op::add, 1.5, {select, less, y, t, zero, one}},
      {by_sign, Op::add, 1.5, {select, less, zero, t, g, select, less, t, zero, neg, g, zero}},
      {by_sign, Op::add, 1.5, {select, less, b, a, g, select, less, a, b, neg, g, zero}},
      {by_double, Op::add, 1.5, {scale, mul, g, two, t}},
      {by_double, Op::add, 1.5, {add, scale, g, t, scale, g, t}},
      {by_exp, Op::add, 11, {chain, g, exp, sub, t, y}},
      {if_not_below, Op::add, 1.5, {select, less, t, y, zero, g}},
      {if_not_above, Op::add, 1.5, {select, less, y, t, zero, g}},
  };
  return all;
}

// Consumes the pattern of one expression.
bool match(const ir::Nest& nest, ExprId id, const Symbol*& next, Bindings& bound) {
  const Symbol symbol = *next++;
  const ir::Instruction& instruction = nest.code[id];
  if (symbol.op == Op::read) {
    ExprId& binding = bound[symbol.value];
    const bool is_leaf = instruction.op == Op::read || instruction.op == Op::constant;
    if (binding == no_expr && is_leaf == (symbol.value != 0)) binding = id;
    return binding == id;
  }
  if (symbol.op == Op::neg && instruction.op == Op::constant) {  // the builder has folded it
    const ExprId negated = bound[next++->value];
    return nest.code[negated].op == Op::constant &&
           nest.code[negated].number().real == -instruction.number().real;
  }
  if (instruction.op != symbol.op) return false;
  if (symbol.op == Op::constant) return instruction.number().real == symbol.value;
  const auto match_all = [&](const std::array<ExprId, 3>& arguments) {
    const Symbol* rest = next;
    Bindings tried = bound;
    for (const ExprId argument : arguments) {
      if (argument != no_expr && !match(nest, argument, rest, tried)) return false;
    }
    next = rest;
    bound = tried;
    return true;
  };
  return match_all(instruction.args) ||
         (symbol.op == Op::scale && match_all({instruction.args[1], instruction.args[0], no_expr}));
}

std::optional<PairOperand> operand_of(const PlacedNest& placed, ExprId id, DType dtype) {
  const ir::Nest& nest = placed.nest();
  if (nest.code[id].dtype != dtype) return std::nullopt;
  if (nest.code[id].op == Op::constant) {
    return PairOperand{.constant = nest.code[id].number().real, .strides = Shape(nest.extents.size(), 0)};
  }
  if (nest.code[id].op != Op::read) return std::nullopt;
  const ir::Read& read = nest.read_at(id);
  const ir::Strided address = ir::strided_address(nest, read);
  if (read.padded || !address.indirect.empty() || placed.operation->inputs[read.input].dtype != dtype) {
    return std::nullopt;
  }
  return PairOperand{.first = placed.inputs[read.input] + address.offset * itemsize(dtype),
                     .strides = address.strides};
}

// All but the loops' roles.
std::optional<PairShape> apply_rule(const PlacedNest& placed, ExprId reduction, const Rule& rule) {
  const ir::Nest& nest = placed.nest();
  const DType dtype = nest.code[reduction].dtype;
  Bindings bound{no_expr, no_expr, no_expr, no_expr, no_expr};
  const Symbol* next = rule.body.data();
  if (nest.reductions[0].combine != rule.combine || !match(nest, nest.code[reduction].args[0], next, bound)) {
    return std::nullopt;
  }
  const ir::Instruction pair = bound[0] != no_expr
                                   ? nest.code[bound[0]]
                                   : ir::Instruction{.op = Op::sub, .args = {bound[3], bound[4], no_expr}};
  if (pair.op != Op::add && pair.op != Op::sub) return std::nullopt;
  PairShape shape{.frame = {.sum = reduction, .dtype = dtype, .a = {{}, dtype}, .b = {{}, dtype}},
                  .term = rule.term,
                  .depth_loop = nest.reductions[0].loops[0]};
  const std::array leaves{pair.args[0], pair.args[1], bound[1], bound[2]};
  for (int place = 0; place < std::ssize(leaves); ++place) {
    if (leaves[place] == no_expr) continue;
    std::optional<PairOperand> operand = operand_of(placed, leaves[place], dtype);
    if (!operand) return std::nullopt;
    operand->place = place;
    operand->negated = place == 1 && pair.op == Op::sub;
    shape.operands.push_back(std::move(*operand));
  }
  shape.frame.depth.extent = nest.extents[shape.depth_loop];
  return shape;
}

// Whether each operand is constant along the loop that is not in its plane.
bool fits(const PairShape& shape, int rows, int columns) {
  return rows != columns && std::ranges::all_of(shape.operands, [&](const PairOperand& operand) {
           const Plane plane = shape.plane(operand);
           return operand.strides[plane == Plane::kj   ? rows
                                  : plane == Plane::ik ? columns
                                                       : shape.depth_loop] == 0;
         });
}

void assign_loops(ProductShape& frame, const PlacedNest& placed, int rows, int columns) {
  const ir::Nest& nest = placed.nest();
  const Shape out = row_major_strides(nest.domain());
  for (int loop = 0; loop < nest.rank; ++loop) {
    (loop == rows      ? frame.rows
     : loop == columns ? frame.columns
                       : frame.batches.emplace_back()) =
        ProductShape::Axis{{nest.extents[loop], 0, 0, out[loop]}, loop};
  }
  frame.has_epilogue = nest.results != std::vector{frame.sum} || frame.columns.out != 1 ||
                       placed.operation->outputs[0].dtype != frame.dtype;
}

// Rows are copied as vectors, transposed in squares, or else gathered.
double copy_cycles(const ir::Nest& nest, const PairOperand& operand, int down, int across, int lanes) {
  const int64_t rows = nest.extents[down];
  const int64_t vectors = ceil_div(nest.extents[across], lanes);
  if (operand.strides[across] == 1) return static_cast<double>(rows * (2 + vectors));
  if (operand.strides[down] == 1) return static_cast<double>(4 * round_up(rows, lanes) * vectors);
  return static_cast<double>(rows * (2 + nest.extents[across]));
}

double kernel_cycles(const ir::Nest& nest, const PairShape& shape, const Rule& rule, int lanes) {
  const ProductShape& frame = shape.frame;
  double copies = 0;
  for (const PairOperand& operand : shape.operands) {
    const Plane plane = shape.plane(operand);
    copies += copy_cycles(nest, operand, plane == Plane::kj ? shape.depth_loop : frame.rows.loop,
                          plane == Plane::ik ? shape.depth_loop : frame.columns.loop, lanes);
  }
  const PairKernels kernels = pair_kernels(shape.term, shape.turned, frame.dtype);
  const int64_t vectors = round_up(frame.rows.extent, kernels.tile_rows) *
                          round_up(frame.columns.extent, kernels.tile_columns) / lanes;
  const double per_vector = static_cast<double>(frame.depth.extent + 2) * rule.cycles + 5;
  return static_cast<double>(frame.batch_count()) *
         (300 + copies + static_cast<double>(vectors) * per_vector);
}

// Tries every choice of rows and columns.
void improve(std::optional<PairShape>& best, const PairShape& found, const Rule& rule,
             const PlacedNest& placed, const SimdTarget& simd) {
  const ir::Nest& nest = placed.nest();
  for (int rows = 0; rows < nest.rank; ++rows) {
    for (int columns = 0; columns < nest.rank; ++columns) {
      if (!fits(found, rows, columns)) continue;
      PairShape shape = found;
      ProductShape& frame = shape.frame;
      assign_loops(frame, placed, rows, columns);
      frame.cycles = kernel_cycles(nest, shape, rule, simd.lanes(frame.dtype));
      if (frame.has_epilogue)
        frame.cycles += LanePlanner(*placed.operation, simd, frame.sum).cycles_with(columns);
      if (!best || frame.cycles < best->frame.cycles) best = std::move(shape);
    }
  }
}

}  // namespace

std::optional<PairShape> shape_pairs(const PlacedNest& placed, const SimdTarget& simd) {
  const ir::Nest& nest = placed.nest();
  if (nest.rank < 2 || nest.reductions.size() != 1 || nest.reductions[0].loops.size() != 1)
    return std::nullopt;
  const ExprId reduction = ir::outer_reductions(nest).at(0);
  if (!is_floating(nest.code[reduction].dtype)) return std::nullopt;
  std::optional<PairShape> best;
  for (const Rule& rule : rules()) {
    std::optional<PairShape> found = apply_rule(placed, reduction, rule);
    if (!found) continue;
    for (int way = 0; way < (is_gradient(rule.term) ? 4 : 2); ++way) {
      found->turned = way >= 2;
      improve(best, *found, rule, placed, simd);
      std::swap(found->operands[0].place, found->operands[1].place);
    }
  }
  return best;
}

}  // namespace weft::cpu
