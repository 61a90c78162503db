#include "backends/gpu/schedule/schedule.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "backends/gpu/kernel/expressions.hpp"
#include "backends/gpu/passes/passes.hpp"
#include "backends/gpu/schedule/find_row_reductions.hpp"
#include "backends/gpu/schedule/overwrite.hpp"
#include "compiler/passes/rewrite.hpp"
#include "core/check.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

// Larger tasks gain nothing from sharing a launch, and would share its registers.
constexpr double sibling_work = 1 << 28;
// So little that every block may as well do it again.
constexpr double slight_work = 8192;
constexpr int64_t scratch_bytes = 20 << 10;
constexpr size_t most_stages = 64;
constexpr size_t most_operands = 200;
// Rows with more bytes than this keep the memory busy only if there are several for each multiprocessor.
constexpr int64_t large_row_bytes = 128 << 10;
// From here on, passes over memory cost a row reduction's members more than a launch does.
constexpr int64_t large_row_reduction = 1 << 20;
constexpr int64_t tiny_row_reduction = 1 << 15;
// A longer row may want larger blocks than other tasks have, or be read again for each reduction.
constexpr int64_t short_row = 1024;
// Copying this many elements beside other work costs nothing, while a delay may cost a launch.
constexpr int64_t small_update = 4096;
// Of shared memory, for the values that stay inside a row chain.
constexpr int64_t local_row_bytes = 16 << 10;
// In an array that starts within a cache line, each access of a warp touches one line more.
constexpr int64_t cache_line_bytes = 128;

bool is_idle(const Node& node) {
  return std::ranges::all_of(node.operation->outputs, [](const Type& type) { return type.size() == 0; });
}

class Scheduler {
 public:
  Scheduler(const OrderedGraph& ordered, const Target& target, const Bidder& bidder, RowReductions members)
      : ordered_(ordered),
        graph_(ordered.graph),
        target_(target),
        bidder_(bidder),
        producer_(producers(graph_)),
        readers_(consumers(graph_)),
        is_output_(output_flags(graph_)),
        members_(std::move(members)) {
    for (int i = 0; i < std::ssize(graph_.nodes); ++i) {
      facts_.push_back(study(i));
      place(i);
    }
    delay_row_reductions();
    join_column_sums();
  }

  std::vector<Phase> phases() {
    std::map<std::pair<int, int>, std::vector<int>> chains;
    for (int i = 0; i < std::ssize(facts_); ++i) {
      if (is_needed(i)) chains[{facts_[i].phase, leader(i)}].push_back(i);
    }
    std::vector<Phase> found;
    std::vector<Phase> later;  // the rest of this phase's chains that were cut
    Phase open;
    size_t operands = 0;
    int phase = 0;
    const auto close = [&] {
      if (!open.empty()) found.push_back(std::exchange(open, {}));
      for (Phase& rest : std::exchange(later, {})) found.push_back(std::move(rest));
      operands = 0;
    };
    for (const auto& [key, nodes] : chains) {
      const std::vector<Chain> pieces = cut(nodes);
      if (std::exchange(phase, key.first) != key.first || operands + operand_count(pieces[0]) > most_operands)
        close();
      const auto* rows = std::get_if<Task::RowReduction>(&pieces[0].kind);
      const bool is_long = rows != nullptr && rows->shape.width > short_row;
      const bool shares = graph_.nodes[nodes[0]].operation->call_to<calls::UpdateRows>() != nullptr ||
                          (facts_[nodes[0]].is_generated && total_work(nodes) <= sibling_work && !is_long);
      if (shares) {
        operands += operand_count(pieces[0]);
        open.push_back(pieces[0]);
      }
      for (size_t i = shares ? 1 : 0; i < pieces.size(); ++i) later.push_back({pieces[i]});
    }
    close();
    return found;
  }

  // Puts one kernel in place of the launches, where that pays and fits. Gives the reason either way.
  std::string make_persistent(std::vector<Phase>& launches) const {
    const auto separate = [](std::string_view because) { return fmt::format("not persistent: {}", because); };
    Chain all{Task::Persistent{}};
    int64_t bytes = 0;
    for (int i = 0; i < std::ssize(facts_); ++i) {
      if (is_idle(graph_.nodes[i])) continue;
      if (!facts_[i].is_generated) return separate("it has a loop, a sort or a library's kernel");
      all.nodes.push_back(i);
      for (const Type& type : graph_.nodes[i].operation->outputs) bytes += round_up(type.bytes(), 16);
    }
    if (all.nodes.empty() || (launches.size() == 1 && ordered_.updates == 0))
      return separate("that would save no launch");
    if (total_work(all.nodes) > target_.costs.launch_work * static_cast<double>(launches.size())) {
      return separate("one block would take longer than these launches");
    }
    // The rest of the shared memory is for inputs and partial sums.
    if (bytes > target_.shared_bytes / 2 - std::min(scratch_bytes, target_.shared_bytes / 16))
      return separate("its values do not fit in shared memory");
    if (all.nodes.size() > 2 * most_stages || graph_.inputs.size() + graph_.outputs.size() > most_operands) {
      return separate("it is too long for one kernel");
    }
    const size_t saved = std::exchange(launches, {Phase{all}}).size();
    return fmt::format("persistent: one block gets through it sooner than {} launches", saved);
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
    std::optional<RowShape> shape;
  };

