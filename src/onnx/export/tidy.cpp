// weft adds a bias, and pools an axis, in steps of their own. ONNX has one operator for each whole layer.
#include <algorithm>
#include <unordered_set>

#include "onnx/export/draft.hpp"

namespace weft::onnx {
namespace {

void drop_unused(Graph& graph) {
  std::unordered_set<std::string> used;
  for (const Port& output : graph.outputs) used.insert(output.name);
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](const std::string& name) { return used.contains(name); }))
      continue;
    for_each_body(*node, drop_unused);
    for_each_use(*node, [&](const std::string& name) { used.insert(name); });
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(graph.initializers, [&](const Initializer& each) { return !used.contains(each.name); });
}

Ints& list_of(Node& node, const char* name) { return std::get<Ints>(node.attributes.at(name)); }

/// Each join turns a node into a copy of its only producer that does both jobs.
class Joiner {
 public:
  Joiner(Graph& graph, const Draft& draft) : draft_(draft) {
    for (const Port& output : graph.outputs) ++uses_[output.name];
    for (const Node& node : graph.nodes) for_each_use(node, [&](const std::string& name) { ++uses_[name]; });
    for (Node& node : graph.nodes) {
      for_each_body(node, [&](Graph& body) { Joiner(body, draft); });
      if (node.op == "Add") join_bias(node);
      if (node.op == "MaxPool" || node.op == "AveragePool") join_poolings(node);
      if (node.op == "ReduceMean" || node.op == "ReduceMax") join_reductions(node);
      producers_[node.outputs[0]] = &node;
    }
  }

 private:
  std::optional<Node> only_for(const std::string& name) {
    const auto found = producers_.find(name);
    return found != producers_.end() && uses_[name] == 1 ? std::optional(*found->second) : std::nullopt;
  }
  static void replace(Node& node, Node joined) {
    joined.outputs = node.outputs;
    node = std::move(joined);
  }

  void join_bias(Node& node) {
    std::optional<Node> product = only_for(node.inputs[0]);
    const bool is_dense = product && product->op == "Gemm";
    if (!product || product->inputs.size() != 2 || !(is_dense || product->op.starts_with("Conv"))) return;
    const Shape& shape = draft_.types.at(node.inputs[0]).shape;
    Shape by_channel(shape.size() - 1, 1), given = draft_.types.at(node.inputs[1]).shape;
    by_channel[0] = shape[1];
    given.insert(given.begin(), shape.size() - std::min(shape.size(), given.size()), 1);
    if (given[0] != 1 || !std::ranges::equal(std::span(given).subspan(1), by_channel)) return;
    std::string bias = node.inputs[1];
    if (const auto found = producers_.find(bias); found != producers_.end() && found->second->op == "Reshape")
      bias = found->second->inputs[0];
    if (draft_.types.at(bias).shape != Shape{shape[1]} || draft_.types.at(node.outputs[0]).shape != shape)
      return;
    product->inputs.push_back(bias);
    replace(node, std::move(*product));
  }

  void join_poolings(Node& node) {
    std::optional<Node> first = only_for(node.inputs[0]);
    if (!first || first->op != node.op) return;
    for (const auto& [name, value] : node.attributes) {
      const auto* flag = std::get_if<int64_t>(&value);
      if (flag != nullptr && *flag != std::get<int64_t>(first->attributes.at(name))) return;
    }
    const size_t rank = list_of(node, "strides").size();
    const auto is_idle = [](Node& pool, size_t axis) {
      return list_of(pool, "kernel_shape")[axis] == 1 && list_of(pool, "strides")[axis] == 1;
    };
    for (size_t axis = 0; axis < rank; ++axis) {
      if (is_idle(node, axis)) continue;
      if (!is_idle(*first, axis)) return;
      for (auto& [name, value] : first->attributes) {
        auto* list = std::get_if<Ints>(&value);
        for (size_t i = axis; list != nullptr && i < list->size(); i += rank)
          (*list)[i] = list_of(node, name.c_str())[i];
      }
    }
    replace(node, std::move(*first));
  }

  void join_reductions(Node& node) {
    const auto keeps_axes = [](const Node& each) {
      return std::get<int64_t>(each.attributes.at("keepdims")) != 0;
    };
    std::optional<Node> first = only_for(node.inputs[0]);
    if (!first || first->op != node.op || !keeps_axes(node) || !keeps_axes(*first)) return;
    Ints& axes = list_of(*first, "axes");
    axes.insert(axes.end(), list_of(node, "axes").begin(), list_of(node, "axes").end());
    std::ranges::sort(axes);
    const Type& type = draft_.types.at(node.outputs[0]);
    if (type.dtype == float32 && axes[0] == 2 && axes.size() + 2 == type.shape.size()) {
      first->op = node.op == "ReduceMean" ? "GlobalAveragePool" : "GlobalMaxPool";
      first->attributes.clear();
    }
    replace(node, std::move(*first));
  }

  const Draft& draft_;
  std::unordered_map<std::string, int64_t> uses_;
  std::unordered_map<std::string, const Node*> producers_;
};

}  // namespace

void tidy(Draft& draft) {
  drop_unused(draft.graph);
  const Joiner joined(draft.graph, draft);
  drop_unused(draft.graph);
}

}  // namespace weft::onnx
