#include <algorithm>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/tabulate.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

constexpr int64_t least_repeats = 8;

struct Blocking {
  ExprId stored;
  int loop;  // of the domain
  int64_t rows;
};

// What is computed from the reduction at the same points is no less worth storing.
ExprId last_at_same_points(const Nest& nest, const std::vector<LoopSet>& free, ExprId reduction) {
  std::vector<bool> follows(nest.code.size());
  follows[reduction] = true;
  ExprId last = reduction;
  for (ExprId id = reduction + 1; id < std::ssize(nest.code); ++id) {
    if (free[id] != free[reduction]) continue;
    for_each_argument(nest, id, [&](ExprId argument) { follows[id] = follows[id] || follows[argument]; });
    if (follows[id]) last = id;
  }
  return last;
}

std::optional<Blocking> choose(const Operation& operation, int64_t table_elements) {
  const Nest* nest = operation.nest();
  if (nest == nullptr || nest->reductions.size() < 2 || nest->results.size() != 1) return std::nullopt;
  const int64_t most_elements = std::max(largest_table(operation), table_elements);
  const std::vector<LoopSet> free = free_loops(*nest);
  const LoopSet domain = domain_loops(*nest);
  for (ExprId id = 0; id < std::ssize(free); ++id) {
    if (nest->code[id].op != Op::reduce || points(*nest, domain & ~free[id]) < least_repeats) continue;
    for (LoopSet loops = free[id] & domain; loops != 0; loops &= loops - 1) {
      const int loop = std::countr_zero(loops);
      const int64_t rows = most_elements / points(*nest, free[id] & ~only_loop(loop));
      if (rows == 0) continue;
      const int64_t extent = nest->extents[loop];
      return Blocking{last_at_same_points(*nest, free, id), loop, ceil_div(extent, ceil_div(extent, rows))};
    }
  }
  return std::nullopt;
}

template <class T>
std::vector<T> with_first(std::vector<T> items, int position, T replacement) {
  items.erase(items.begin() + position);
  items.insert(items.begin(), replacement);
  return items;
}

// From the block's first row and the nest's inputs to the results of its rows.
Graph block_graph(const OperationPtr& operation, const Blocking& blocking) {
  const Nest& nest = *operation->nest();
  Graph graph;
  const ValueId first_row = graph.add_input({int64, {}});
  Node node{operation};
  for (const Type& type : operation->inputs) node.inputs.push_back(graph.add_input(type));

  const auto add_nest = [&](const std::vector<int>& loops, DType dtype, const auto& value) {
    Builder builder;
    Exprs indices(nest.extents.size());
    Exprs domain;
    Type type{dtype, {}};
    for (const int loop : loops) {
      type.shape.push_back(loop == blocking.loop ? blocking.rows : nest.extents[loop]);
      domain.push_back(indices[loop] = builder.loop(type.shape.back()));
    }
    indices[blocking.loop] = indices[blocking.loop] + builder.read(first_row, {int64, {}}, {});
    return graph.add(builder.finish(domain, {value(builder, indices, domain[0])}, {type}))[0];
  };
  const auto row_loop_first = [&](LoopSet loops) {
    std::vector<int> order{blocking.loop};
    for (loops &= ~only_loop(blocking.loop); loops != 0; loops &= loops - 1)
      order.push_back(std::countr_zero(loops));
    return order;
  };

  const std::vector<int> table_loops = row_loop_first(free_loops(nest)[blocking.stored]);
  const ValueId table = add_nest(
      table_loops, nest.code[blocking.stored].dtype, [&](Builder& builder, const Exprs& indices, Expr) {
        return Copier(builder, nest, indices, same_reads(builder, node))(blocking.stored);
      });
  const auto result = [&](Builder& builder, const Exprs& indices, Expr row) {
    Copier copy(builder, nest, indices, same_reads(builder, node), [&](ExprId id) {
      if (id != blocking.stored) return Expr{};
      Exprs subscripts;
      for (const int loop : table_loops)
        subscripts.push_back(loop == blocking.loop ? row : copy(index_of(nest, loop)));
      return builder.read(table, graph.values[table], subscripts);
    });
    return copy(nest.results[0]);
  };
  graph.outputs = {add_nest(row_loop_first(domain_loops(nest)), operation->outputs[0].dtype, result)};
  return graph;
}

// The last block ends with the last row, so it may overlap the one before.
void add_blocked(Graph& graph, const Node& node, const Blocking& blocking) {
  const Nest& nest = *node.operation->nest();
  const int64_t extent = nest.extents[blocking.loop];
  const int64_t blocks = ceil_div(extent, blocking.rows);
  Builder builder;
  const Expr block = builder.loop(blocks);
  const Expr first_row = apply(Op::min, block * blocking.rows, builder.integer(extent - blocking.rows));
  Node loop{.inputs = graph.add(builder.finish({block}, {first_row}, {{int64, {blocks}}}))};
  loop.inputs.insert(loop.inputs.end(), node.inputs.begin(), node.inputs.end());
  std::vector<Type> inputs = node.operation->inputs;
  inputs.insert(inputs.begin(), {int64, {blocks}});

  const auto body = std::make_shared<const Graph>(block_graph(node.operation, blocking));
  Type stacked = body->values[body->outputs[0]];
  Shape rows = stacked.shape;
  rows[0] *= blocks;
  stacked.shape.insert(stacked.shape.begin(), blocks);
  loop.operation =
      make_operation(Loop{.body = body, .length = blocks, .sliced_inputs = 1}, inputs, {stacked});
  const ValueId results = graph.add(std::move(loop))[0];

  const Exprs domain = builder.loops(nest.domain());
  const Expr row = domain[blocking.loop];
  const Expr place = select(row < (blocks - 1) * blocking.rows, row, row + (rows[0] - extent));
  const Expr value = builder.read(results, stacked, with_first(domain, blocking.loop, place), {rows});
  graph.nodes.push_back(builder.finish(domain, {value}, node.operation->outputs));
  graph.nodes.back().outputs = node.outputs;
}

}  // namespace

Graph block_reductions(Graph graph, int64_t table_elements) {
  std::vector<Node> nodes;
  nodes.swap(graph.nodes);
  for (Node& node : nodes) {
    if (const std::optional<Blocking> blocking = choose(*node.operation, table_elements)) {
      add_blocked(graph, node, *blocking);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  return graph;
}

}  // namespace weft::compiler
