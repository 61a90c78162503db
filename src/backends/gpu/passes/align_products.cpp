#include <algorithm>
#include <utility>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/contraction.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

enum Side { m_side, n_side, k_side };
using Extents = std::array<int64_t, 3>;

// A factor that fills its value, row after row.
struct DenseFactor {
  int input = 0;
  Side rows = m_side, columns = k_side;

  Shape shape(const Extents& extents) const { return {extents[rows], extents[columns]}; }
};

struct Padding {
  Extents extents, padded;
  std::array<DenseFactor, 2> factors;
};

std::optional<DenseFactor> dense_factor(const Operation& operation, int input, Side outer,
                                        int64_t outer_stride, int64_t k_stride, const Extents& extents) {
  if (operation.inputs[input].size() != extents[outer] * extents[k_side]) return std::nullopt;
  if (k_stride == 1 && outer_stride == extents[k_side]) return DenseFactor{input, outer, k_side};
  if (outer_stride == 1 && k_stride == extents[outer]) return DenseFactor{input, k_side, outer};
  return std::nullopt;
}

std::optional<Padding> padding_for(const Operation& operation, const Contraction& product) {
  const Nest& nest = *operation.nest();
  const Extents extents{product.m.extent, product.n.extent, product.k.extent};
  const auto a = dense_factor(operation, product.a_input, m_side, product.m.a, product.k.a, extents);
  const auto b = dense_factor(operation, product.b_input, n_side, product.n.b, product.k.b, extents);
  if (!a || !b || !product.batches.empty() || nest.rank == 0 ||
      nest.extents[nest.rank - 1] != extents[n_side])
    return std::nullopt;

  Padding padding{extents, extents, {*a, *b}};
  const int64_t item_bytes = itemsize(operation.inputs[a->input].dtype);
  for (const Side side : {a->columns, b->columns, n_side}) {
    // Long rows may as well fill whole lines of the cache.
    if (extents[side] * item_bytes % 16 != 0)
      padding.padded[side] = round_up(extents[side], (extents[side] > 1024 ? 128 : 16) / item_bytes);
  }
  int64_t copied = 0;
  for (const DenseFactor& matrix : {*a, *b, DenseFactor{.columns = n_side}}) {
    if (matrix.shape(padding.padded) != matrix.shape(extents)) copied += element_count(matrix.shape(extents));
  }
  // On an H200, about this many multiplications lose the time that a byte's copy takes, or a few launches.
  constexpr double per_byte = 64, for_launches = 1 << 29;
  const bool pays =
      product.multiplications() > per_byte * static_cast<double>(copied * item_bytes) + for_launches;
  return copied > 0 && pays ? std::optional(padding) : std::nullopt;
}

// The loops that run over `padded` as `domain` does over `shape`, if only the first and the last need be
// longer.
std::optional<Shape> lengthened(Shape domain, const Shape& shape, const Shape& padded) {
  if (padded[1] != shape[1]) {
    if (domain.size() < 2 || domain.back() != shape[1]) return std::nullopt;
    domain.back() = padded[1];
  }
  const int64_t inner = element_count(domain) / domain[0];
  domain[0] = element_count(padded) / inner;
  return element_count(domain) == element_count(padded) ? std::optional(domain) : std::nullopt;
}

// What an elementwise node computes, among zeros. Nothing if its loops do not suit.
std::optional<Node> among_zeros(const Node& node, const Shape& shape, const Shape& padded) {
  const Nest* nest = node.operation->nest();
  if (nest == nullptr || !nest->reductions.empty() || nest->results.size() != 1 || nest->rank == 0 ||
      has_checks(*node.operation))
    return std::nullopt;
  const std::optional<Shape> extents =
      lengthened({nest->domain().begin(), nest->domain().end()}, shape, padded);
  if (!extents) return std::nullopt;
  Builder builder;
  const Exprs domain = builder.loops(*extents);
  const auto beyond_the_ends = [&](const Read& read, const Exprs& subscripts) {
    return builder.read(node.inputs[read.input], node.operation->inputs[read.input], subscripts,
                        {read.view, true});
  };
  Expr element = Copier(builder, *nest, domain, beyond_the_ends).results()[0];
  for (int loop = 0; loop < nest->rank; ++loop) {
    if ((*extents)[loop] != nest->extents[loop])
      element = select(domain[loop] < builder.integer(nest->extents[loop]), element, 0.0);
  }
  return builder.finish(domain, {element}, {{node.operation->outputs[0].dtype, padded}});
}

