#include "train/resident_types.hpp"

#include <algorithm>
#include <unordered_set>

#include "tensor/context.hpp"
#include "train/stepper.hpp"

namespace weft::detail {
namespace {

// Whether the nest only picks among its floating inputs, so that rounding before it or after it is the same.
bool only_picks(const ir::Nest& nest) {
  return std::ranges::all_of(nest.code, [&](const ir::Instruction& each) {
    using ir::Op;
    if (each.op == Op::select || each.op == Op::read || each.op == Op::constant) return true;
    const bool is_conversion =
        each.op == Op::cast || each.op == Op::round_float16 || each.op == Op::round_bfloat16;
    const bool takes_floats = each.args[0] != ir::no_expr && is_floating(nest.code[each.args[0]].dtype);
    return is_conversion ? is_floating(each.dtype) : !takes_floats;
  });
}

}  // namespace

DType type_needed(const ir::Graph& graph, size_t input, DType least) {
  const DType given = graph.values[graph.inputs[input]].dtype;
  std::unordered_set<ir::ValueId> copies{graph.inputs[input]};
  for (const ir::Node& node : graph.nodes) {
    const ir::Operation& operation = *node.operation;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!copies.contains(node.inputs[i])) continue;
      if (const ir::Loop* loop = operation.loop()) {
        least = type_needed(*loop->body, i, least);
      } else if (const ir::Call* call = operation.call()) {
        least = type_needed(*call->definition, i, least);
      } else if (operation.nest() == nullptr || !only_picks(*operation.nest())) {
        return given;
      } else if (operation.outputs[0].dtype == given) {
        copies.insert(node.outputs[0]);
      } else {
        least = promote(least, operation.outputs[0].dtype);
      }
    }
  }
  const bool escapes =
      std::ranges::any_of(graph.outputs, [&](ir::ValueId value) { return copies.contains(value); });
  return escapes || itemsize(least) >= itemsize(given) ? given : least;
}

std::vector<DType> resident_types(const std::vector<TensorState>& batch, const FormPointer& form,
                                  DType narrowest_weight, const ProgramCache& probes,
                                  const FlatFunction& step) {
  std::vector<DType> types;
  ProgramCache::Call call{.fixed = {static_cast<int64_t>(narrowest_weight)}};
  for (const TensorState& part : batch) {
    const auto& [dtype, shape] = part.type;
    types.push_back(is_floating(dtype) && !is_complex(dtype) ? promote(dtype, narrowest_weight) : dtype);
    call.fixed.insert(call.fixed.end(), shape.begin(), shape.end());
    call.fixed.push_back(-1 - static_cast<int64_t>(dtype));
  }
  add_form(call, form);
  const auto is_wide = [&](DType dtype) {
    return is_floating(dtype) && !is_complex(dtype) && dtype != narrowest_weight;
  };
  if (std::ranges::none_of(types, is_wide)) return types;
  call.function = [&](const Tensors& /*none*/) {
    const Traced traced = trace("Trainer", batch, step);
    for (size_t i = 0; i < types.size(); ++i) {
      if (is_wide(types[i])) types[i] = type_needed(traced.graph, i, narrowest_weight);
    }
    return ProgramCache::Result{.structure = std::make_shared<const std::any>(types)};
  };
  return std::any_cast<std::vector<DType>>(*probes.run(call).structure);
}

}  // namespace weft::detail
