#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "backends/cpu/passes/passes.hpp"
#include "compiler/analysis/expression_keys.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

// What is worth sharing in a nest.
struct Survey {
  std::vector<LoopSet> free;
  std::vector<uint64_t> keys;
  std::vector<bool> is_candidate;

  Survey(const Node& node, int64_t most_elements) {
    if (node.operation->nest() == nullptr) return;
    const Nest& nest = *node.operation->nest();
    free = free_loops(nest);
    keys = expression_keys(node);
    std::vector<bool> is_costly, reduces;
    for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
      const auto [op, dtype, arguments, payload] = nest.code[id];
      is_costly.push_back((op >= Op::exp && op <= Op::gelu_slope && op != Op::relu) || op == Op::pow ||
                          op == Op::random || is_check(op));
      reduces.push_back(op == Op::reduce);
      for_each_argument(nest, id, [&](ExprId argument) {
        is_costly[id] = is_costly[id] || is_costly[argument];
        reduces[id] = reduces[id] || reduces[argument];
      });
      is_candidate.push_back(is_costly[id] && !reduces[id] && (is_floating(dtype) || is_check(op)) &&
                             points(nest, free[id]) <= most_elements);
    }
  }
};

class Sharer {
 public:
  explicit Sharer(Graph& graph) : graph_(graph) {}

  void run(int64_t most_elements) {
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    std::vector<Survey> surveys;
    for (const Node& node : nodes) {
      const Survey& survey = surveys.emplace_back(node, most_elements);
      for (const uint64_t key : std::unordered_set(survey.keys.begin(), survey.keys.end()))
        ++nests_with_[key];
    }
    for (size_t i = 0; i < nodes.size(); ++i) {
      const std::vector<TableRead> reads = share_in(nodes[i], surveys[i]);
      graph_.nodes.push_back(reads.empty() ? std::move(nodes[i]) : with_tables(nodes[i], reads));
    }
  }

 private:
  // The largest expressions that another nest has too.
  std::vector<TableRead> share_in(const Node& node, const Survey& survey) {
    if (survey.keys.empty()) return {};
    const Nest& nest = *node.operation->nest();
    std::vector<bool> is_needed(nest.code.size());
    for (const ExprId result : nest.results) is_needed[result] = true;
    std::vector<TableRead> reads;
    for (auto id = static_cast<ExprId>(nest.code.size()); id-- > 0;) {
      if (!is_needed[id]) continue;
      if (survey.is_candidate[id] && nests_with_[survey.keys[id]] > 1) {
        Node table = table_of(node, id, survey.free[id]);
        const Type type = table.operation->outputs[0];
        reads.push_back({id, survey.free[id], stored(std::move(table), survey.keys[id]), type});
      } else {
        for_each_argument(nest, id, [&](ExprId argument) { is_needed[argument] = true; });
      }
    }
    return reads;
  }

  ValueId stored(Node table, uint64_t key) {
    for (const size_t position : tables_[key]) {
      const Node& known = graph_.nodes[position];
      if (known.inputs == table.inputs && same_operation(*known.operation, *table.operation))
        return known.outputs[0];
    }
    tables_[key].push_back(graph_.nodes.size());
    return graph_.add(std::move(table))[0];
  }

  Graph& graph_;
  std::unordered_map<uint64_t, int> nests_with_;
  std::unordered_map<uint64_t, std::vector<size_t>> tables_;
};

}  // namespace

Graph share_expressions(Graph graph, const Target& target) {
  if (graph.nodes.size() > 1) Sharer(graph).run(target.cache(1) / itemsize(float32));
  return graph;
}

}  // namespace weft::cpu
