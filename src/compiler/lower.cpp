#include "compiler/lower.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/arena.hpp"
#include "compiler/describe_launches.hpp"
#include "compiler/rewrite.hpp"
#include "compiler/rows.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

// Of shared memory, for the values that stay inside a row task.
constexpr int64_t local_row_bytes = 16 << 10;

// In an array that starts within a cache line, each access of a warp touches one line more.
constexpr int64_t gpu_line_bytes = 128;

Place shifted(Place place, int64_t bytes) { return {place.slot, place.offset + bytes}; }

class Lowering {
 public:
  Lowering(const OrderedGraph& ordered, const std::vector<Group>& groups, const Target& target)
      : graph_(ordered.graph),
        home_(ordered.home),
        readers_(consumers(graph_)),
        origins_(node_origins(graph_)),
        places_(graph_.values.size()),
        last_use_(graph_.values.size()),
        arena_(target.blocks > 0 ? gpu_line_bytes : Pool::alignment) {
    for (const ValueId input : graph_.inputs) {
      places_[input].slot = static_cast<int>(program_.inputs.size());
      program_.inputs.push_back(graph_.values[input]);
    }
    for (size_t i = 0; i + ordered.updates < graph_.outputs.size(); ++i) {
      places_[graph_.outputs[i]].slot = program_.arena_slot();
      program_.outputs.push_back(graph_.values[graph_.outputs[i]]);
    }
    for (size_t g = 0; g < groups.size(); ++g)
      for_each_value(groups[g], [&](ValueId value) { last_use_[value] = g; });
    program_.has_checks =
        std::ranges::any_of(graph_.nodes, [](const Node& node) { return has_checks(*node.operation); });
  }

  void add_kernel(const Group& group) {
    kernel_ = {.resident = group.resident};
    launch_ = {.kernel = static_cast<int>(program_.kernels.size())};
    operands_.clear();
    for (const Chain& chain : group.chains) add_task(chain, group.resident);
    kernel_.name = name_of(group);
    program_.kernels.push_back(std::move(kernel_));
    program_.launches.push_back(std::move(launch_));
  }

  // Carries alternate between two buffers, and slices are read and written where they lie.
  void add_loop(const Node& node, Program body) {
    const Loop& loop = *node.operation->loop();
    std::vector<std::pair<Place, int64_t>> temporaries;
    const auto temporary = [&](int64_t bytes) {
      return temporaries.emplace_back(allocate(bytes), bytes).first;
    };
    std::vector<Place> slots(body.arena_slot() + 1);
    std::vector<int64_t> strides(slots.size());
    slots.back() = temporary(body.arena_bytes);
    std::vector<std::array<Place, 2>> carries;
    for (int i = 0; i < loop.carries; ++i)
      carries.push_back({temporary(body.inputs[i].bytes()), temporary(body.inputs[i].bytes())});
    const size_t first_output = body.inputs.size();
    for (size_t i = 0; i < first_output; ++i) slots[i] = place_of(node.inputs[i]);
    for (int i = loop.carries; i < loop.carries + loop.sliced_inputs; ++i)
      strides[i] = body.inputs[i].bytes();
    for (size_t i = loop.carries; i < body.outputs.size(); ++i) {
      slots[first_output + i] = place_of(node.outputs[i]);
      strides[first_output + i] = body.outputs[i].bytes();
    }

    for (int64_t count = 0; count < loop.length; ++count) {
      for (int i = 0; i < loop.carries; ++i) {
        if (count > 0) slots[i] = slots[first_output + i];
        slots[first_output + i] =
            count + 1 == loop.length ? place_of(node.outputs[i]) : carries[i][count % 2];
      }
      const int64_t step = loop.reverse ? loop.length - 1 - count : count;
      for (Launch launch : body.launches) {
        for (size_t i = 0; i < launch.places.size(); ++i) {
          Place& place = launch.places[i];
          if (place.slot < 0) continue;
          int& alignment = body.kernels[launch.kernel].operands[i].alignment;
          alignment = static_cast<int>(std::gcd(int64_t{alignment}, strides[place.slot]));
          place = shifted(slots[place.slot], place.offset + step * strides[place.slot]);
        }
        launch.kernel += static_cast<int>(program_.kernels.size());
        program_.launches.push_back(std::move(launch));
      }
    }
    for (Kernel& kernel : body.kernels) {
      kernel.name = joined_origins({origins_[&node - graph_.nodes.data()], kernel.name});
      program_.kernels.push_back(std::move(kernel));
    }
    for (const auto& [place, bytes] : temporaries) arena_.free(place.offset, bytes);
  }

