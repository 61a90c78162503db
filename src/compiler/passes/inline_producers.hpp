// Evaluates an elementwise value where it is read. Each pass here is a policy for `inline_where`.
#pragma once

#include <functional>

#include "compiler/bidder.hpp"

namespace weft::compiler {

/// One read of a value that an elementwise nest computes.
struct Use {
  const ir::Graph& graph;
  const std::vector<int>& sources;  // as `producers` gives them
  int consumer;
  const ir::Nest& nest;
  ir::ExprId read;
  ir::ValueId value;
  const ir::Operation& producer;
  bool is_factor;  // of a matrix product
};
using InlinePolicy = std::function<bool(const Use&)>;

void inline_where(ir::Graph& graph, const InlinePolicy& policy);

/// The reader with its loops cut wherever they run on from one loop of the producer into the next.
ir::Node cut_for_inlining(ir::Node reader, const ir::Node& producer);
/// The same for each nest, and those of its elementwise inputs that are chosen.
void cut_for_inlining(ir::Graph& graph, const std::function<bool(const ir::Node&, ir::ValueId)>& is_chosen);

/// Whether it is a nest with one result and no reduction.
bool is_elementwise(const ir::Node& node);
double work_per_element(const ir::Operation& operation);

/// Reads through transposes, slices, broadcasts and constants instead of storing them, and through whatever
/// else a device `also` wants.
[[nodiscard]] ir::Graph absorb_views(ir::Graph graph, const Bidder& bidder, const InlinePolicy& also);

/// Evaluates an elementwise value where it is read, if it is read in one place.
///
///   before:  t[i,j] = exp(x[i,j]);  y[i] = sum(j: t[i,j])
///   after:   y[i] = sum(j: exp(x[i,j]))
///
/// Needs:     dead code removed.
/// Skips:     the factors of a matrix product, what a library reads, and costly values that are read many
/// times over.
[[nodiscard]] ir::Graph inline_producers(ir::Graph graph, const Bidder& bidder);

}  // namespace weft::compiler
