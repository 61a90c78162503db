#include "ops/divergent_loop.hpp"

#include <algorithm>

#include "ops/closure.hpp"
#include "ops/loop.hpp"
#include "tensor/apply.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

// Whether values that it was never meant for could fail a check, or keep a loop from ending. An element that
// has finished has the position -1, and so never runs past max_steps.
bool may_go_astray(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
    const ir::Operation& operation = *node.operation;
    if (const ir::Loop* loop = operation.loop()) return loop->is_dynamic || may_go_astray(*loop->body);
    if (const ir::Call* call = operation.call()) return may_go_astray(*call->definition);
    const ir::Nest* nest = operation.nest();
    return nest != nullptr && std::ranges::any_of(nest->code, [&](const ir::Instruction& each) {
             if (!is_check(each.op)) return false;
             const int64_t size = nest->code[each.args[1]].payload;
             return size < ir::step_limit || size == ir::exponent_limit;
           });
  });
}

/// At least -1.
Tensor greatest(const Tensor& numbers) {
  TensorNest nest("vmap");
  const ir::Expr i = nest.loop(numbers.size());
  return nest.run(
      {}, ir::apply(ir::Op::max, nest.reduce(ir::Op::max, {i}, nest.at(numbers, {i})), nest.integer(-1)),
      {int64, {}});
}

/// The element of `chosen` where the flag is set, and else that of `others`, or its `fixed` one.
Tensor by_element(const Tensor& flags, const Tensor& chosen, const Tensor& others, const Tensor& fixed = {}) {
  if (chosen.size() == 0) return chosen;
  Shape shape(chosen.ndim(), 1);
  shape[0] = flags.size();
  return where(with_shape(flags, shape), chosen, fixed.defined() ? take(others, fixed, {0}) : others);
}

}  // namespace

Tensors apply_divergent_loop(const ir::Loop& loop, const Tensors& inputs, const std::vector<bool>& batched,
                             Placement placement) {
  const size_t carries = loop.carries, varying = carries + loop.sliced_inputs;
  const bool borrows = may_go_astray(*loop.body);
  // Forwards, all that go on have the same position. Backwards, the others wait until it has come down to
  // theirs.
  const auto with_counters = [](const Tensors& own) {
    return joined({greatest(own[0]), greatest(own[1])}, own);
  };
  const auto step = [&](const Scanned& given) -> Scanned {
    const Tensors own = part(given.carry, 2, carries);
    const Tensor is_active = own[0] == given.carry[0];
    Tensors arguments = joined(joined(own, given.slices), part(inputs, varying, inputs.size() - varying));
    // The idle elements repeat the work of an active one.
    const Tensor lender = borrows && own[0].size() > 0 ? with_shape(argmax(own[0]), {1}) : Tensor();
    for (size_t i = 0; i < arguments.size() && lender.defined(); ++i) {
      if (batched[i]) arguments[i] = by_element(is_active, arguments[i], arguments[i], lender);
    }
    const Tensors results = replay(*loop.body, arguments, placement);
    Tensors next;
    for (size_t i = 0; i < carries; ++i)
      next.push_back(by_element(is_active, with_shape(results[i], own[i].shape()), own[i]));
    return {with_counters(next), part(results, carries, results.size() - carries)};
  };
  Tensors first = part(inputs, 0, carries);
  for (Tensor& carry : first) carry = converted(carry, carry.dtype());
  const Scanned end =
      scan_as("while_loop", {.length = loop.length, .reverse = loop.reverse, .is_dynamic = true}, step,
              {with_counters(first), part(inputs, carries, varying - carries)});
  return joined(part(end.carry, 2, carries), end.slices);
}

}  // namespace weft::detail
