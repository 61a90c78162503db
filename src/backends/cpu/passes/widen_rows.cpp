#include <algorithm>
#include <utility>

#include "backends/cpu/passes/passes.hpp"
#include "backends/cpu/run/routine.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/contraction.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

class Widening {
 public:
  /// The rows are steps of the reduction's innermost loop.
  Widening(const Node& node, const Target& target)
      : node_(node),
        nest_(*node.operation->nest()),
        column_(nest_.rank - 1),
        row_(nest_.reductions[0].loops.back()) {
    if (!std::ranges::all_of(nest_.reads, [&](const Read& read) { return can_follow(read); })) return;
    const int64_t width = nest_.extents[column_],
                  block = max_width * target.lanes(node.operation->outputs[0].dtype);
    const auto blocks_for_row = [&](int64_t rows) {
      return static_cast<double>(ceil_div(rows * width, block)) / static_cast<double>(rows);
    };
    // The copies and the partial results must stay small beside the whole.
    constexpr int64_t fewest_groups = 16;
    for (int64_t rows = 2; rows * width <= 4 * block && rows * fewest_groups <= nest_.extents[row_]; ++rows) {
      if (nest_.extents[row_] % rows == 0 && blocks_for_row(rows) < blocks_for_row(rows_)) rows_ = rows;
    }
  }

  /// Empty if there is no way.
  std::vector<Node> nodes(Graph& graph) const {
    if (rows_ == 1) return {};
    Builder builder;
    Exprs indices(nest_.extents.size()), domain, reduced;
    const Expr within = builder.loop(rows_);
    for (int loop = 0; loop < std::ssize(indices); ++loop) {
      if (loop == column_) domain.push_back(within);
      const Expr index = builder.loop(nest_.extents[loop] / (loop == row_ ? rows_ : 1));
      (loop < nest_.rank ? domain : reduced).push_back(index);
      indices[loop] = loop == row_ ? index * rows_ + within : index;
    }
    std::vector<Node> nodes;
    const std::vector<LoopSet> free = free_loops(nest_);
    Copier copy(builder, nest_, indices, same_reads(builder, node_), [&](ExprId id) {
      if (nest_.code[id].op != Op::read ||
          (free[id] & (only_loop(row_) | only_loop(column_))) != only_loop(column_))
        return Expr{};
      Node& table = nodes.emplace_back(repeated(id, free[id]));
      const Type& type = table.operation->outputs[0];
      Exprs subscripts;
      for (const int loop : other_loops(free[id])) subscripts.push_back(indices[loop]);
      subscripts.insert(subscripts.end(), {within, indices[column_]});
      return builder.read(table.outputs.emplace_back(graph.add_value(type)), type, subscripts);
    });
    const ExprId total = outer_reductions(nest_).at(0);
    const Expr partial =
        builder.reduce(nest_.reductions[0].combine, reduced, copy(nest_.code[total].args[0]));
    Type type{partial.dtype(), {nest_.domain().begin(), nest_.domain().end()}};
    type.shape.insert(type.shape.end() - 1, rows_);
    nodes.push_back(builder.finish(domain, {partial}, {type}));
    nodes.push_back(totals(total, nodes.back().outputs.emplace_back(graph.add_value(type)), type));
    nodes.back().outputs = node_.outputs;
    return nodes;
  }

 private:
  // It runs on from each row into the next, or is the same in all of them.
  bool can_follow(const Read& read) const {
    const Strided address = strided_address(nest_, read);
    const int64_t row = address.strides[row_];
    return !read.padded && address.indirect.empty() &&
           (row == 0 || row == address.strides[column_] * nest_.extents[column_]);
  }

  std::vector<int> other_loops(LoopSet loops) const {
    std::vector<int> others;
    for (loops &= ~only_loop(column_); loops != 0; loops &= loops - 1)
      others.push_back(std::countr_zero(loops));
    return others;
  }

  Node repeated(ExprId read, LoopSet loops) const {
    Builder builder;
    Exprs indices(nest_.extents.size()), domain;
    Type type{nest_.code[read].dtype, {}};
    const auto add_axis = [&](int64_t extent) {
      return domain.emplace_back(builder.loop(type.shape.emplace_back(extent)));
    };
    for (const int loop : other_loops(loops)) indices[loop] = add_axis(nest_.extents[loop]);
    add_axis(rows_);
    indices[column_] = add_axis(nest_.extents[column_]);
    return builder.finish(domain, {Copier(builder, nest_, indices, same_reads(builder, node_))(read)},
                          {type});
  }

  Node totals(ExprId total, ValueId partial, const Type& type) const {
    NestRewriter rewriter(node_);
    return rewriter.finish({}, [&](ExprId id) {
      if (id != total) return Expr{};
      Builder& builder = rewriter.builder();
      Exprs subscripts = rewriter.domain();
      const Expr within = *subscripts.insert(subscripts.end() - 1, builder.loop(rows_));
      return builder.reduce(nest_.reductions[0].combine, {within}, builder.read(partial, type, subscripts));
    });
  }

  const Node& node_;
  const Nest& nest_;
  int column_, row_;
  int64_t rows_ = 1;
};

}  // namespace

Graph widen_rows(Graph graph, const Target& target) {
  // A smaller nest gains more from staying in its row chain.
  constexpr int64_t least_points = 1 << 15;
  constexpr double least_gain = 1.4;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const Nest* nest = node.operation->nest();
    std::vector<Node> wide;
    if (nest != nullptr && nest->rank > 0 && nest->reductions.size() == 1 &&
        element_count(nest->extents) >= least_points && !match_contraction(*nest)) {
      const Node joined{coalesce_loops(node.operation), node.inputs, node.outputs};
      wide = Widening(joined, target).nodes(graph);
    }
    double cycles = 0;
    for (const Node& part : wide) cycles += estimate_cycles(part.operation, target);
    if (wide.empty() || least_gain * cycles > estimate_cycles(node.operation, target))
      wide = {std::move(node)};
    std::ranges::move(wide, std::back_inserter(graph.nodes));
  }
  return graph;
}

}  // namespace weft::cpu
