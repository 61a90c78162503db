// cond and while_loop. Both are dynamic loops, so one set of rules transforms and runs them: each branch of a
// cond is a loop of no step or one.
#include "weft/control.hpp"

#include "core/check.hpp"
#include "ops/closure.hpp"
#include "ops/loop.hpp"
#include "runtime/dynamic_loops.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

Tensor as_predicate(std::string_view function, std::string_view what, const Tensor& tensor) {
  if (tensor.dtype() != bool_) {
    fail<TypeError>("{}: {} must be bool, but it is {}. Compare it with something, as in x > 0.", function,
                    what, to_string(type_of(tensor)));
  }
  if (tensor.size() != 1) {
    fail<ShapeError>(
        "{}: {} must have one element, but its shape is {}. Reduce it with any() or all(), or use "
        "where() or vmap to decide for each element.",
        function, what, shape_text(tensor.shape()));
  }
  return with_shape(tensor, {});
}

/// The position of a while_loop's next step, after `done` of them.
Tensor position_after(const Tensor& done, const Tensor& goes_on, std::optional<int64_t> most) {
  TensorNest nest("while_loop");
  const ir::Expr steps = nest.at(done, {}), wanted = nest.at(goes_on, {}), none = nest.integer(-1);
  if (!most) return nest.run({}, select(wanted, steps, none), {int64, {}});
  const ir::Expr fault = select(wanted & (steps >= *most), none, nest.integer(0));
  const ir::Expr zero = ir::apply(ir::Op::check_label, fault, nest.integer(ir::step_limit + *most));
  return nest.run({}, select(wanted & (steps < *most), steps, none) + zero, {int64, {}});
}

Tensors without_counters(const Tensors& carry) { return part(carry, 2, carry.size() - 2); }

/// Zeros that stand for a result until the chosen branch gives it. A plain float takes the other's type.
Tensor placeholder(size_t position, const TensorState& a, const TensorState& b) {
  if (a.type.shape != b.type.shape) {
    fail<ShapeError>(
        "cond: the branches must give the same shapes, but tensor {} is {} in one and {} in the other.",
        position, shape_text(a.type.shape), shape_text(b.type.shape));
  }
  const bool are_floating = is_floating(a.type.dtype) && is_floating(b.type.dtype);
  const bool may_differ = are_floating && (a.weak || b.weak || autocasts(a.type.dtype, b.type.dtype));
  if (a.type.dtype != b.type.dtype && !may_differ) {
    fail<TypeError>(
        "cond: the branches must give the same types, but tensor {} is {} in one and {} in the other. "
        "Convert one with astype().",
        position, to_string(a.type.dtype), to_string(b.type.dtype));
  }
  const DType dtype = a.weak == b.weak ? promote(a.type.dtype, b.type.dtype) : (a.weak ? b : a).type.dtype;
  const Tensor zeros = filled({dtype, a.type.shape}, 0, (a.placement.placed ? a : b).placement);
  return a.weak && b.weak ? weakened(zeros) : zeros;
}

}  // namespace

Scanned scan_first(std::string_view function, const Tensor& count, ir::Loop form, const LoopBody& body,
                   const Scanned& inputs) {
  const bool reverse = form.reverse;
  const auto step = [&](const Scanned& given) {
    const Tensor &position = given.carry[0], &steps = given.carry[1];
    Scanned next = body({without_counters(given.carry), given.slices});
    next.carry =
        joined({reverse ? position - 1 : where(position + 1 < steps, position + 1, -1), steps}, next.carry);
    return next;
  };
  form.is_dynamic = true;
  const Tensor first = reverse ? count - 1 : minimum(count, 1) - 1;
  Scanned end =
      scan_as(function, std::move(form), step, {joined({first, count}, inputs.carry), inputs.slices});
  end.carry = without_counters(end.carry);
  return end;
}

Tensors cond(const Tensor& predicate, const FlatFunction& if_true, const FlatFunction& if_false,
             const Tensors& operands) {
  const Tensor taken = astype(as_predicate("cond", "the predicate", predicate), int64);
  const Traced first = trace_closure("cond", stand_ins_for(operands), if_true);
  const Traced second = trace_closure("cond", stand_ins_for(operands), if_false);
  if (first.results.size() != second.results.size()) {
    fail<ValueError>("cond: one branch gives {} tensors, and the other {}.", first.results.size(),
                     second.results.size());
  }
  Tensors results;
  for (size_t i = 0; i < first.results.size(); ++i)
    results.push_back(placeholder(i, first.results[i], second.results[i]));
  for (const Traced* branch : {&first, &second}) {
    const auto step = [&](const Scanned& /*earlier*/) -> Scanned {
      return {
          deliver(*branch, replay(branch->graph, closed_inputs(*branch, operands), placement_of(*branch))),
          {}};
    };
    results =
        scan_first("cond", branch == &first ? taken : 1 - taken, {.length = 1}, step, {results, {}}).carry;
  }
  return results;
}

Tensors while_loop(const std::function<Tensor(const Tensors&)>& keep_going, const FlatFunction& body,
                   const Tensors& carry, const WhileOptions& options) {
  const std::optional<int64_t> most = options.max_steps;
  if (most && (*most < 0 || *most > INT32_MAX))
    fail<ValueError>("while_loop: max_steps must be from 0 to {}, but it is {}.", INT32_MAX, *most);
  const auto goes_on = [&](const Tensors& state) {
    return as_predicate("while_loop", "the result of keep_going", keep_going(state));
  };
  const auto step = [&](const Scanned& given) -> Scanned {
    const Tensors next = body(without_counters(given.carry));
    if (next.size() != carry.size()) {
      fail<ValueError>("while_loop: the carry goes in with {} tensors, but comes out with {}.", carry.size(),
                       next.size());
    }
    const Tensor done = given.carry[0] + 1;
    // A carry that has changed its shape gets that error, and not one from keep_going.
    const bool fits = std::ranges::equal(next, carry, {}, &Tensor::shape, &Tensor::shape);
    return {joined({fits ? position_after(done, goes_on(next), most) : done, done}, next), {}};
  };
  const Tensor starts = goes_on(carry), none = filled({int64, {}}, 0, placement_of(starts));
  const ir::Loop form{.length = most ? std::max<int64_t>(*most, 1) : ir::Loop::unlimited, .is_dynamic = true};
  const Scanned start{joined({position_after(none, starts, most), none}, carry), {}};
  return without_counters(scan_as("while_loop", form, step, start).carry);
}

void set_interruption_check(void (*check)()) { runtime::set_interruption_check(check); }

}  // namespace weft::detail
