#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "core/hash.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

bool has_repeats(ValueIds values) {
  std::ranges::sort(values);
  return std::ranges::adjacent_find(values) != values.end();
}

void share_equal_nodes(Graph& graph) {
  ValueIds renamed(graph.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  std::unordered_multimap<uint64_t, size_t> seen;
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) input = renamed[input];
    if (node.operation->nest() != nullptr && has_repeats(node.inputs)) node = NestRewriter(node).finish();
    if (is_reshape(*node.operation)) {
      renamed[node.outputs[0]] = node.inputs[0];
      continue;
    }
    Hasher hasher;
    hasher.add(node.operation->hash);
    for (const ValueId input : node.inputs) hasher.add(input);
    const auto [first, last] = seen.equal_range(hasher.value());
    const auto equal = std::find_if(first, last, [&](const auto& entry) {
      return kept[entry.second].inputs == node.inputs &&
             same_operation(*kept[entry.second].operation, *node.operation);
    });
    if (equal == last) {
      seen.emplace(hasher.value(), kept.size());
      kept.push_back(std::move(node));
      continue;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i)
      renamed[node.outputs[i]] = kept[equal->second].outputs[i];
  }
  graph.nodes = std::move(kept);
  for (ValueId& output : graph.outputs) output = renamed[output];
}

}  // namespace

Graph simplify(Graph graph) {
  share_equal_nodes(graph);
  return remove_dead_code(std::move(graph));
}

}  // namespace weft::compiler
