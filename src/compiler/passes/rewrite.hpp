// Ways to build a nest again, which the passes share.
#pragma once

#include <optional>
#include <vector>

#include "compiler/analysis/dataflow.hpp"
#include "compiler/bidder.hpp"
#include "ir/analysis.hpp"
#include "ir/builder.hpp"

namespace weft::compiler {

/// Builds a nest again with other reads or expressions.
class NestRewriter {
 public:
  explicit NestRewriter(const ir::Node& node)
      : node_(node), domain_(builder_.loops(node.operation->nest()->domain())) {}

  ir::Builder& builder() { return builder_; }
  const ir::Exprs& domain() const { return domain_; }

  /// The new node, which has the old one's output values.
  ir::Node finish(ir::Copier::ReadRule read = {}, ir::Copier::Override override = {});

 private:
  const ir::Node& node_;
  ir::Builder builder_;
  ir::Exprs domain_;
};

/// The nest that stores one expression over the loops that it depends on. They keep their order, except that
/// `innermost` comes last.
ir::Node table_of(const ir::Node& node, ir::ExprId id, ir::LoopSet loops, std::optional<int> innermost = {});

/// An expression, and the value in which its `table_of` is stored.
struct TableRead {
  ir::ExprId id;
  ir::LoopSet loops;
  ir::ValueId value;
  Type type;
  std::optional<int> innermost;
};
/// The node with each of those expressions read from its table.
ir::Node with_tables(ir::Node node, const std::vector<TableRead>& reads);

/// A nest, perhaps with loops joined, and its domain's indices at some element of its outputs.
struct Located {
  ir::Node node;
  ir::Exprs indices;
};

/// Where `node` computes the element that `subscripts` name in `view`, if affine indices can say that, or
/// if it lies in a wide row that data names.
std::optional<Located> locate(ir::Builder& builder, const ir::Node& node, const Shape& view,
                              const ir::Exprs& subscripts);

/// The loop becomes two, of which the inner has `steps` steps. Those divide its extent.
ir::Node with_loop_cut(const ir::Node& node, int loop, int64_t steps);

/// The node with loops cut in two wherever its reads of `value` run on from one axis of `shape` into the
/// next, so that `locate` can find them there.
ir::Node with_loops_cut(ir::Node node, ir::ValueId value, const Shape& shape);

/// Whether it only gives the elements of one input another arrangement or a wider type, or is a constant or
/// an index.
bool is_view(const ir::Operation& operation);

/// Whether the back end has a library's kernel for the nest, or for the product in it.
bool is_for_library(const ir::Node& node, const Bidder& bidder);

/// For each expression, the loops of the reductions that it is evaluated in, and those of the domain.
std::vector<ir::LoopSet> scopes(const ir::Nest& nest);

/// Whether the node reads `value` only outside reductions, at the element that it stores.
bool reads_in_place(const ir::Node& node, ir::ValueId value);

}  // namespace weft::compiler
