#include "compiler/passes/split_reductions.hpp"

#include <algorithm>

#include "compiler/passes/rewrite.hpp"
#include "ir/merge_rule.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

// The reduction over each of at most `most` runs of one of its loops.
Node partial_node(const Node& node, ExprId id, int cut, int64_t most) {
  const Nest& nest = *node.operation->nest();
  const Reduction& reduction = nest.reduction_at(id);
  const int64_t extent = nest.extents[cut];
  const int64_t length = ceil_div(extent, most);
  const int64_t parts = ceil_div(extent, length);

  Builder builder;
  Exprs domain{builder.loop(parts)};
  Exprs indices = builder.loops(nest.domain());
  domain.insert(domain.end(), indices.begin(), indices.end());
  indices.resize(nest.extents.size());
  Exprs loops;
  for (const int loop : reduction.loops)
    loops.push_back(indices[loop] = builder.loop(loop == cut ? length : nest.extents[loop]));
  const Expr position = domain[0] * length + indices[cut];
  indices[cut] = apply(Op::min, position, builder.integer(extent - 1));
  Exprs terms = Copier(builder, nest, indices, same_reads(builder, node)).terms(id);
  const DType dtype = nest.code[id].dtype;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Number nothing =
        reduction.rule ? reduction.rule->identities[i] : identity(reduction.combine, dtype);
    terms[i] = select(position < extent, terms[i], builder.constant(nothing, dtype));
  }
  Type type{dtype, {parts}};
  type.shape.insert(type.shape.end(), nest.domain().begin(), nest.domain().end());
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
      Node partial = partial_node(joined, id, split.loop, split.parts);
      const Type type = partial.operation->outputs[0];
      const ValueIds stored = graph.add(std::move(partial));
      NestRewriter rewriter(joined);
      Builder& builder = rewriter.builder();
      Exprs subscripts = rewriter.domain();
      subscripts.insert(subscripts.begin(), builder.loop(type.shape[0]));
      Exprs terms;
      for (const ValueId value : stored) terms.push_back(builder.read(value, type, subscripts));
      const Expr total = builder.reduce_like(nest.reduction_at(id), {subscripts[0]}, terms)[0];
      node = rewriter.finish({}, [&](ExprId other) { return other == id ? total : Expr{}; });
    }
  }
  graph.nodes.push_back(std::move(node));
}

}  // namespace weft::compiler