  void release_after(const Group& group, size_t position) {
    for_each_value(group, [&](ValueId value) {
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
  void for_each_value(const Group& group, const Visit& visit) const {
    for (const Chain& chain : group.chains) {
      for (const auto* nodes : {&chain.replicas, &chain.nodes}) {
        for (const int node : *nodes) {
          std::ranges::for_each(graph_.nodes[node].inputs, visit);
          std::ranges::for_each(graph_.nodes[node].outputs, visit);
        }
      }
    }
  }

  // What does the most work is named first.
  Origin name_of(const Group& group) const {
    std::vector<std::pair<double, int>> nodes;
    for (const Chain& chain : group.chains) {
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

  int add_operand(ValueId value, Place place) {
    const Type& type = graph_.values[value];
    kernel_.operands.push_back({.dtype = type.dtype, .size = type.size(), .local = place.slot < 0});
    launch_.places.push_back(place);
    return static_cast<int>(kernel_.operands.size() - 1);
  }

  int operand_of(ValueId value, const std::map<ValueId, int>& locals) {
    if (const auto local = locals.find(value); local != locals.end()) return local->second;
    const auto [entry, is_new] = operands_.try_emplace(home_[value]);
    if (is_new) entry->second = add_operand(value, place_of(value));
    return entry->second;
  }

  bool stays_within(ValueId value, const Chain& chain) const {
    const auto is_inside = [&](int reader) { return std::ranges::binary_search(chain.nodes, reader); };
    return places_[home_[value]].slot < 0 && std::ranges::all_of(readers_[value], is_inside);
  }

  // On a CPU, values whose rows are not contiguous cannot be a block's own, and lie whole in the arena. One
  // that a chain is done with leaves its place to a later one whose rows lie on the same bytes.
  void reuse_places(const Chain& chain) {
    std::multimap<std::pair<int64_t, int64_t>, ValueId> inner;  // by their bytes in all and in a run
    for (size_t stage = 0; stage < chain.nodes.size(); ++stage) {
      if (chain.row_loops[stage] == 0) continue;
      const int position = chain.nodes[stage];
      const Node& node = graph_.nodes[position];
      const int64_t run = run_length(*node.operation->nest(), chain.row_loops[stage]);
      for (const ValueId output : node.outputs) {
        if (home_[output] != output || places_[output].slot >= 0) continue;
        const Type& type = graph_.values[output];
        const std::pair key(type.bytes(), run * itemsize(type.dtype));
        const auto [first, last] = inner.equal_range(key);
        const auto spent = std::find_if(first, last, [&](const auto& entry) {
          const std::vector<int>& readers = readers_[entry.second];
          return !readers.empty() && std::ranges::max(readers) < position;
        });
        if (spent != last) {
          predecessor_[output] = spent->second;
          inner.erase(spent);
        }
        if (stays_within(output, chain)) inner.emplace(key, output);
      }
    }
  }

  void add_task(const Chain& chain, bool resident) {
    if (chain.block_rows > 0) reuse_places(chain);
    Task& task = kernel_.tasks.emplace_back(
        Task{.rows = chain.rows, .block_rows = chain.block_rows, .frame = chain.frame});
    std::map<ValueId, int> locals;
    int64_t row_bytes = 0;
    const auto has_room = [&](ValueId value) {
      if (chain.rows == 0) return resident || chain.frame.has_value();
      if (chain.block_rows > 0) return chain.row_loops[task.stages.size()] == 0;
      const int64_t needed = row_bytes + graph_.values[value].bytes() / chain.rows;
      if (needed <= local_row_bytes) row_bytes = needed;
      return needed <= local_row_bytes;
    };
    const auto add_stage = [&](const Node& node, bool is_replica) {
      Stage stage{.operation = node.operation, .whole = is_replica || resident};
      if (chain.block_rows > 0) stage.row_loop = chain.row_loops[task.stages.size()];
      for (const ValueId input : node.inputs) stage.inputs.push_back(operand_of(input, locals));
      for (const ValueId output : node.outputs) {
        if (is_replica || (stays_within(output, chain) && has_room(output)))
          locals[output] = add_operand(output, {});
        KernelOperand& operand = kernel_.operands[stage.outputs.emplace_back(operand_of(output, locals))];
        operand.written = true;
        operand.variable = home_[output] != output;
      }
      task.stages.push_back(std::move(stage));
    };
    for (const int node : chain.replicas) add_stage(graph_.nodes[node], true);
    for (const int node : chain.nodes) add_stage(graph_.nodes[node], false);
  }

  const Graph& graph_;
  const ValueIds& home_;
  std::vector<std::vector<int>> readers_;
  std::vector<Origin> origins_;
  std::vector<Place> places_;
  std::vector<size_t> last_use_;
  std::map<ValueId, ValueId> predecessor_;  // whose place a value takes over
  Arena arena_;
  Program program_;

  Kernel kernel_;
  Launch launch_;
  std::map<ValueId, int> operands_;
};

}  // namespace

Program lower(const OrderedGraph& ordered, const std::vector<Group>& groups, const Target& target,
              const std::function<Program(const Graph&)>& compile_body) {
  Lowering lowering(ordered, groups, target);
  for (size_t g = 0; g < groups.size(); ++g) {
    const Node& first = ordered.graph.nodes[groups[g].chains[0].nodes[0]];
    if (const Loop* loop = first.operation->loop(); loop != nullptr && !target.bids(*first.operation)) {
      lowering.add_loop(first, compile_body(*loop->body));
    } else {
      lowering.add_kernel(groups[g]);
    }
    lowering.release_after(groups[g], g);
  }
  return lowering.finish();
}

}  // namespace weft::compiler
