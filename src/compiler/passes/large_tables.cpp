#include "compiler/passes/large_tables.hpp"

#include <algorithm>

#include "compiler/analysis/expression_keys.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/merge_rule.hpp"
#include "ir/tabulate.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

std::vector<int> listed(LoopSet loops) {
  std::vector<int> list;
  for (; loops != 0; loops &= loops - 1) list.push_back(std::countr_zero(loops));
  return list;
}

// What the result still uses once one expression is read from a table.
std::vector<bool> used_without(const Nest& nest, ExprId stored) {
  std::vector<bool> used(nest.code.size());
  used[nest.results[0]] = true;
  for (ExprId id = nest.results[0]; id >= 0; --id) {
    if (used[id]) for_each_argument(nest, id, [&](ExprId argument) { used[argument] = argument != stored; });
  }
  return used;
}

Node table_over(const Node& node, ExprId id, const std::vector<int>& loops) {
  const Nest& nest = *node.operation->nest();
  Builder builder;
  Exprs indices(nest.extents.size()), domain;
  Type type{nest.code[id].dtype, {}};
  for (const int loop : loops)
    domain.push_back(indices[loop] = builder.loop(type.shape.emplace_back(nest.extents[loop])));
  return builder.finish(domain, {Copier(builder, nest, indices, same_reads(builder, node))(id)}, {type});
}

}  // namespace

LargeTables::LargeTables(const Graph& graph, const BlockPolicy& policy) : graph_(graph), policy_(policy) {
  for (const Node& node : graph.nodes) candidates_.push_back(candidates_in(node));
}

std::vector<LargeTables::Candidate> LargeTables::candidates_in(const Node& node) {
  // Anything cheaper would be inlined again.
  constexpr double least_cost = 6;
  const Nest* nest = node.operation->nest();
  if (nest == nullptr || nest->reductions.empty() || nest->results.size() != 1 || has_rule(*node.operation))
    return {};
  const std::vector<LoopSet> free = free_loops(*nest), scope = scopes(*nest);
  const int64_t largest = largest_table(*node.operation);
  std::vector<Candidate> found;
  for (ExprId id = 0; id < std::ssize(free); ++id) {
    const int64_t size = points(*nest, free[id]);
    if (size <= largest || !is_floating(nest->code[id].dtype)) continue;
    Candidate candidate{id, free[id]};
    candidate.repeats = static_cast<double>(points(*nest, scope[id] & ~free[id]));
    const std::vector<bool> used = used_by(*nest, {id});
    const std::vector<bool> is_kept = used_without(*nest, id);
    for (ExprId part = 0; part <= id; ++part) {
      // What depends on fewer loops is computed less often.
      if (!used[part] || (free[part] & free[id]) != free[id]) continue;
      const bool reduces = nest->code[part].op == Op::reduce;
      const LoopSet own = reduces ? loops_of(nest->reduction_at(part)) : 0;
      const double each =
          cost(*nest, part) * static_cast<double>(points(*nest, (free[part] | own) & ~free[id]));
      candidate.cost += each;
      if (!is_kept[part]) candidate.saved += each;
      if (reduces) candidate.longest = std::max(candidate.longest, points(*nest, own));
    }
    if (candidate.cost >= least_cost) found.push_back(candidate);
  }
  if (found.empty()) return {};
  const std::vector<uint64_t> keys = expression_keys(node);
  for (Candidate& candidate : found) candidate.key = keys[candidate.id];
  return found;
}

std::optional<TableReader> LargeTables::same_table(const TableReader& first, int node,
                                                   const Candidate& candidate) const {
  constexpr size_t most_axes = 5;
  TableReader reader{node, candidate.id, listed(candidate.loops)};
  if (reader.loops.size() != first.loops.size() || reader.loops.size() > most_axes) return std::nullopt;
  const Node wanted = table_over(graph_.nodes[first.node], first.id, first.loops);
  const Shape& extents = graph_.nodes[node].operation->nest()->extents;
  const auto extent = [&](int loop) { return extents[loop]; };
  do {
    if (!std::ranges::equal(reader.loops, wanted.operation->outputs[0].shape, {}, extent)) continue;
    const Node own = table_over(graph_.nodes[node], reader.id, reader.loops);
    if (own.inputs == wanted.inputs && same_operation(*own.operation, *wanted.operation)) return reader;
  } while (std::ranges::next_permutation(reader.loops).found);
  return std::nullopt;
}

bool LargeTables::depends_on(int later, int earlier) const {
  const std::vector<int> producer = producers(graph_);
  std::vector<bool> seen(graph_.nodes.size());
  for (std::vector<int> open{later}; !open.empty() && !seen[earlier];) {
    const Node& node = graph_.nodes[open.back()];
    open.pop_back();
    for (const ValueId input : node.inputs) {
      if (producer[input] == no_node || seen[producer[input]]) continue;
      seen[open.emplace_back(producer[input])] = true;
    }
  }
  return seen[earlier];
}

LargeTables::Table LargeTables::table_with(int node, const Candidate& candidate) const {
  // In the units of ir::cost, for a trip of one element to or from the table. With more than two axes, its
  // blocks have short sides, and its readers lose the kernels for pairs.
  const double traffic = std::popcount(candidate.loops) > 2 ? 5 : 2.5;
  // A nested reduction of this length runs about twice as fast in a kernel of its own.
  constexpr int64_t many = 8;
  if (!policy_.has_cheap_launches && (candidate.longest == 0 || candidate.repeats < many)) return {};
  const auto gain_of = [&](const Candidate& read) { return read.repeats * (read.saved - traffic); };
  Table table{{{node, candidate.id, listed(candidate.loops)}},
              gain_of(candidate) - candidate.cost * (candidate.longest >= many ? 0.5 : 1) - 2 * traffic};
  for (int other = node + 1; other < std::ssize(candidates_); ++other) {
    const auto same = std::ranges::find(candidates_[other], candidate.key, &Candidate::key);
    if (same == candidates_[other].end() || gain_of(*same) <= 0) continue;
    const auto is_linked = [&](const TableReader& reader) {
      return depends_on(other, reader.node) || depends_on(reader.node, other);
    };
    const std::optional<TableReader> reader = same_table(table.readers[0], other, *same);
    if (!reader || std::ranges::any_of(table.readers, is_linked)) continue;
    table.readers.push_back(*reader);
    table.gain += gain_of(*same);
  }
  table.gain *= static_cast<double>(points(*graph_.nodes[node].operation->nest(), candidate.loops));
  return table;
}

std::vector<TableReader> LargeTables::take_best() {
  // A long program is taken a few nests at a time, so that planning does not grow with the cube of its
  // length.
  constexpr int most_tried = 8;
  constexpr double cost_of_loop = 1 << 17;
  Table best{.gain = cost_of_loop};
  for (int node = 0, tried = 0; node < std::ssize(candidates_) && tried < most_tried; ++node) {
    bool pays = false;
    for (const Candidate& candidate : candidates_[node]) {
      Table table = table_with(node, candidate);
      pays |= table.gain > cost_of_loop;
      if (table.gain > best.gain) best = std::move(table);
    }
    tried += pays ? 1 : 0;
  }
  for (const TableReader& reader : best.readers) candidates_[reader.node].clear();
  return best.readers;
}

}  // namespace weft::compiler
