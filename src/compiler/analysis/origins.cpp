#include "compiler/analysis/origins.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/analysis/dataflow.hpp"

namespace weft::compiler {

using namespace ir;

std::vector<Origin> node_origins(const Graph& graph) {
  const std::vector<int> producer = producers(graph);
  std::vector<Origin> origins(graph.nodes.size());
  for (size_t i = 0; i < origins.size(); ++i) {
    for (const ValueId output : graph.nodes[i].outputs) {
      if (!origins[i]) origins[i] = graph.origin_of(output);
    }
  }
  for (size_t i = origins.size(); i-- > 0;) {
    for (const ValueId input : graph.nodes[i].inputs) {
      if (producer[input] != no_node && !origins[producer[input]]) origins[producer[input]] = origins[i];
    }
  }
  for (size_t i = 0; i < origins.size(); ++i) {
    for (const ValueId input : graph.nodes[i].inputs) {
      if (producer[input] != no_node && !origins[i]) origins[i] = origins[producer[input]];
    }
  }
  return origins;
}

Origin joined_origins(const std::vector<Origin>& origins) {
  constexpr size_t most_named = 4;
  constexpr std::string_view between = " & ", more = "others";
  std::vector<std::string_view> names;
  for (const Origin& origin : origins) {
    for (std::string_view rest = origin ? *origin : std::string_view(); !rest.empty();) {
      const std::string_view name = rest.substr(0, rest.find(between));
      rest.remove_prefix(std::min(name.size() + between.size(), rest.size()));
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  if (names.empty()) return nullptr;
  if (std::erase(names, more) > 0 || names.size() > most_named) {
    names.resize(std::min(names.size(), most_named));
    names.push_back(more);
  }
  return std::make_shared<const std::string>(fmt::format("{}", fmt::join(names, between)));
}

std::vector<LaunchCost> launch_costs(const Program& program) {
  std::vector<LaunchCost> costs(program.fusions.size());
  for_each_launch(program.body, [&](const Launch& launch, int64_t) {
    const Fusion& fusion = program.fusions[launch.fusion];
    costs[launch.fusion] = {fusion.name, operand_bytes(fusion),
                            work_of(fusion) * static_cast<double>(launch.repeats)};
  });
  return costs;
}

}  // namespace weft::compiler
