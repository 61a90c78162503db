#include "compiler/passes/split_reductions.hpp"

#include <algorithm>

#include "compiler/passes/rewrite.hpp"
#include "ir/merge_rule.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

template <class T>
std::vector<T> with_part(std::vector<T> axes, T part, const Split& split) {
  axes.insert(split.is_last ? axes.end() : axes.begin(), part);
  return axes;
}

// The reduction over each of at most `most` runs of one of its loops.
Node partial_node(const Node& node, ExprId id, const Split& split) {
  const int cut = split.loop;
  const Nest& nest = *node.operation->nest();
  const Reduction& reduction = nest.reduction_at(id);
  const int64_t extent = nest.extents[cut];
  const int64_t length = ceil_div(extent, split.parts);
  const int64_t parts = ceil_div(extent, length);

  Builder builder;
  const Expr part = builder.loop(parts);
  Exprs indices = builder.loops(nest.domain());
  const Exprs domain = with_part(indices, part, split);
  indices.resize(nest.extents.size());
  Exprs loops;
  for (const int loop : reduction.loops)
    loops.push_back(indices[loop] = builder.loop(loop == cut ? length : nest.extents[loop]));
  const Expr position = part * length + indices[cut];
  indices[cut] = apply(Op::min, position, builder.integer(extent - 1));
  Exprs terms = Copier(builder, nest, indices, same_reads(builder, node)).terms(id);
  const DType dtype = nest.code[id].dtype;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Number nothing =
        reduction.rule ? reduction.rule->identities[i] : identity(reduction.combine, dtype);
    terms[i] = select(position < extent, terms[i], builder.constant(nothing, dtype));
  }
  const Type type{dtype, with_part(Shape(nest.domain().begin(), nest.domain().end()), parts, split)};
  return builder.finish(domain, builder.reduce_like(reduction, loops, terms),
                        std::vector(terms.size(), type));
}

}  // namespace

int64_t part_count(int64_t extent, int64_t wanted) {
  for (int64_t parts = std::min(extent, 2 * wanted); parts > std::max<int64_t>(wanted / 2, 1); --parts) {
    if (extent % parts == 0 && (extent / parts % 4 == 0 || extent % 4 != 0)) return parts;
  }
  return std::min(extent, wanted);
}

int longest_loop(const Nest& nest, ExprId id) {
  return std::ranges::max(nest.reduction_at(id).loops, {}, [&](int loop) { return nest.extents[loop]; });
}

void add_split(Graph& graph, Node node, const Bidder& bidder, const ChooseSplit& choose) {
  const Nest* whole = node.operation->nest();
  if (whole != nullptr && !whole->reductions.empty() && !bidder.bids(*node.operation)) {
    const Node joined{coalesce_loops(node.operation), node.inputs, node.outputs};
    const Nest& nest = *joined.operation->nest();
    const ExprId id = outer_reductions(nest).at(0);
    if (const Split split = choose(*joined.operation, id); split.parts > 1) {
      Node partial = partial_node(joined, id, split);
      const Type type = partial.operation->outputs[0];
      for (const Type& each : partial.operation->outputs) partial.outputs.push_back(graph.add_value(each));
      const ValueIds stored = partial.outputs;
      split.is_last ? add_split(graph, std::move(partial), bidder, choose)
                    : graph.nodes.push_back(std::move(partial));
      NestRewriter rewriter(joined);
      Builder& builder = rewriter.builder();
      const Expr part = builder.loop(split.is_last ? type.shape.back() : type.shape[0]);
      const Exprs subscripts = with_part(rewriter.domain(), part, split);
      Exprs terms;
      for (const ValueId value : stored) terms.push_back(builder.read(value, type, subscripts));
      const Expr total = builder.reduce_like(nest.reduction_at(id), {part}, terms)[0];
      node = rewriter.finish({}, [&](ExprId other) { return other == id ? total : Expr{}; });
    }
  }
  graph.nodes.push_back(std::move(node));
}

}  // namespace weft::compiler
