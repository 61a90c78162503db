#include "compiler/program/lower.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "compiler/analysis/dataflow.hpp"
#include "compiler/analysis/origins.hpp"
#include "compiler/program/arena.hpp"
#include "compiler/program/loops.hpp"
#include "ir/analysis.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

// Of the loops that no library takes, by their nodes.
using Bodies = std::map<int, Program>;

// A carry that a loop updates in place starts in its output's memory, if nothing else reads its first value.
ValueIds homes_with_carries(const OrderedGraph& ordered, const Bodies& bodies) {
  ValueIds home = ordered.home;
  if (bodies.empty()) return home;
  const Graph& graph = ordered.graph;
  const std::vector<int> producer = producers(graph);
  const std::vector<std::vector<int>> readers = consumers(graph);
  const std::vector<bool> is_output = output_flags(graph);
  for (const auto& [node, body] : std::views::reverse(bodies)) {
    const Node& loop = graph.nodes[node];
    for (const int carry : body.updates) {
      const ValueId first = loop.inputs[carry], last = home[loop.outputs[carry]];
      if (producer[first] != no_node && producer[last] != no_node && home[first] == first &&
          !is_output[first] && readers[first].size() == 1 && std::ranges::count(loop.inputs, first) == 1)
        std::ranges::replace(home, first, last);
    }
  }
  return home;
}

class Lowering {
 public:
  Lowering(const Schedule& schedule, const Bodies& bodies, Arena& arena)
      : ordered_(schedule.ordered),
        graph_(schedule.ordered.graph),
        home_(homes_with_carries(schedule.ordered, bodies)),
        predecessor_(schedule.predecessor),
        origins_(node_origins(graph_)),
        places_(graph_.values.size()),
        last_use_(graph_.values.size()),
        arena_(arena) {
    for (const ValueId input : graph_.inputs) {
      places_[input].slot = static_cast<int>(program_.inputs.size());
      program_.inputs.push_back(graph_.values[input]);
    }
    for (size_t i = 0; i + schedule.ordered.updates < graph_.outputs.size(); ++i) {
      places_[graph_.outputs[i]].slot = program_.arena_slot();
      program_.outputs.push_back(graph_.values[graph_.outputs[i]]);
    }
    for (size_t g = 0; g < schedule.phases.size(); ++g)
      for_each_value(schedule.phases[g], [&](ValueId value) { last_use_[home_[value]] = g; });
    program_.has_checks =
        std::ranges::any_of(graph_.nodes, [](const Node& node) { return has_checks(*node.operation); });
  }

  void add_fusion(const Phase& phase, bool is_bid) {
    fusion_ = {};
    launch_ = {.fusion = static_cast<int>(program_.fusions.size())};
    operands_.clear();
    for (const Chain& chain : phase) add_task(chain);
    if (is_bid) fusion_.tasks[0].kind = Task::Library{};
    fusion_.name = name_of(phase);
    program_.fusions.push_back(std::move(fusion_));
    program_.body.push_back({std::move(launch_)});
  }

  void add_loop(const Node& node, Program body, int64_t persistent_steps) {
    std::vector<Place> inputs, outputs;
    for (const ValueId input : node.inputs) inputs.push_back(place_of(input));
    for (const ValueId output : node.outputs) outputs.push_back(place_of(output));
    std::vector<std::pair<Place, int64_t>> temporaries;
    const size_t first = program_.fusions.size();
    append_loop(program_, *node.operation->loop(), std::move(body), inputs, outputs, persistent_steps,
                [&](int64_t bytes) { return temporaries.emplace_back(allocate(bytes), bytes).first; });
    for (Fusion& fusion : std::span(program_.fusions).subspan(first))
      fusion.name = joined_origins({origins_[&node - graph_.nodes.data()], fusion.name});
    for (const auto& [place, bytes] : temporaries) arena_.free(place.offset, bytes);
  }

  void release_after(const Phase& phase, size_t position) {
    for_each_value(phase, [&](ValueId used) {
      const ValueId value = home_[used];
      if (last_use_[value] != position || places_[value].slot != program_.arena_slot()) return;
      arena_.free(places_[value].offset, graph_.values[value].bytes());
      places_[value] = {};
    });
  }

  Program finish() {
    program_.arena_bytes = arena_.size();
    return std::move(program_);
  }

 private:
  template <class Visit>
  void for_each_value(const Phase& phase, const Visit& visit) const {
    for (const Chain& chain : phase) {
      for (const auto* nodes : {&chain.replicas, &chain.nodes}) {
        for (const int node : *nodes) {
          std::ranges::for_each(graph_.nodes[node].inputs, visit);
          std::ranges::for_each(graph_.nodes[node].outputs, visit);
        }
      }
    }
  }

