#include "ops/closure.hpp"
#include "tensor/call.hpp"
#include "weft/derivatives.hpp"

namespace weft::detail {

// A call without a vjp keeps only its inputs, and is differentiated by running its definition again. The
// random state is one of those inputs, so the second run draws the same numbers.
Tensors recompute(const FlatFunction& function, const Tensors& inputs) {
  if (!is_transforming()) return function(inputs);
  Traced traced = trace_closure("recompute", stand_ins_for(inputs), function);
  // Delaying an input may copy it, so weights are spared unless there is nothing else.
  ir::CallRules rules{.delayed = std::vector<bool>(inputs.size() + traced.captures.size(), true)};
  const bool has_others = !rules.delayed.empty();
  for (const Variable& variable : traced.reads)
    rules.delayed.push_back(!has_others || !is_floating(variable.dtype()));
  ir::Call call{.kind = ir::calls::Labelled{"recompute"},
                .definition = std::make_shared<const ir::Graph>(std::move(traced.graph)),
                .rules = std::make_shared<const ir::CallRules>(std::move(rules))};
  const RandomTurn turn = random_turn(traced.writes);
  return deliver(traced, apply_call(std::move(call), closed_inputs(traced, inputs), placement_of(traced)));
}

}  // namespace weft::detail