  Facts study(int i) const {
    const Node& node = graph_.nodes[i];
    const Operation& operation = *node.operation;
    Facts facts{.work = work(operation), .leader = i};
    const Nest* nest = operation.nest();
    facts.is_generated = nest != nullptr && !bidder_.bids(operation);
    if (!facts.is_generated) return facts;
    const bool writes_variable =
        std::ranges::any_of(node.outputs, [&](ValueId value) { return ordered_.overwrites_input(value); });
    if (members_[i] && members_[i]->wanted_parts == 0 && !writes_variable) {
      facts.shape = members_[i]->shape;
      return facts;
    }
    facts.is_tiny =
        operation.outputs[0].size() <= 4 && facts.work <= target_.costs.launch_work / 2 && !writes_variable;
    if (nest->rank == 0 || facts.is_tiny ||
        (bound_of(*nest) != no_expr && facts.work > target_.costs.launch_work))
      return facts;

    const std::vector<LoopSet> free = free_loops(*nest);
    int64_t shared_bytes = 0;
    int64_t row_bytes = operation.outputs[0].bytes() / std::max<int64_t>(nest->extents[0], 1);
    for (size_t id = 0; id < free.size(); ++id) {
      if (nest->code[id].op != Op::read) continue;
      const Type& input = operation.inputs[nest->read_at(id).input];
      const int64_t bytes = points(*nest, free[id] & ~only_loop(0)) * itemsize(input.dtype);
      if ((free[id] & only_loop(0)) == 0) {
        shared_bytes += bytes;
      } else {
        row_bytes =
            std::max(row_bytes, std::min(bytes, input.bytes() / std::max<int64_t>(nest->extents[0], 1)));
      }
    }
    if (row_bytes > large_row_bytes && nest->extents[0] < int64_t{4} * target_.processors) return facts;
    const auto busy = static_cast<double>(std::min<int64_t>(nest->extents[0], target_.processors));
    const double lost = facts.work / busy - facts.work / target_.processors;
    // Every block of a row chain reads all of a layer's weights.
    if (static_cast<double>(shared_bytes) <= target_.costs.launch_bytes &&
        lost <= target_.costs.launch_work / 2)
      facts.rows = nest->extents[0];
    return facts;
  }

  bool follows_by_row(int node, ValueId value) const {
    const Node& reader = graph_.nodes[node];
    if (facts_[node].shape) {
      return facts_[node].shape == facts_[producer_[value]].shape &&
             std::ranges::count(members_[node]->in_place, value) > 0;
    }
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
                                ? source.replica_work <= target_.costs.launch_work / 2
                                : source.replica_work <= slight_work && facts.work <= sibling_work / 4;
      const bool replicates = source.is_tiny && facts.is_generated && !facts.shape && is_cheap;
      facts.phase = std::max(facts.phase, source.phase + (replicates || follows_by_row(node, input) ? 0 : 1));
    }
    facts.replica_work = facts.work;
    for (const int source : same_phase_sources(node)) {
      facts.replica_work += facts_[source].replica_work;
      if (!facts_[source].is_tiny) join(source, node);
    }
  }

  void join(int a, int b) {
    const auto [first, second] = std::minmax({leader(a), leader(b)});
    facts_[second].leader = first;
  }

  // Where the rest of a row reduction has to wait for something else, so does its start.
  void delay_row_reductions() {
    std::map<std::pair<int, int>, std::vector<int>, std::greater<>> chains;
    std::vector<int> deadline(facts_.size(), INT_MAX);
    for (int i = 0; i < std::ssize(facts_); ++i) {
      if (facts_[i].shape) chains[{facts_[i].phase, leader(i)}].push_back(i);
      for (const int earlier : ordered_.after[i])
        deadline[earlier] = std::min(deadline[earlier], facts_[i].phase - 1);
    }
    for (const auto& [key, nodes] : chains) {
      int latest = INT_MAX;
      std::vector<int> followers;
      for (const int node : nodes) {
        latest = std::min(latest, deadline[node]);
        for (const ValueId value : graph_.nodes[node].outputs) {
          for (const int reader : readers_[value]) {
            if (facts_[reader].phase == key.first) continue;
            const bool follows = follows_by_row(reader, value);
            latest = std::min(latest, facts_[reader].phase - (follows ? 0 : 1));
            if (follows) followers.push_back(reader);
          }
        }
      }
      std::erase_if(followers, [&](int reader) { return facts_[reader].phase != latest; });
      if (followers.empty()) continue;
      for (const int node : nodes) facts_[node].phase = latest;
      for (const int reader : followers) join(nodes[0], reader);
    }
  }

  // A column sum need not read a row reduction's results to share its loads.
  void join_column_sums() {
    for (int i = 0; i < std::ssize(facts_); ++i) {
      if (!facts_[i].shape || !members_[i]->is_column_sum) continue;
      for (const ValueId input : members_[i]->in_place) {
        for (const int reader : readers_[input]) {
          if (facts_[reader].phase == facts_[i].phase && facts_[reader].shape == facts_[i].shape)
            join(reader, i);
        }
      }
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
          ends_row_reduction(pieces.back(), node) || operand_count(pieces.back()) > most_operands) {
        pieces.emplace_back();
      }
      pieces.back().nodes.push_back(node);
    }
    for (Chain& chain : pieces) {
      std::set<int> replicas;
      for (const int node : chain.nodes) add_replicas(node, replicas);
      chain.replicas.assign(replicas.begin(), replicas.end());
      if (chain.nodes.size() == 1) continue;
      const Facts& first = facts_[chain.nodes[0]];
      chain.kind = first.shape ? Task::Kind(Task::RowReduction{*first.shape}) : Task::RowChain{first.rows};
    }
    return pieces;
  }

  // Each pass over a row that does not fit in registers computes the earlier stages again.
  bool ends_row_reduction(const Chain& chain, int next) const {
    const auto reduces = [&](int node) {
      return !graph_.nodes[node].operation->nest()->reductions.empty() && !members_[node]->is_column_sum;
    };
    if (!facts_[next].shape || !reduces(next)) return false;
    const int enough = facts_[next].shape->width <= short_row ? 16 : 3;
    return std::ranges::count_if(chain.nodes, reduces) >= (reduces(chain.nodes.back()) ? 2 * enough : enough);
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
  const Bidder& bidder_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
  RowReductions members_;
  std::vector<Facts> facts_;
};

