#include "compiler/schedule.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "compiler/rewrite.hpp"
#include "compiler/schedule_threads.hpp"
#include "core/check.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

// In the units of ir::work: what one block gets through in the time of a phase.
constexpr double phase_work = 400'000;
// What one block can fetch in that time. Every block of a row task reads all of a layer's weights.
constexpr int64_t phase_bytes = 136 << 10;
// Larger tasks gain nothing from sharing a launch, and would share its registers.
constexpr double sibling_work = 1 << 28;
// So little that every block may as well do it again.
constexpr double slight_work = 8192;
constexpr int64_t scratch_bytes = 20 << 10;
constexpr size_t most_stages = 64;
constexpr size_t most_operands = 200;

bool is_idle(const Node& node) {
  return std::ranges::all_of(node.operation->outputs, [](const Type& type) { return type.size() == 0; });
}

class Scheduler {
 public:
  Scheduler(const OrderedGraph& ordered, const Target& target)
      : ordered_(ordered),
        graph_(ordered.graph),
        target_(target),
        producer_(producers(graph_)),
        readers_(consumers(graph_)),
        is_output_(output_flags(graph_)) {
    for (int i = 0; i < std::ssize(graph_.nodes); ++i) {
      facts_.push_back(study(i));
      place(i);
    }
  }

  std::vector<Group> groups() {
    std::map<std::pair<int, int>, std::vector<int>> chains;
    for (int i = 0; i < std::ssize(facts_); ++i) {
      if (is_needed(i)) chains[{facts_[i].phase, leader(i)}].push_back(i);
    }
    std::vector<Group> found;
    std::vector<Group> later;  // the rest of this phase's chains that were cut
    Group open;
    size_t operands = 0;
    int phase = 0;
    const auto close = [&] {
      if (!open.chains.empty()) found.push_back(std::exchange(open, {}));
      for (Group& group : std::exchange(later, {})) found.push_back(std::move(group));
      operands = 0;
    };
    for (const auto& [key, nodes] : chains) {
      const std::vector<Chain> pieces = cut(nodes);
      if (std::exchange(phase, key.first) != key.first || operands + operand_count(pieces[0]) > most_operands)
        close();
      const bool shares = facts_[nodes[0]].is_generated && total_work(nodes) <= sibling_work;
      if (shares) {
        operands += operand_count(pieces[0]);
        open.chains.push_back(pieces[0]);
      }
      for (size_t i = shares ? 1 : 0; i < pieces.size(); ++i) later.push_back({{pieces[i]}});
    }
    close();
    return found;
  }

  // One kernel in place of the launches, where that pays and fits.
  Schedule resident_or(std::vector<Group> launches) const {
    const auto separate = [&](std::string_view because) {
      return Schedule{std::move(launches), fmt::format("not resident: {}", because)};
    };
    Chain all;
    int64_t bytes = 0;
    for (int i = 0; i < std::ssize(facts_); ++i) {
      if (is_idle(graph_.nodes[i])) continue;
      if (!facts_[i].is_generated) return separate("it has a loop, a scatter or a library's kernel");
      all.nodes.push_back(i);
      for (const Type& type : graph_.nodes[i].operation->outputs) bytes += round_up(type.bytes(), 16);
    }
    if (all.nodes.empty() || (launches.size() == 1 && ordered_.updates == 0))
      return separate("that would save no launch");
    if (total_work(all.nodes) > phase_work * static_cast<double>(launches.size())) {
      return separate("one block would take longer than these launches");
    }
    // The rest of the shared memory is for inputs and partial sums.
    if (bytes > target_.shared_bytes / 2 - std::min(scratch_bytes, target_.shared_bytes / 16))
      return separate("its values do not fit in shared memory");
    if (all.nodes.size() > 2 * most_stages || graph_.inputs.size() + graph_.outputs.size() > most_operands) {
      return separate("it is too long for one kernel");
    }
    return {{{{all}, true}},
            fmt::format("resident: one block gets through it sooner than {} launches", launches.size())};
  }

 private:
  struct Facts {
    double work = 0;
    bool is_generated = false;  // a nest that we generate a kernel for
    bool is_tiny = false;
    double replica_work = 0;  // of a tiny node, with that of the replicas it needs
    int64_t rows = 0;         // 0 if it is not worth running a row at a time
    int phase = 0;
    int leader = 0;  // towards the first node of its chain
  };

  Facts study(int i) const {
    const Node& node = graph_.nodes[i];
    const Operation& operation = *node.operation;
    Facts facts{.work = work(operation), .leader = i};
    const Nest* nest = operation.nest();
    facts.is_generated = nest != nullptr && !target_.bids(operation);
    if (!facts.is_generated) return facts;
    const bool writes_variable =
        std::ranges::any_of(node.outputs, [&](ValueId value) { return ordered_.home[value] != value; });
    facts.is_tiny = operation.outputs[0].size() <= 4 && facts.work <= phase_work / 2 && !writes_variable;
    if (nest->rank == 0 || facts.is_tiny) return facts;

    const std::vector<LoopSet> free = free_loops(*nest);
    int64_t shared_bytes = 0;
    for (size_t id = 0; id < free.size(); ++id) {
      if (nest->code[id].op != Op::read || (free[id] & only_loop(0)) != 0) continue;
      shared_bytes += points(*nest, free[id]) * itemsize(operation.inputs[nest->read_at(id).input].dtype);
    }
    const auto busy = static_cast<double>(std::min<int64_t>(nest->extents[0], target_.blocks));
    const double lost = facts.work / busy - facts.work / target_.blocks;
    if (shared_bytes <= phase_bytes && lost <= phase_work / 2) facts.rows = nest->extents[0];
    return facts;
  }

