#include "onnx/export/terms.hpp"

#include <algorithm>
#include <numeric>

#include "core/check.hpp"
#include "ir/builder.hpp"

namespace weft::onnx {
namespace {

bool has_loop(const Loops& loops, int loop) { return std::ranges::count(loops, loop) > 0; }

/// The loop and the bound of `select(loop < bound, ...)`.
std::optional<std::pair<int, int64_t>> cut_of(const ir::Nest& nest, ir::ExprId id) {
  if (nest.code[id].op != ir::Op::select) return std::nullopt;
  const ir::Instruction& test = nest.code[nest.code[id].args[0]];
  if (test.op != ir::Op::lt) return std::nullopt;
  const ir::Instruction &index = nest.code[test.args[0]], &bound = nest.code[test.args[1]];
  if (index.op != ir::Op::index || bound.op != ir::Op::constant) return std::nullopt;
  return std::pair(static_cast<int>(index.payload), bound.payload);
}

/// A choice by position is a concatenation of nests over parts of that loop.
Array concatenated(Draft& d, const ir::OperationPtr& operation, const Arrays& inputs, int loop) {
  const ir::Nest& nest = *operation->nest();
  Shape sizes(nest.domain().begin(), nest.domain().end()), shape = operation->outputs[0].shape;
  int64_t axis = 0;
  const auto before = [](const Shape& all, int64_t end) { return element_count(std::span(all).first(end)); };
  while (axis < std::ssize(shape) &&
         (shape[axis] != sizes[loop] || before(shape, axis) != before(sizes, loop)))
    ++axis;
  if (axis == std::ssize(shape)) std::tie(shape, axis) = std::pair(sizes, loop);
  ir::Node whole{operation, ir::ValueIds(inputs.size())};
  std::iota(whole.inputs.begin(), whole.inputs.end(), 0);
  Arrays parts;
  ir::ExprId rest = nest.results[0];
  for (int64_t end = sizes[loop]; end > 0;) {
    const auto cut = cut_of(nest, rest);
    const int64_t start = cut && cut->first == loop && cut->second > 0 && cut->second < end ? cut->second : 0;
    shape[axis] = sizes[loop] = end - start;
    ir::Builder builder;
    const ir::Exprs domain = builder.loops(sizes);
    ir::Exprs indices = domain;
    indices[loop] = indices[loop] + start;
    ir::Copier copy(builder, nest, indices, ir::same_reads(builder, whole));
    const Type type{operation->outputs[0].dtype, shape};
    const ir::Node part = builder.finish(domain, {copy(start > 0 ? nest.code[rest].args[2] : rest)}, {type});
    Arrays used;
    for (const ir::ValueId input : part.inputs) used.push_back(inputs[input]);
    parts.insert(parts.begin(), d.cast(d.reshape(lower_nest(d, part.operation, used)[0], shape), type.dtype));
    rest = nest.code[rest].args[1];
    end = start;
  }
  return d.concat(parts, axis);
}

}  // namespace

NestLowering::NestLowering(Draft& draft, const ir::Operation& operation, const Arrays& inputs)
    : d_(draft),
      operation_(operation),
      nest_(*operation.nest()),
      inputs_(inputs),
      free_(ir::free_loops(nest_)),
      domain_(nest_.rank),
      terms_(nest_.code.size()) {
  std::iota(domain_.begin(), domain_.end(), 0);
}

Shape NestLowering::extents_of(const Loops& loops) const {
  Shape extents;
  for (const int loop : loops) extents.push_back(nest_.extents[loop]);
  return extents;
}

std::optional<Shape> NestLowering::projected(const Loops& part, const Loops& order,
                                             const Shape& layout) const {
  Shape shape;
  size_t next = 0;
  int64_t left = 1;  // of a run of loops of one kind
  bool is_in = false;
  for (const int64_t size : layout) {
    if (left == 1 && size > 1) {
      is_in = has_loop(part, order[next]);
      while (next < order.size() && has_loop(part, order[next]) == is_in)
        left *= nest_.extents[order[next++]];
    }
    if (left % size != 0) return std::nullopt;
    left /= size;
    shape.push_back(is_in ? size : 1);
  }
  return shape;
}

Term NestLowering::in_order(const Term& x, const Loops& order) {
  Loops loops;
  Ints axes;
  for (const int loop : order) {
    if (!has_loop(x.loops, loop)) continue;
    loops.push_back(loop);
    axes.push_back(std::ranges::find(x.loops, loop) - x.loops.begin());
  }
  return loops == x.loops ? x : Term{d_.transpose(d_.reshape(x.array, extents_of(x.loops)), axes), loops};
}

Array NestLowering::spread(const Term& x, const Loops& order, const Shape& layout) {
  Array array = in_order(x, order).array;
  Shape shape = projected(x.loops, order, layout).value_or(Shape());
  while (!shape.empty() && shape[0] == 1 && shape != array.shape &&
         (x.loops.size() < order.size() || order.empty()))
    shape.erase(shape.begin());
  return d_.reshape(array, shape);
}

Term NestLowering::over_all(const Term& x, const Loops& order, const Shape& preferred) {
  if (x.loops.size() == order.size()) return in_order(x, order);
  const Shape layout = projected(x.loops, order, preferred) ? preferred : extents_of(order);
  return {d_.expand(spread(x, order, layout), layout), order};
}

/// The largest operand keeps its order and, if the others can follow, its shape.
Term NestLowering::apply(ir::Op op, DType dtype, const Terms& operands) {
  const Term& largest = *std::ranges::max_element(operands, {}, [](const Term& x) { return x.loops.size(); });
  std::set<int> all;
  for (const Term& x : operands) all.insert(x.loops.begin(), x.loops.end());
  const bool is_whole = largest.loops.size() == all.size();
  const Loops order = is_whole ? largest.loops : Loops(all.begin(), all.end());
  const auto suits = [&](const Shape& layout) {
    return std::ranges::all_of(operands,
                               [&](const Term& x) { return projected(x.loops, order, layout).has_value(); });
  };
  const Shape& own = operation_.outputs[0].shape;
  const Shape layout = is_whole && suits(largest.array.shape) ? largest.array.shape
                       : order == domain_ && suits(own)       ? own
                                                              : extents_of(order);
  Arrays arrays;
  for (const Term& x : operands) arrays.push_back(spread(x, order, layout));
  return {lower_primitive(d_, op, dtype, arrays), order};
}

Term NestLowering::term(ir::ExprId id) {
  // Each use of a constant has its own node, since a later step looks at what it is for.
  if (nest_.code[id].op == ir::Op::constant)
    return {d_.constant({nest_.code[id].number()}, {nest_.code[id].dtype, {}}), {}};
  std::optional<Term>& known = terms_[id];
  if (!known) known = compute(id);
  return *known;
}

Term NestLowering::compute(ir::ExprId id) {
  using ir::Op;
  const auto& [op, dtype, args, payload] = nest_.code[id];
  const auto constant_at = [&, &args = args](int i) {
    return nest_.code[args[i]].op == Op::constant ? &nest_.code[args[i]] : nullptr;
  };
  if (op == Op::index) return {d_.range(nest_.extents[payload]), {static_cast<int>(payload)}};
  if (op == Op::read) return read(nest_.read_at(id));
  if (op == Op::reduce) return reduction(id);
  if (std::optional<Term> found = mean(id)) return *found;
  if (op == Op::lt && nest_.code[args[0]].op == Op::bits && constant_at(1) != nullptr &&
      constant_at(1)->payload == 0) {
    const Term x = term(nest_.code[args[0]].args[0]);
    return {has_sign(d_, x.array), x.loops};
  }
  Terms operands{term(args[0])};
  if (op == Op::after) return operands[0];
  if (op == Op::stop_gradient) {
    operands[0].array = d_.apply("Identity", {operands[0].array});
    d_.last().note = stop_note;
    return operands[0];
  }
  if (ir::is_check(op)) {
    // A Gather counts from the end and refuses what is out of range, as the check does.
    Array& x = operands[0].array;
    if (constant_at(1) != nullptr && constant_at(1)->payload < INT32_MAX) {
      x = d_.gather(d_.range(constant_at(1)->payload), 0, x);
    } else {  // only the sign counts
      x = d_.apply("Add", {x, d_.gather(d_.integers({0}), 0,
                                        d_.cast(d_.apply("Less", {x, d_.integer(0)}, bool_), int64))});
    }
    return operands[0];
  }
  for (int i = 1; i < ir::arity(op); ++i) operands.push_back(term(args[i]));
  if (op == Op::div && constant_at(1) != nullptr) d_.last().note = divisor_role;
  return apply(op, dtype, operands);
}

Array NestLowering::result(size_t output) {
  const Type& type = operation_.outputs[output];
  return d_.cast(over_all(term(nest_.results[output]), domain_, type.shape).array, type.dtype);
}

Arrays lower_nest(Draft& draft, const ir::OperationPtr& operation, const Arrays& inputs) {
  const ir::Nest& nest = *operation->nest();
  const auto cut = nest.results.size() == 1 ? cut_of(nest, nest.results[0]) : std::nullopt;
  if (cut && cut->second > 0 && cut->second < nest.extents[cut->first])
    return {concatenated(draft, operation, inputs, cut->first)};
  NestLowering lowering(draft, *operation, inputs);
  Arrays results;
  for (size_t i = 0; i < nest.results.size(); ++i) results.push_back(lowering.result(i));
  return results;
}

}  // namespace weft::onnx
