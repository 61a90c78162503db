#include "backends/gpu/schedule/row_builder.hpp"

#include <numeric>

#include "ir/analysis.hpp"

namespace weft::gpu {

using namespace ir;
using namespace compiler;

namespace {

// An index that 32 bits can hold, with which a GPU takes half as long.
bool is_short(const Nest& nest, ExprId id) {
  const std::optional<Range> range = nest.code[id].dtype == int64 ? range_of(nest, id) : std::nullopt;
  return range && range->low >= INT32_MIN && range->high <= INT32_MAX;
}

}  // namespace

bool fits(const Nest& nest, const RowShape& shape) {
  const int64_t results = element_count(nest.domain());
  if (nest.reductions.empty()) return results == shape.rows() || results == shape.elements();
  return nest.reductions.size() == 1 && !nest.reductions[0].rule && results == shape.rows() &&
         points(nest, loops_of(nest.reductions[0])) == shape.width;
}

int64_t summed_rows(const Nest& nest, const RowShape& shape) {
  if (shape.inner > 1 || nest.rank == 0 || nest.reductions.size() != 1 ||
      nest.reductions[0].combine != Op::add || fits(nest, shape)) {
    return 0;
  }
  const int64_t rows = points(nest, loops_of(nest.reductions[0]));
  const int64_t runs = rows == shape.outer ? 1 : nest.extents[0];
  return runs * rows == shape.outer && element_count(nest.domain()) == runs * shape.width ? rows : 0;
}

RowBuilder::RowBuilder(const RowShape& shape, int lanes)
    : row(loop(shape.inner == 1 ? shape.outer : shape.rows() / lanes)),
      column(loop(shape.inner == 1 ? shape.width / lanes : shape.width)),
      lane(loop(lanes)),
      shape_(shape) {
  if (shape.inner == 1) {
    rows_ = {{row, shape.outer}};
    columns_ = {{column, shape.width / lanes}, {lane, lanes}};
    elements_ = {rows_[0], columns_[0], columns_[1]};
    return;
  }
  const int64_t across = shape.inner / lanes;
  const Exprs parts = spread({{row, shape.outer * across}}, Shape{shape.outer, across});
  rows_ = {{parts[0], shape.outer}, {parts[1], across}, {lane, lanes}};
  columns_ = {{column, shape.width}};
  elements_ = {rows_[0], columns_[0], rows_[1], rows_[2]};
}

Expr RowBuilder::number(std::span<const Digit> digits) {
  Expr total = integer(0);
  for (const auto& [index, extent] : digits) total = total * extent + index;
  return from_affine(to_affine(total));
}

// The result depends on as few of the digits as it can.
Expr RowBuilder::quotient(std::span<const Digit> digits, int64_t divisor) {
  for (; !digits.empty() && divisor % digits.back().extent == 0; digits = digits.first(digits.size() - 1))
    divisor /= digits.back().extent;
  if (digits.empty()) return integer(0);
  const auto& [index, extent] = digits.back();
  if (extent % divisor != 0) return apply(Op::floor_div, number(digits), integer(divisor));
  return number(digits.first(digits.size() - 1)) * (extent / divisor) +
         apply(Op::floor_div, index, integer(divisor));
}

// Each index is a difference of two quotients, so those cancel in an address that runs on through the loops.
Exprs RowBuilder::spread(const Digits& digits, std::span<const int64_t> extents) {
  int64_t stride = element_count(extents);
  Exprs indices;
  Expr above = integer(0);
  for (const int64_t extent : extents) {
    const Expr whole = quotient(digits, stride /= extent);
    indices.push_back(from_affine(to_affine(whole - above * extent)));
    above = whole;
  }
  return indices;
}

// A reciprocal for the whole row costs each element a second rounding. Where exp or sqrt has already rounded,
// no exact quotient is lost by that.
Expr RowBuilder::divided(Expr a, Expr b) {
  const bool is_root = draft().code[b.id].op == Op::sqrt;
  if (constant_value(column) || (!is_root && draft().code[a.id].op != Op::exp)) return a / b;
  const std::vector<LoopSet> free = free_among(draft(), {static_cast<int>(draft().code[column.id].payload)});
  if (free[a.id] == 0 || free[b.id] != 0) return a / b;
  if (is_root) return a * (1.0 / b);
  // The reciprocal of a denormal would overflow.
  const Expr boost = select(apply(Op::abs, b) < 0x1p-100, b.like(0x1p64), 1.0);
  return a * (1.0 / (b * boost)) * boost;
}

Exprs RowBuilder::indices_of(const Nest& nest) {
  Exprs indices(nest.extents.size());
  const auto assign = [&](const Digits& digits, const std::vector<int>& loops) {
    Shape extents;
    for (const int loop : loops) extents.push_back(nest.extents[loop]);
    const Exprs steps = spread(digits, extents);
    for (size_t i = 0; i < steps.size(); ++i) indices[loops[i]] = steps[i];
  };
  std::vector<int> domain(nest.rank);
  std::iota(domain.begin(), domain.end(), 0);
  std::vector<int> reduced = nest.reductions.empty() ? std::vector<int>() : nest.reductions[0].loops;
  if (const int64_t rows = summed_rows(nest, shape_); rows > 0) {
    if (rows < shape_.outer) {
      reduced.insert(reduced.begin(), 0);
      domain.erase(domain.begin());
    }
    assign(rows_, reduced);
    assign(columns_, domain);
  } else {
    assign(element_count(nest.domain()) == shape_.rows() ? rows_ : elements_, domain);
    assign(columns_, reduced);
  }
  return indices;
}

Exprs RowBuilder::add(const Node& node, const Known& known) {
  const Nest& nest = *node.operation->nest();
  const Copier::ReadRule stored = same_reads(*this, node);
  const auto read_rule = [&](const Read& read, const Exprs& subscripts) {
    Read moved{.input = read.input, .view = read.view};
    for (const Expr subscript : subscripts) moved.subscripts.push_back(to_affine(subscript));
    const Affine address = flat_address(moved);
    if (const Expr value = known(read, address)) return value;
    if (read.padded) return stored(read, subscripts);
    return stored({.input = read.input, .view = {element_count(read.view)}}, {from_affine(address)});
  };
  const Exprs along = shape_.inner == 1 ? Exprs{column, lane} : Exprs{column};
  Copier copy(*this, nest, indices_of(nest), read_rule, [&](ExprId id) {
    const auto& [op, dtype, args, payload] = nest.code[id];
    if (op == Op::div && dtype == float32) {
      const Expr numerator = copy(args[0]);
      return divided(numerator, copy(args[1]));
    }
    if (is_comparison(op) && is_short(nest, args[0]) && is_short(nest, args[1])) {
      const Expr left = cast(copy(args[0]), int32);
      return apply(op, left, cast(copy(args[1]), int32));
    }
    if (op != Op::reduce) return Expr{};
    if (summed_rows(nest, shape_) > 0) return copy(args[0]);
    // Threads share the whole row, even if the body ignores some of its loops.
    return reduce(nest.reduction_at(id).combine, along, apply(Op::after, copy(args[0]), number(columns_)));
  });
  return copy.results();
}

bool RowBuilder::is_own(const Affine& address, int64_t size) {
  return (size == shape_.elements() && address == to_affine(number(elements_))) ||
         (size == shape_.rows() && address == to_affine(number(rows_)));
}

std::vector<int> inputs_read_elsewhere(const Node& node, const RowShape& shape) {
  std::vector<int> inputs;
  RowBuilder builder(shape, 1);
  builder.add(node, [&](const Read& read, const Affine& address) {
    if (read.padded || !builder.is_own(address, element_count(read.view))) inputs.push_back(read.input);
    return Expr{};
  });
  return inputs;
}

}  // namespace weft::gpu
