#include "onnx/import/checks.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "io/file.hpp"
#include "io/text.hpp"
#include "onnx/import/scope.hpp"

namespace weft::onnx {
namespace {

std::optional<std::string_view> attributes_of(const std::string& op) {
  if (op == "Constant") return constant_attributes;
  if (const ControlOperator* control = find_control_operator(op)) return control->attributes;
  const Operator* rule = find_operator(op);
  return rule != nullptr ? std::optional(rule->attributes) : std::nullopt;
}

void find_lacking(const Graph& graph, std::set<std::string>& operators, std::set<std::string>& others) {
  for (const Node& node : graph.nodes) {
    for_each_body(node, [&](const Graph& body) { find_lacking(body, operators, others); });
    const std::optional<std::string_view> known = attributes_of(node.op);
    if (!known) {
      operators.insert(io::printable(node.op.substr(0, 80)));
      continue;
    }
    for (const auto& [name, value] : node.attributes) {
      if (fmt::format(" {} ", *known).find(' ' + name + ' ') == std::string::npos)
        others.insert(fmt::format("the attribute {} of {}", io::quote(name), node.op));
      const auto* code = std::get_if<int64_t>(&value);
      if (code != nullptr && *code != 0 && (name == "to" || name.ends_with("dtype")) && !dtype_of(*code))
        others.insert("the type " + type_name(*code));
    }
  }
}

struct Defined {
  const Defined* outer;
  std::unordered_set<std::string_view> names;

  bool has(const std::string& name) const {
    return names.contains(name) || (outer != nullptr && outer->has(name));
  }
};

void check_order(const Graph& graph, const Defined* outer, const std::string& source) {
  Defined defined{outer};
  const auto use = [&](const std::string& name) {
    if (!defined.has(name))
      io::damaged(source, fmt::format("the value {} is used before it is made.", io::quote(name)));
  };
  for (const Port& input : graph.inputs) defined.names.insert(input.name);
  for (const Initializer& each : graph.initializers) defined.names.insert(each.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.inputs) {
      if (!name.empty()) use(name);
    }
    for_each_body(node, [&](const Graph& body) { check_order(body, &defined, source); });
    if (node.outputs.empty()) io::damaged(source, fmt::format("a {} node has no output.", node.op));
    for (const std::string& name : node.outputs) {
      if (!name.empty() && !defined.names.insert(name).second)
        io::damaged(source, fmt::format("the value {} is made twice.", io::quote(name)));
    }
  }
  for (const Port& output : graph.outputs) use(output.name);
}

}  // namespace

void check_model(const Model& model, const std::string& source) {
  std::set<std::string> operators, others = model.lacking;
  find_lacking(model.graph, operators, others);
  Names parts(others.begin(), others.end());
  if (!operators.empty())
    parts.insert(parts.begin(), fmt::format("the operator{} {}", operators.size() > 1 ? "s" : "",
                                            fmt::join(operators, ", ")));
  if (!parts.empty()) {
    io::damaged(source, fmt::format("the model needs what weft lacks: {}. Export it again without that.",
                                    fmt::join(parts, "; ")));
  }
  if (model.opset < oldest_opset || model.opset > newest_opset) {
    io::damaged(
        source,
        fmt::format("its operators are of version {}, but weft knows {} to {}. Export it again with one of "
                    "those, or convert it with onnx.version_converter.",
                    model.opset, oldest_opset, newest_opset));
  }
  if (model.graph.outputs.empty()) io::damaged(source, "the model has no output.");
  check_order(model.graph, nullptr, source);
}

}  // namespace weft::onnx
