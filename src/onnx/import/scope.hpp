// The values of one run of a graph, and how its nodes are run.
#pragma once

#include <unordered_map>

#include "onnx/operators/step.hpp"

namespace weft::onnx {

class Scope {
 public:
  explicit Scope(const Context& context, const Scope* outer = nullptr) : context_(context), outer_(outer) {}

  void bind(const std::string& name, Value value) { values_[name] = std::move(value); }
  void bind_constants(const Graph& graph);
  void drop(const std::string& name) { values_.erase(name); }
  const Value& operator[](const std::string& name) const;

  /// An error names the node.
  void run(const Node& node);
  /// Runs a graph that sees this one's values.
  Values call(const Graph& body, const Values& arguments) const;

 private:
  Value literal(const Tensor& tensor) const;
  Values compute(const Node& node, const Values& inputs) const;

  Context context_;
  const Scope* outer_;
  std::unordered_map<std::string_view, Value> values_;  // the names are the graph's own strings
};

/// An operator that holds graphs.
struct ControlOperator {
  std::string_view name, attributes;
  Values (*run)(const Step& step, const Values& inputs, const Scope& scope);
};

const ControlOperator* find_control_operator(std::string_view name);

inline constexpr std::string_view constant_attributes = "value value_float value_floats value_int value_ints";

Tensors tensors_of(const Values& values);
Values values_of(const Tensors& tensors);

}  // namespace weft::onnx