void choose_locals(Chain& chain, const Graph& graph, const std::vector<std::vector<int>>& readers) {
  if (std::holds_alternative<Task::Single>(chain.kind)) return;
  const auto* rows = std::get_if<Task::RowChain>(&chain.kind);
  int64_t room = local_row_bytes;
  for (const ValueId value : internal_values(graph, readers, chain.nodes)) {
    const int64_t bytes = rows != nullptr ? graph.values[value].bytes() / rows->rows : 0;
    if (bytes > room) continue;
    room -= bytes;
    chain.locals.insert(value);
  }
}

Schedule schedule_as_it_is(const Graph& graph, const Updates& updates, const Target& target,
                           const Bidder& bidder, bool may_persist) {
  Schedule found{.ordered = order_updates(graph, updates, bidder, small_update),
                 .alignment = cache_line_bytes};
  RowReductions members = find_row_reductions(found.ordered.graph, target, bidder);
  Scheduler scheduler(found.ordered, target, bidder, members);
  found.phases = scheduler.phases();
  // A small row reduction is better left in a row chain if it would cut that in two. A tiny one must even
  // save a launch, since in a row chain more threads share what else it computes.
  for (const int64_t least : {tiny_row_reduction, large_row_reduction}) {
    bool has_less = false;
    for (std::optional<RowReductionMember>& member : members) {
      if (!member || member->shape.elements() >= least) continue;
      member.reset();
      has_less = true;
    }
    if (!has_less || found.phases.size() <= 1) continue;
    std::vector<Phase> others = Scheduler(found.ordered, target, bidder, members).phases();
    if (others.size() < found.phases.size() + (least == tiny_row_reduction ? 1 : 0))
      found.phases = std::move(others);
  }
  if (may_persist) found.reason = scheduler.make_persistent(found.phases);
  return found;
}

}  // namespace

Schedule schedule(const Graph& graph, const Updates& updates, const Target& target, const Bidder& bidder,
                  bool may_persist) {
  Schedule best = schedule_as_it_is(graph, updates, target, bidder, may_persist);
  // Other rows read the inputs with strides, or fill fewer blocks, so they must save several launches.
  constexpr size_t least_saved = 3;
  const auto consider = [&](const Graph& changed) {
    Schedule other = schedule_as_it_is(changed, updates, target, bidder, may_persist);
    if (other.phases.size() + least_saved <= best.phases.size()) best = std::move(other);
  };
  if (best.phases.size() > least_saved) {
    if (const std::optional<Graph> followed = follow_rows(graph, bidder)) consider(*followed);
    for (const int64_t rows : other_row_counts(graph)) consider(lead_with_rows(graph, rows, bidder));
  }
  const std::vector<std::vector<int>> readers = consumers(best.ordered.graph);
  for (Phase& phase : best.phases) {
    for (Chain& chain : phase) choose_locals(chain, best.ordered.graph, readers);
  }
  overwrite_spent_inputs(best, bidder);
  return best;
}

}  // namespace weft::gpu