Node padded_copy(ValueId value, const Type& type, const Shape& shape, const Shape& padded) {
  Builder builder;
  const Exprs domain = builder.loops(padded);
  return builder.finish(domain, {builder.read(value, type, domain, {shape, true})}, {{type.dtype, padded}});
}

// Adds the padded product to the graph, and gives the node that cuts the original's result out of it.
Node through_padding(Graph& graph, const Node& node, ExprId sum, const Padding& padding) {
  Builder builder;
  const Exprs loops = builder.loops(padding.padded);
  Exprs elements;
  for (const DenseFactor& factor : padding.factors) {
    ValueId value = node.inputs[factor.input];
    const Type& type = node.operation->inputs[factor.input];
    const Shape shape = factor.shape(padding.extents), padded = factor.shape(padding.padded);
    if (padded != shape) value = graph.add(padded_copy(value, type, shape, padded))[0];
    elements.push_back(
        builder.read(value, {type.dtype, padded}, {loops[factor.rows], loops[factor.columns]}));
  }
  const Type result{node.operation->outputs[0].dtype, {padding.padded[m_side], padding.padded[n_side]}};
  const Expr total = builder.reduce(Op::add, {loops[k_side]}, elements[0] * elements[1]);
  const ValueId product = graph.add(builder.finish({loops[m_side], loops[n_side]}, {total}, {result}))[0];

  NestRewriter rewriter(node);
  const Exprs& domain = rewriter.domain();
  Expr row = rewriter.builder().integer(0);
  for (size_t loop = 0; loop + 1 < domain.size(); ++loop)
    row = row * node.operation->nest()->extents[loop] + domain[loop];
  return rewriter.finish({}, [&](ExprId id) {
    return id == sum ? rewriter.builder().read(product, result, {row, domain.back()}) : Expr{};
  });
}

Graph compute_in_padding(Graph graph) {
  const std::vector<int> producer = producers(graph);
  for (Node& node : graph.nodes) {
    const Nest* nest = node.operation->nest();
    if (nest == nullptr || nest->rank != 2 || nest->reads.size() != 1 || producer[node.inputs[0]] == no_node)
      continue;
    const Shape &shape = nest->reads[0].view, padded(nest->domain().begin(), nest->domain().end());
    const bool is_copy =
        nest->reads[0].padded && shape.size() == 2 && shape[0] <= padded[0] && shape[1] <= padded[1] &&
        same_operation(*node.operation, *padded_copy(0, node.operation->inputs[0], shape, padded).operation);
    if (!is_copy) continue;
    if (const std::optional<Node> direct = among_zeros(graph.nodes[producer[node.inputs[0]]], shape, padded))
      node = {direct->operation, direct->inputs, node.outputs};
  }
  return graph;
}

bool uses_tensor_cores(DType dtype, const Numerics& numerics) {
  return is_half(dtype) || (dtype == float32 && numerics.tf32);
}

}  // namespace

Graph align_products(Graph graph, const Bidder& bidder) {
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (const Node& node : nodes) {
    const Operation& operation = *node.operation;
    const auto product = operation.nest() != nullptr ? match_contraction(*operation.nest()) : std::nullopt;
    const bool suits = product &&
                       uses_tensor_cores(operation.inputs[product->a_input].dtype, bidder.numerics) &&
                       bidder.bids(operation);
    const std::optional<Padding> padding = suits ? padding_for(operation, *product) : std::nullopt;
    Node last = padding ? through_padding(graph, node, product->sum, *padding) : node;
    graph.nodes.push_back(std::move(last));
  }
  if (graph.nodes.size() == nodes.size()) return graph;
  graph = fuse_again(std::move(graph), bidder);
  return simplify(compute_in_padding(std::move(graph)));
}

}  // namespace weft::gpu