  bool follows_by_row(int node, ValueId value) const {
    const Node& reader = graph_.nodes[node];
    if (facts_[node].rows == 0 || facts_[node].rows != facts_[producer_[value]].rows) return false;
    const Nest& nest = *reader.operation->nest();
    return std::ranges::all_of(nest.reads, [&](const Read& read) {
      return reader.inputs[read.input] != value || stays_in_row(nest, read);
    });
  }

  void place(int node) {
    Facts& facts = facts_[node];
    for (const int earlier : ordered_.after[node])
      facts.phase = std::max(facts.phase, facts_[earlier].phase + 1);
    for (const ValueId input : graph_.nodes[node].inputs) {
      if (producer_[input] == no_node) continue;
      const Facts& source = facts_[producer_[input]];
      const bool is_cheap = facts.work <= slight_work
                                ? source.replica_work <= phase_work / 2
                                : source.replica_work <= slight_work && facts.work <= sibling_work / 4;
      const bool replicates = source.is_tiny && facts.is_generated && is_cheap;
      facts.phase = std::max(facts.phase, source.phase + (replicates || follows_by_row(node, input) ? 0 : 1));
    }
    facts.replica_work = facts.work;
    for (const int source : same_phase_sources(node)) {
      facts.replica_work += facts_[source].replica_work;
      if (facts_[source].is_tiny) continue;
      const auto [first, second] = std::minmax({leader(source), leader(node)});
      facts_[second].leader = first;
    }
  }

  std::vector<int> same_phase_sources(int node) const {
    std::vector<int> found;
    for (const ValueId input : graph_.nodes[node].inputs) {
      const int source = producer_[input];
      if (source != no_node && facts_[source].phase == facts_[node].phase) found.push_back(source);
    }
    return found;
  }

  int leader(int node) {
    while (facts_[node].leader != node) node = facts_[node].leader = facts_[facts_[node].leader].leader;
    return node;
  }

  // A tiny node that only its own phase reads lives on in its replicas.
  bool is_needed(int node) const {
    if (is_idle(graph_.nodes[node])) return false;
    const auto is_later = [&](int reader) { return facts_[reader].phase > facts_[node].phase; };
    return !facts_[node].is_tiny || std::ranges::any_of(graph_.nodes[node].outputs, [&](ValueId value) {
      return is_output_[value] || std::ranges::any_of(readers_[value], is_later);
    });
  }

  void add_replicas(int node, std::set<int>& replicas) const {
    for (const int source : same_phase_sources(node)) {
      if (facts_[source].is_tiny && replicas.insert(source).second) add_replicas(source, replicas);
    }
  }

  // The time to compile a kernel grows faster than its length.
  std::vector<Chain> cut(const std::vector<int>& nodes) const {
    std::vector<Chain> pieces;
    for (const int node : nodes) {
      if (pieces.empty() || pieces.back().nodes.size() == most_stages ||
          operand_count(pieces.back()) > most_operands) {
        pieces.emplace_back();
      }
      pieces.back().nodes.push_back(node);
    }
    for (Chain& chain : pieces) {
      std::set<int> replicas;
      for (const int node : chain.nodes) add_replicas(node, replicas);
      chain.replicas.assign(replicas.begin(), replicas.end());
      chain.rows = chain.nodes.size() > 1 ? facts_[chain.nodes[0]].rows : 0;
    }
    return pieces;
  }

  size_t operand_count(const Chain& chain) const {
    std::set<ValueId> homes;
    for (const auto* nodes : {&chain.nodes, &chain.replicas}) {
      for (const int node : *nodes) {
        for (const ValueId input : graph_.nodes[node].inputs) homes.insert(ordered_.home[input]);
        for (const ValueId output : graph_.nodes[node].outputs) homes.insert(ordered_.home[output]);
      }
    }
    return homes.size();
  }

  double total_work(const std::vector<int>& nodes) const {
    return std::accumulate(nodes.begin(), nodes.end(), 0.0,
                           [&](double sum, int node) { return sum + facts_[node].work; });
  }

  const OrderedGraph& ordered_;
  const Graph& graph_;
  const Target& target_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
  std::vector<Facts> facts_;
};

}  // namespace

Schedule schedule(const OrderedGraph& ordered, const Target& target, bool may_be_resident) {
  if (target.blocks == 0) return {schedule_threads(ordered, target)};
  Scheduler scheduler(ordered, target);
  return may_be_resident ? scheduler.resident_or(scheduler.groups()) : Schedule{scheduler.groups()};
}

}  // namespace weft::compiler
