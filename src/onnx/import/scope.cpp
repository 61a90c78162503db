#include "onnx/import/scope.hpp"

#include <algorithm>

#include "io/text.hpp"
#include "tensor/context.hpp"

namespace weft::onnx {
namespace {

// A recipe calls those of its inputs.
constexpr int deepest_recipe = 256;

Tensor constant_of(const Step& s) {
  if (s.has("value")) return s.attribute<Tensor>("value");
  if (s.has("value_int")) return table({s.integer("value_int")}, {});
  if (s.has("value_float")) return table({s.real("value_float", 0)}, {}, float32);
  if (s.has("value_ints")) return table(s.integers("value_ints"), {std::ssize(s.integers("value_ints"))});
  const auto values = s.attribute<Reals>("value_floats");
  return table(values, {std::ssize(values)}, float32);
}

/// Lets the traced outputs be computed on demand, if all the inputs can be.
void add_recipes(const Operator& rule, const Node& node, const Context& context, const Values& inputs,
                 Values& outputs) {
  Recipe recipe;
  for (const Value& input : inputs) {
    if (!input.tensor.defined() || !detail::is_traced(input.tensor)) continue;
    if (!input.recipe || input.recipe->depth >= deepest_recipe) return;
    recipe.depth = std::max(recipe.depth, input.recipe->depth + 1);
    recipe.uses_arguments |= input.recipe->uses_arguments;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].tensor.defined() || !detail::is_traced(outputs[i].tensor)) continue;
    recipe.compute = [&rule, &node, context, inputs, i] {
      Values known;
      for (const Value& input : inputs)
        known.push_back({input.tensor.defined() ? input.elements() : Tensor()});
      const detail::EagerScope now;
      return rule(Step(node, known, context)).at(i);
    };
    outputs[i].recipe = std::make_shared<Recipe>(recipe);
  }
}

/// Throws the error that is being handled again, with the same class, after the name of the node.
template <class... Kinds>
[[noreturn]] void blame(const Node& node, const Error& error) {
  const std::string text =
      fmt::format("the {} node {}: {}", node.op, io::quote(node.name.empty() ? node.outputs[0] : node.name),
                  error.what());
  ((dynamic_cast<const Kinds*>(&error) != nullptr ? throw Kinds(text) : void()), ...);
  throw;
}

}  // namespace

Tensors tensors_of(const Values& values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(value.tensor);
  return tensors;
}

Values values_of(const Tensors& tensors) {
  Values values;
  for (const Tensor& tensor : tensors) values.push_back({tensor});
  return values;
}

Value Scope::literal(const Tensor& tensor) const {
  const DType dtype = context_.translated(tensor.dtype());
  if (dtype == tensor.dtype()) return {tensor, nullptr, true};
  // A setting keeps all its digits.
  const detail::EagerScope now;
  return {astype(tensor, dtype), std::make_shared<Recipe>(Recipe{.result = tensor}), true};
}

void Scope::bind_constants(const Graph& graph) {
  for (const Initializer& each : graph.initializers) bind(each.name, literal(each.value));
}

const Value& Scope::operator[](const std::string& name) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  expect(outer_ != nullptr, "a checked model defines each value before its use");
  return (*outer_)[name];
}

Values Scope::compute(const Node& node, const Values& inputs) const {
  const Step step(node, inputs, context_);
  if (node.op == "Constant") return {literal(constant_of(step))};
  const Operator* rule = find_operator(node.op);
  if (rule == nullptr) return find_control_operator(node.op)->run(step, inputs, *this);
  Values outputs = values_of((*rule)(step));
  const auto is_same = [&](const Value& input) {
    return input.tensor.defined() && &input.tensor.state() == &outputs[0].tensor.state();
  };
  if (outputs.size() == 1 && !inputs.empty() && is_same(inputs[0])) return {inputs[0]};
  if (node.op == "Expand") outputs[0].unexpanded = step.unexpanded(0);
  // Dropout would draw other numbers the second time.
  if (detail::is_tracing() && node.op != "Dropout") add_recipes(*rule, node, context_, inputs, outputs);
  return outputs;
}

void Scope::run(const Node& node) {
  Values inputs;
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? Value() : (*this)[name]);
  try {
    Values outputs = compute(node, inputs);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= outputs.size() || !outputs[i].tensor.defined()) fail<ValueError>("it has no output {}.", i);
      if (outputs[i].tensor.ndim() > most_axes)
        fail<ShapeError>("it gives over {} axes, which is the limit.", most_axes);
      bind(node.outputs[i], std::move(outputs[i]));
    }
  } catch (const Error& error) {
    blame<ShapeError, ValueError, TypeError, IndexError>(node, error);
  } catch (const std::out_of_range&) {
    blame<ValueError>(node, ValueError("one of its lists is too short, or an attribute is out of range."));
  }
}

Values Scope::call(const Graph& body, const Values& arguments) const {
  if (arguments.size() != body.inputs.size())
    fail<ValueError>("its body takes {} values, but gets {}.", body.inputs.size(), arguments.size());
  Scope inner(context_, this);
  inner.bind_constants(body);
  for (size_t i = 0; i < arguments.size(); ++i) {
    require(arguments[i].tensor.defined(), "one of its inputs is missing.");
    inner.bind(body.inputs[i].name, arguments[i]);
  }
  for (const Node& node : body.nodes) inner.run(node);
  Values results;
  for (const Port& output : body.outputs) results.push_back(inner[output.name]);
  return results;
}

}  // namespace weft::onnx
