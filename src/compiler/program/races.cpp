#include "compiler/program/races.hpp"

#include <fmt/format.h>

namespace weft::compiler {
namespace {

// For each home, the chain that writes there.
using Writers = std::map<ir::ValueId, const Chain*>;

std::optional<ir::ValueId> used_while_written(const OrderedGraph& ordered, const Chain& chain,
                                              const Writers& writers) {
  std::set<ir::ValueId> copies;
  const auto clashes = [&](ir::ValueId value, const Chain* owner) {
    const auto writer = writers.find(ordered.home[value]);
    return !copies.contains(value) && writer != writers.end() && writer->second != owner;
  };
  for (const int replica : chain.replicas) {
    const ir::Node& node = ordered.graph.nodes[replica];
    for (const ir::ValueId input : node.inputs) {
      if (clashes(input, nullptr)) return input;
    }
    copies.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const int position : chain.nodes) {
    const ir::Node& node = ordered.graph.nodes[position];
    for (const ir::ValueIds* values : {&node.inputs, &node.outputs}) {
      for (const ir::ValueId value : *values) {
        if (clashes(value, &chain)) return value;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_race(const Schedule& schedule) {
  for (const Phase& phase : schedule.phases) {
    Writers writers;
    for (const Chain& chain : phase) {
      for (const int node : chain.nodes) {
        for (const ir::ValueId output : schedule.ordered.graph.nodes[node].outputs)
          writers[schedule.ordered.home[output]] = &chain;
      }
    }
    for (const Chain& chain : phase) {
      if (const std::optional<ir::ValueId> value = used_while_written(schedule.ordered, chain, writers))
        return fmt::format("v{} is used while its memory is written", *value);
    }
  }
  return std::nullopt;
}

}  // namespace weft::compiler
