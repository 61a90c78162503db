// The part of analysis.hpp that concerns subscripts: their ranges and the addresses that they give.
#include <algorithm>
#include <utility>

#include "ir/analysis.hpp"
#include "ir/builder.hpp"

namespace weft::ir {
namespace {

__extension__ using Wide = __int128;

std::optional<Range> narrowed(Wide low, Wide high) {
  if (low < INT64_MIN || high > INT64_MAX) return std::nullopt;
  return Range{static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

std::optional<Range> combined(Op op, std::optional<Range> a, std::optional<Range> b) {
  const bool positive = b && b->low > 0;
  if (op == Op::mod && positive) return Range{0, b->high - 1};
  if (op == Op::bit_and && b && b->low >= 0) return Range{0, b->high};
  if (is_check(op) && b) return Range{0, std::max<int64_t>(b->high - 1, 0)};
  if (op == Op::max || op == Op::min) {
    constexpr Range any{INT64_MIN, INT64_MAX};
    const Range x = a.value_or(any);
    const Range y = b.value_or(any);
    if (op == Op::max) return Range{std::max(x.low, y.low), std::max(x.high, y.high)};
    return Range{std::min(x.low, y.low), std::min(x.high, y.high)};
  }
  if (!a || !b) return std::nullopt;
  switch (op) {
    case Op::add: return narrowed(Wide{a->low} + b->low, Wide{a->high} + b->high);
    case Op::sub: return narrowed(Wide{a->low} - b->high, Wide{a->high} - b->low);
    case Op::mul: {
      const auto [low, high] = std::minmax(
          {Wide{a->low} * b->low, Wide{a->low} * b->high, Wide{a->high} * b->low, Wide{a->high} * b->high});
      return narrowed(low, high);
    }
    case Op::floor_div: {
      if (!positive || b->low != b->high) return std::nullopt;
      const auto divide = [&](int64_t x) { return x / b->low - (x % b->low < 0 ? 1 : 0); };
      return Range{divide(a->low), divide(a->high)};
    }
    case Op::select: return Range{std::min(a->low, b->low), std::max(a->high, b->high)};
    default: return std::nullopt;
  }
}

// Shared subexpressions make the tree exponential in its depth, so the search is cut short.
std::optional<Range> range_within(const Nest& nest, ExprId id, int depth) {
  const Instruction& instruction = nest.code[id];
  if (instruction.dtype == bool_ && instruction.op != Op::constant) return Range{0, 1};
  if (is_floating(instruction.dtype)) return std::nullopt;
  if (instruction.op == Op::constant) return Range{instruction.payload, instruction.payload};
  if (instruction.dtype == uint8) return Range{0, 255};
  if (instruction.dtype == int32) return Range{INT32_MIN, INT32_MAX};
  if (instruction.op == Op::index)
    return Range{0, std::max<int64_t>(nest.extents[instruction.payload] - 1, 0)};
  if (depth == 0) return std::nullopt;
  const auto argument = [&](int i) { return range_within(nest, instruction.args[i], depth - 1); };
  switch (instruction.op) {
    case Op::cast: return argument(0);
    case Op::neg: return combined(Op::sub, Range{0, 0}, argument(0));
    case Op::select: return combined(Op::select, argument(1), argument(2));
    case Op::mod:
    case Op::bit_and:
    case Op::check_index:
    case Op::check_label: return combined(instruction.op, std::nullopt, argument(1));
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::floor_div:
    case Op::max:
    case Op::min: return combined(instruction.op, argument(0), argument(1));
    default: return std::nullopt;
  }
}

Strided strided(const Nest& nest, const Affine& address) {
  Strided found{.offset = address.constant, .strides = Shape(nest.extents.size())};
  for (const Affine::Term& term : address.terms) {
    if (nest.code[term.expr].op == Op::index) {
      found.strides[nest.code[term.expr].payload] += term.coefficient;
    } else {
      found.indirect.push_back(term);
    }
  }
  return found;
}

// Longer rows gain nothing from running on, and would have their bounds checked at each element.
bool is_short_row(const Nest& nest, std::span<const int64_t> extents) {
  return nest.reductions.empty() && element_count(extents) < 64;
}

// The same read with as few axes as can be. One that a subscript may leave only takes in a short row.
Read with_axes_joined(const Nest& nest, const Read& read) {
  if (!read.padded) return {read.input, {element_count(read.view)}, {flat_address(read)}};
  Read joined{.input = read.input, .padded = true};
  bool follows_inside = false;
  for (size_t axis = 0; axis < read.view.size(); ++axis) {
    Affine subscript = read.subscripts[axis];
    const bool is_inside = stays_within(nest, subscript, read.view[axis]);
    // A subscript from data could overflow into the axis.
    const bool ends_row = axis > 0 && is_short_row(nest, std::span(read.view).subspan(axis)) &&
                          strided(nest, joined.subscripts.back()).indirect.empty();
    if ((std::exchange(follows_inside, is_inside) || ends_row) && is_inside) {
      subscript.add(joined.subscripts.back(), read.view[axis]);
      joined.subscripts.back() = std::move(subscript);
      joined.view.back() *= read.view[axis];
    } else {
      joined.subscripts.push_back(std::move(subscript));
      joined.view.push_back(read.view[axis]);
    }
  }
  return joined;
}

// Whether every use of `inner` and `outer` is as outer * extent(inner) + inner in a subscript.
bool runs_on(const Nest& nest, const std::vector<Strided>& addresses, int outer, int inner) {
  return std::ranges::all_of(addresses, [&](const Strided& address) {
    return address.strides[outer] == address.strides[inner] * nest.extents[inner];
  });
}

// The loop in `index < constant`, by which a concatenation chooses its part, if short rows follow it. Else
// -1.
int compared_loop(const Nest& nest, const Instruction& each) {
  if (each.op != Op::lt || nest.code[each.args[0]].op != Op::index ||
      nest.code[each.args[1]].op != Op::constant)
    return -1;
  const auto loop = static_cast<int>(nest.code[each.args[0]].payload);
  return loop < nest.rank && is_short_row(nest, nest.domain().subspan(loop + 1)) ? loop : -1;
}

// The loops whose indices are used as values, other than so.
LoopSet pinned_loops(const Nest& nest) {
  LoopSet pinned = 0;
  const auto pin = [&](ExprId id) {
    if (nest.code[id].op == Op::index) pinned |= only_loop(nest.code[id].payload);
  };
  for (size_t id = 0; id < nest.code.size(); ++id) {
    if (nest.code[id].op != Op::read && compared_loop(nest, nest.code[id]) < 0)
      for_each_argument(nest, id, pin);
  }
  std::ranges::for_each(nest.results, pin);
  return pinned;
}

}  // namespace

std::optional<Range> range_of(const Nest& nest, ExprId id) { return range_within(nest, id, 10); }

std::optional<Range> range_of(const Nest& nest, const Affine& affine) {
  std::optional<Range> total = Range{affine.constant, affine.constant};
  for (const auto& [expr, coefficient] : affine.terms) {
    total =
        combined(Op::add, total, combined(Op::mul, range_of(nest, expr), Range{coefficient, coefficient}));
  }
  return total;
}

bool stays_within(const Nest& nest, const Affine& affine, int64_t size) {
  const std::optional<Range> range = range_of(nest, affine);
  return range && range->low >= 0 && range->high < size;
}

Affine flat_address(const Read& read) {
  const Shape strides = row_major_strides(read.view);
  Affine address;
  for (size_t axis = 0; axis < strides.size(); ++axis) address.add(read.subscripts[axis], strides[axis]);
  return address;
}

Strided strided_address(const Nest& nest, const Read& read) { return strided(nest, flat_address(read)); }

std::optional<std::vector<Affine>> split_address(const Nest& nest, const Affine& address,
                                                 const Shape& shape) {
  if (element_count(shape) == 0) return std::nullopt;
  std::vector<Affine> subscripts(shape.size());
  if (element_count(shape) == 1) return subscripts;
  const Shape strides = row_major_strides(shape);
  for (const auto& [expr, coefficient] : address.terms) {
    size_t axis = 0;
    while (shape[axis] == 1 || coefficient % strides[axis] != 0) ++axis;
    subscripts[axis].terms.push_back({expr, coefficient / strides[axis]});
  }
  size_t first = 0;
  while (shape[first] == 1) ++first;
  // An inner subscript must stay inside its axis. Then the outermost does too, as the address is in range.
  int64_t rest = address.constant;
  for (size_t axis = shape.size() - 1; axis > first; --axis) {
    const std::optional<Range> range = range_of(nest, subscripts[axis]);
    const int64_t size = shape[axis];
    if (!range || range->low <= -size || range->high >= size) return std::nullopt;
    subscripts[axis].constant = ((rest + range->low) % size + size) % size - range->low;
    if (subscripts[axis].constant + range->high >= size) return std::nullopt;
    rest = (rest - subscripts[axis].constant) / size;
  }
  subscripts[first].constant = rest;
  return subscripts;
}

bool is_aligned(const Nest& nest, const Read& read) {
  if (read.padded) return false;
  const Strided address = strided_address(nest, read);
  Shape strides = row_major_strides(nest.domain());
  strides.resize(nest.extents.size());
  return address.offset == 0 && address.indirect.empty() && address.strides == strides;
}

bool stays_in_row(const Nest& nest, const Read& read) {
  const int64_t size = element_count(read.view);
  if (read.padded || size % nest.extents[0] != 0) return false;
  const int64_t width = size / nest.extents[0];
  Affine rest = flat_address(read);
  const auto row = std::ranges::find_if(rest.terms, [&](const Affine::Term& term) {
    return nest.code[term.expr].op == Op::index && nest.code[term.expr].payload == 0;
  });
  if (row == rest.terms.end() || row->coefficient != width) return false;
  rest.terms.erase(row);
  return stays_within(nest, rest, width);
}

OperationPtr coalesce_loops(const OperationPtr& operation) {
  const Nest* nest = operation->nest();
  if (nest == nullptr || std::ranges::count(nest->extents, 0) > 0) return operation;
  Nest joined = *nest;
  std::vector<Strided> addresses;
  for (Read& read : joined.reads) {
    read = with_axes_joined(*nest, read);
    for (const Affine& subscript : read.subscripts) addresses.push_back(strided(*nest, subscript));
  }
  const LoopSet pinned = pinned_loops(*nest);
  LoopSet compared = 0;
  for (const Instruction& each : nest->code) {
    if (const int loop = compared_loop(*nest, each); loop >= 0) compared |= only_loop(loop);
  }

  // An outer loop that joins its neighbour is left with one step, and the neighbour takes its extent.
  const auto join = [&](int outer, int inner) {
    if (((pinned & only_loop(outer)) | ((pinned | compared) & only_loop(inner))) != 0 ||
        !runs_on(*nest, addresses, outer, inner))
      return;
    joined.extents[inner] *= joined.extents[outer];
    joined.extents[outer] = 1;
  };
  for (int loop = 1; loop < nest->rank; ++loop) join(loop - 1, loop);
  for (const Reduction& reduction : nest->reductions) {
    for (size_t i = 1; i < reduction.loops.size(); ++i) join(reduction.loops[i - 1], reduction.loops[i]);
  }
  if (joined.extents == nest->extents) return operation;

  Builder builder;
  const Exprs domain = builder.loops(joined.domain());
  Node original{operation, ValueIds(operation->inputs.size())};
  for (size_t i = 0; i < original.inputs.size(); ++i) original.inputs[i] = static_cast<ValueId>(i);
  Copier copy(builder, joined, domain, same_reads(builder, original), [&](ExprId id) {
    int loop = compared_loop(*nest, nest->code[id]);
    if (loop < 0) return Expr{};
    int64_t limit = std::clamp<int64_t>(nest->code[nest->code[id].args[1]].payload, 0, nest->extents[loop]);
    while (joined.extents[loop] == 1 && loop + 1 < nest->rank) limit *= nest->extents[++loop];
    return domain[loop] < limit;
  });
  const Exprs results = copy.results();
  const Node node = builder.finish(domain, results, operation->outputs);
  Nest finished = *node.operation->nest();
  for (Read& read : finished.reads) read.input = node.inputs[read.input];
  return make_operation(std::move(finished), operation->inputs, operation->outputs);
}

}  // namespace weft::ir
