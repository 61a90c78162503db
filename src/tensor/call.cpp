#include "tensor/call.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/check.hpp"
#include "core/hash.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/context.hpp"
#include "tensor/naming.hpp"

namespace weft::detail {
namespace {

ir::OperationPtr define(const NamedFunction& function, const Tensors& inputs) {
  std::vector<TensorState> arguments;
  std::vector<Type> input_types;
  for (const Tensor& input : inputs) {
    arguments.push_back({.type = type_of(input), .weak = input.state().weak});
    input_types.push_back(type_of(input));
  }
  const std::string name = ir::name_of(function.kind);
  const EagerScope apart;
  const Autocast as_written(std::nullopt);
  Traced traced = trace(name, arguments, function.define);
  expect(traced.captures.empty() && traced.reads.empty(), "a named function uses only its arguments");
  std::vector<Type> output_types;
  for (const TensorState& result : traced.results) output_types.push_back(result.type);
  // Kernels and rules are written for the stored types.
  const auto any_is = [&](bool (*test)(DType)) {
    return std::ranges::any_of(input_types, test, &Type::dtype) ||
           std::ranges::any_of(output_types, test, &Type::dtype);
  };
  const bool keeps_rule = function.rules.vjp && (function.rules.stands_alone || !any_is(is_complex));
  ir::Call named{any_is(is_composite) ? ir::calls::Labelled{name} : function.kind,
                 std::make_shared<const ir::Graph>(std::move(traced.graph)),
                 keeps_rule ? std::make_shared<const ir::CallRules>(function.rules) : nullptr};
  return ir::make_operation(std::move(named), std::move(input_types), std::move(output_types));
}

// The kind, and the types that it is traced for.
using CallKey = std::pair<ir::CallKind, std::vector<int64_t>>;

struct CallKeyHash {
  size_t operator()(const CallKey& key) const {
    Hasher hasher;
    hasher.add(ir::hash_of(key.first));
    for (const int64_t word : key.second) hasher.add(word);
    return hasher.value();
  }
};

ir::OperationPtr operation_for(const NamedFunction& function, const Tensors& inputs) {
  CallKey key{function.kind, {static_cast<int64_t>(default_dtype())}};
  for (const Tensor& input : inputs) {
    key.second.insert(key.second.end(), input.shape().begin(), input.shape().end());
    key.second.push_back(-1 - 2 * static_cast<int64_t>(input.dtype()) - (input.state().weak ? 1 : 0));
  }
  constexpr size_t most_kept = 4096;
  static auto& known = *new std::unordered_map<CallKey, ir::OperationPtr, CallKeyHash>;
  static std::mutex mutex;
  {
    const std::lock_guard lock(mutex);
    if (const auto found = known.find(key); found != known.end()) return found->second;
  }
  ir::OperationPtr operation = define(function, inputs);
  const std::lock_guard lock(mutex);
  if (known.size() >= most_kept) known.clear();
  return known.try_emplace(std::move(key), std::move(operation)).first->second;
}

}  // namespace

Tensors call(const NamedFunction& function, const Tensors& inputs) {
  const ir::OperationPtr operation = operation_for(function, inputs);
  const std::string text = ir::name_of(function.kind);
  const FunctionName name(text);
  return detail::apply(operation, inputs, common_placement(text, inputs),
                       operation->outputs.size() == 1 && stays_weak(operation->outputs[0].dtype, inputs));
}

}  // namespace weft::detail
