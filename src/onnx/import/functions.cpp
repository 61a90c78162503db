// Inlines the functions that a model defines for itself.
#include <utility>

#include "core/check.hpp"
#include "core/overloaded.hpp"
#include "io/file.hpp"
#include "onnx/import/program.hpp"

namespace weft::onnx {
namespace {

/// One call: what the names and the attributes in the function's body stand for.
struct Binding {
  std::string prefix;
  std::map<std::string, std::string> arguments;
  Attributes attributes;

  std::string operator()(const std::string& name) const {
    const auto found = arguments.find(name);
    return found != arguments.end() ? found->second : name.empty() ? name : prefix + name;
  }
};

class Inliner {
 public:
  Inliner(const Model& model, const std::string& source) : model_(model), source_(source) {}

  Graph copy(Graph graph, const Binding& binding, int64_t depth) {
    std::vector<Node> nodes;
    for (Node& node : graph.nodes) add(std::move(node), binding, nodes, depth);
    graph.nodes = std::move(nodes);
    for (Port& port : graph.inputs) port.name = spend(binding(port.name));
    for (Port& port : graph.outputs) port.name = spend(binding(port.name));
    for (Initializer& each : graph.initializers) each.name = spend(binding(each.name));
    return graph;
  }

 private:
  /// Calls within calls can make a small file stand for any amount.
  void spend(size_t bytes) {
    spent_ += static_cast<int64_t>(bytes) + 64;
    if (spent_ > int64_t{1} << 27)
      io::damaged(source_, "its functions expand to over 128 MiB, which is the limit.");
  }
  std::string spend(std::string name) {
    spend(name.size());
    return name;
  }

  void add(Node node, const Binding& binding, std::vector<Node>& nodes, int64_t depth) {
    if (depth > deepest_nesting)
      io::damaged(source_,
                  fmt::format("its functions call themselves, or are nested over {} deep.", deepest_nesting));
    spend(sizeof(Node) + node.op.size() + node.name.size() + node.note.size());
    for (std::string& name : node.inputs) name = spend(binding(name));
    for (std::string& name : node.outputs) name = spend(binding(name));
    for (auto& [name, value] : std::exchange(node.attributes, {})) {
      if (const auto* reference = std::get_if<Reference>(&value)) {
        const auto given = binding.attributes.find(reference->name);
        if (given == binding.attributes.end()) continue;
        value = given->second;
        // A graph that is passed on keeps its names, but each copy counts.
        if (const auto* body = std::get_if<GraphPtr>(&value))
          value = std::make_shared<Graph>(copy(**body, {}, depth + 1));
      } else if (const auto* body = std::get_if<GraphPtr>(&value)) {
        value = std::make_shared<Graph>(copy(**body, binding, depth + 1));
      }
      spend(name.size() + size_of(value));
      node.attributes[name] = std::move(value);
    }
    const auto called = model_.functions.find(node.op);
    called == model_.functions.end() ? nodes.push_back(std::move(node))
                                     : expand(node, called->second, nodes, depth);
  }

  static size_t size_of(const Attribute& value) {
    return std::visit(Overloaded{[](const Names& names) {
                                   size_t total = 0;
                                   for (const std::string& name : names)
                                     total += sizeof(std::string) + name.size();
                                   return total;
                                 },
                                 [](const auto& other) -> size_t {
                                   if constexpr (requires { other.data(); })
                                     return other.size() * sizeof(other[0]);
                                   return 0;
                                 }},
                      value);
  }

  void expand(const Node& call, const Function& function, std::vector<Node>& nodes, int64_t depth) {
    Binding inner{fmt::format("\n{}\n", calls_++), {}, call.attributes};
    for (const auto& [name, value] : function.defaults) {
      spend(name.size() + size_of(value));
      inner.attributes.emplace(name, value);
    }
    for (size_t i = 0; i < function.inputs.size(); ++i)
      inner.arguments[spend(function.inputs[i])] = i < call.inputs.size() ? call.inputs[i] : "";
    for (const Node& node : function.nodes) add(node, inner, nodes, depth + 1);
    for (size_t i = 0; i < std::min(call.outputs.size(), function.outputs.size()); ++i) {
      if (!call.outputs[i].empty())
        nodes.push_back({"Identity", {spend(inner(function.outputs[i]))}, {call.outputs[i]}});
    }
  }

  const Model& model_;
  const std::string& source_;
  int64_t calls_ = 0, spent_ = 0;
};

}  // namespace

void inline_functions(Model& model, const std::string& source) {
  if (model.functions.empty()) return;
  model.graph = Inliner(model, source).copy(std::move(model.graph), {}, 0);
  model.functions.clear();
}

}  // namespace weft::onnx