  // What does the most work is named first.
  Origin name_of(const Phase& phase) const {
    std::vector<std::pair<double, int>> nodes;
    for (const Chain& chain : phase) {
      for (const int node : chain.nodes) nodes.emplace_back(-work(*graph_.nodes[node].operation), node);
    }
    std::ranges::sort(nodes);
    std::vector<Origin> origins;
    origins.reserve(nodes.size());
    for (const auto& [order, node] : nodes) origins.push_back(origins_[node]);
    return joined_origins(origins);
  }

  Place allocate(int64_t bytes) { return {program_.arena_slot(), arena_.allocate(bytes)}; }

  Place place_of(ValueId value) {
    Place& place = places_[home_[value]];
    if (place.slot >= 0) return place;
    const auto spent = predecessor_.find(value);
    return place = spent != predecessor_.end() ? std::exchange(places_[spent->second], {})
                                               : allocate(graph_.values[value].bytes());
  }

  int add_operand(ValueId value, const Place& place) {
    const Type& type = graph_.values[value];
    fusion_.operands.push_back({.dtype = type.dtype, .size = type.size(), .local = place.slot < 0});
    launch_.places.push_back(place);
    return static_cast<int>(fusion_.operands.size() - 1);
  }

  int operand_of(ValueId value, const std::map<ValueId, int>& locals) {
    if (const auto local = locals.find(value); local != locals.end()) return local->second;
    const auto [entry, is_new] = operands_.try_emplace(home_[value]);
    if (is_new) entry->second = add_operand(value, place_of(value));
    return entry->second;
  }

  void add_task(const Chain& chain) {
    Task& task = fusion_.tasks.emplace_back(Task{chain.kind});
    std::map<ValueId, int> locals;
    const auto add_stage = [&](const Node& node, bool is_replica) {
      Stage stage{.operation = node.operation, .whole = is_replica || task.as<Task::Persistent>() != nullptr};
      if (!chain.row_loops.empty()) stage.row_loop = chain.row_loops[task.stages.size()];
      for (const ValueId input : node.inputs) stage.inputs.push_back(operand_of(input, locals));
      for (const ValueId output : node.outputs) {
        if (is_replica || chain.locals.contains(output)) locals[output] = add_operand(output, {});
        Operand& operand = fusion_.operands[stage.outputs.emplace_back(operand_of(output, locals))];
        operand.written = true;
        operand.variable = ordered_.overwrites_input(output);
      }
      task.stages.push_back(std::move(stage));
    };
    for (const int node : chain.replicas) add_stage(graph_.nodes[node], true);
    for (const int node : chain.nodes) add_stage(graph_.nodes[node], false);
  }

  const OrderedGraph& ordered_;
  const Graph& graph_;
  ValueIds home_;
  const std::map<ValueId, ValueId>& predecessor_;
  std::vector<Origin> origins_;
  std::vector<Place> places_;
  std::vector<size_t> last_use_;
  Arena& arena_;
  Program program_;

  Fusion fusion_;
  Launch launch_;
  std::map<ValueId, int> operands_;
};

}  // namespace

Program lower(const Schedule& schedule, const Pipeline& pipeline,
              const std::function<Program(const Loop&)>& compile_body) {
  const std::vector<Node>& nodes = schedule.ordered.graph.nodes;
  const auto is_bid = [&](const Phase& phase) {
    return phase.size() == 1 && phase[0].nodes.size() == 1 &&
           pipeline.bidder.bids(*nodes[phase[0].nodes[0]].operation);
  };
  Bodies bodies;
  for (const Phase& phase : schedule.phases) {
    const Loop* loop = nodes[phase[0].nodes[0]].operation->loop();
    if (loop != nullptr && !is_bid(phase)) bodies.emplace(phase[0].nodes[0], compile_body(*loop));
  }
  const auto lowered = [&](Arena& arena) {
    Lowering lowering(schedule, bodies, arena);
    for (size_t i = 0; i < schedule.phases.size(); ++i) {
      const Phase& phase = schedule.phases[i];
      if (const auto body = bodies.find(phase[0].nodes[0]); body != bodies.end()) {
        lowering.add_loop(nodes[body->first], body->second, pipeline.persistent_steps);
      } else {
        lowering.add_fusion(phase, is_bid(phase));
      }
      lowering.release_after(phase, i);
    }
    return lowering.finish();
  };
  Arena arena(schedule.alignment, pipeline.largest_block);
  Program program = lowered(arena);
  if (std::optional<Arena> smaller = arena.repacked()) program = lowered(*smaller);
  program.reason = schedule.reason;
  return program;
}

}  // namespace weft::compiler
