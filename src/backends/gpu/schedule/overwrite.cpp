#include "backends/gpu/schedule/overwrite.hpp"

#include <algorithm>
#include <utility>

#include "backends/gpu/schedule/row_builder.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

class Overwriter {
 public:
  explicit Overwriter(Schedule& schedule)
      : graph_(schedule.ordered.graph),
        home_(schedule.ordered.home),
        readers_(consumers(graph_)),
        is_placed_(output_flags(graph_)),
        last_phase_(graph_.nodes.size()),
        chains_(graph_.nodes.size()),
        is_replicated_(graph_.nodes.size()) {
    for (const ValueId input : graph_.inputs) is_placed_[input] = true;
    for (ValueId value = 0; value < std::ssize(home_); ++value) {
      if (home_[value] != value) is_placed_[value] = is_placed_[home_[value]] = true;
    }
    for (size_t phase = 0; phase < schedule.phases.size(); ++phase) {
      for (const Chain& chain : schedule.phases[phase]) {
        for (const int node : chain.replicas) {
          last_phase_[node] = phase;
          is_replicated_[node] = true;
        }
        for (const int node : chain.nodes) {
          last_phase_[node] = phase;
          chains_[node] = &chain;
        }
      }
    }
  }

  void visit(const Chain& chain, int position) {
    const Node& node = graph_.nodes[position];
    const auto* rows = std::get_if<Task::RowReduction>(&chain.kind);
    ValueIds taken;
    for (const ValueId output : node.outputs) {
      const Type& type = graph_.values[output];
      if (is_placed_[output] || chain.locals.contains(output) ||
          (rows != nullptr && (type.size() != rows->shape.elements() || rows->shape.width == 1)))
        continue;
      const auto spent = std::ranges::find_if(node.inputs, [&](ValueId input) {
        return graph_.values[input].dtype == type.dtype && graph_.values[input].size() == type.size() &&
               std::ranges::count(taken, input) == 0 && dies_at(input, chain, position);
      });
      if (spent != node.inputs.end()) home_[output] = home_[taken.emplace_back(*spent)];
    }
  }

 private:
  bool dies_at(ValueId value, const Chain& chain, int position) const {
    const auto gives = [&](int node) { return std::ranges::count(graph_.nodes[node].outputs, value) > 0; };
    if (is_placed_[value] || std::ranges::any_of(chain.nodes, gives) ||
        std::ranges::any_of(chain.replicas, gives))
      return false;
    return std::ranges::all_of(readers_[value], [&](int reader) {
      if (last_phase_[reader] < last_phase_[position]) return true;
      if (chains_[reader] != &chain || reader > position || is_replicated_[reader]) return false;
      const auto* rows = std::get_if<Task::RowReduction>(&chain.kind);
      const Node& node = graph_.nodes[reader];
      return rows == nullptr ? reads_in_place(node, value)
                             : std::ranges::none_of(inputs_read_elsewhere(node, rows->shape),
                                                    [&](int input) { return node.inputs[input] == value; });
    });
  }

  const Graph& graph_;
  ValueIds& home_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_placed_;     // for each value: whether something else decides where it lies
  std::vector<size_t> last_phase_;  // for each node
  std::vector<const Chain*> chains_;
  std::vector<bool> is_replicated_;  // other blocks then read its inputs too
};

}  // namespace

void overwrite_spent_inputs(Schedule& schedule, const Bidder& bidder) {
  Overwriter overwriter(schedule);
  for (const Phase& phase : schedule.phases) {
    for (const Chain& chain : phase) {
      if (!std::holds_alternative<Task::Single>(chain.kind) &&
          !std::holds_alternative<Task::RowReduction>(chain.kind))
        continue;
      for (const int node : chain.nodes) {
        const Operation& operation = *schedule.ordered.graph.nodes[node].operation;
        if (operation.nest() != nullptr && !bidder.bids(operation)) overwriter.visit(chain, node);
      }
    }
  }
}

}  // namespace weft::gpu
