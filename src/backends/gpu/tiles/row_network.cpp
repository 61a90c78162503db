#include "backends/gpu/tiles/row_network.hpp"

#include <algorithm>

#include "backends/gpu/tiles/rows.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

// A thread runs such a reduction over other arrays by itself.
constexpr int64_t short_reduction = 16;

// The one reduction's factors, if it is a sum of products of reads.
std::optional<std::array<ExprId, 2>> multiplied_reads(const Nest& nest) {
  if (nest.reductions.size() != 1 || nest.reductions[0].combine != Op::add ||
      nest.reductions[0].loops.size() != 1)
    return std::nullopt;
  const auto& [op, dtype, args, payload] = nest.code[nest.code[outer_reductions(nest)[0]].args[0]];
  if (op != Op::mul || nest.code[args[0]].op != Op::read || nest.code[args[1]].op != Op::read)
    return std::nullopt;
  return std::array{args[0], args[1]};
}

// Empty unless it has plain strides.
Shape plain_strides(const Nest& nest, ExprId read) {
  const Strided address = strided_address(nest, nest.read_at(read));
  return nest.read_at(read).padded || !address.indirect.empty() ? Shape() : address.strides;
}

}  // namespace

RowNetwork::Role RowNetwork::add(const Node& node, bool takes_outer_sums) {
  const Nest* nest = node.operation->nest();
  if (nest == nullptr || nest->results.size() != 1 || nest->reductions.size() > 1 ||
      (!nest->reductions.empty() && nest->reductions[0].rule) || node.operation->outputs[0].dtype == float64)
    return Role::none;
  const int64_t size = node.operation->outputs[0].size();
  if (size % rows_ == 0 && size / rows_ <= widest_row && size > 0) {
    if (const Role role = add_row(node); role != Role::none) return role;
  }
  const Node joined{coalesce_loops(node.operation), node.inputs, node.outputs};
  if (nest->reductions.empty() || nest->reductions[0].combine != Op::add ||
      nest->code[outer_reductions(*nest)[0]].dtype != float32)
    return Role::none;
  const std::vector<bool> is_outside = outside_reductions(*nest);
  for (ExprId id = 0; id < std::ssize(is_outside); ++id) {
    if (is_outside[id] && nest->code[id].op == Op::read && has(node.inputs[nest->read_at(id).input]))
      return Role::none;
  }
  if (joined.operation->nest()->rank == 2) return takes_outer_sums ? add_outer_sum(joined) : Role::none;
  return add_column_sum(joined);
}

// Of a nest whose first loop is the rows.
bool RowNetwork::reads_own_row(const Node& node) const {
  const Nest& nest = *node.operation->nest();
  const std::vector<bool> is_outside = outside_reductions(nest);
  for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
    if (nest.code[id].op != Op::read || !has(node.inputs[nest.read_at(id).input])) continue;
    if (nest.rank == 2 && !is_outside[id]) continue;
    if (!column_read(nest, id, widths_.at(node.inputs[nest.read_at(id).input]))) return false;
  }
  return true;
}

std::optional<RowNetwork::RowFactor> RowNetwork::factor_at(const Node& node, ExprId read, int row_loop,
                                                           int column_loop) const {
  const Nest& nest = *node.operation->nest();
  const RowFactor factor{node.inputs[nest.read_at(read).input], nest.extents[column_loop]};
  Shape wanted(nest.extents.size());
  wanted[row_loop] = factor.width;
  wanted[column_loop] = 1;
  const Type& type = graph_.values[factor.value];
  const bool fits = plain_strides(nest, read) == wanted && type.dtype == dtype_ &&
                    type.size() == rows_ * factor.width && factor.width <= widest_row &&
                    nest.extents[row_loop] == rows_;
  return fits ? std::optional(factor) : std::nullopt;
}

ValueId RowNetwork::add_nest(Node node, ValueId value) {
  const Type& type = node.operation->outputs[0];
  node.outputs = {value != no_value ? value : graph_.add_value(type)};
  widths_[node.outputs[0]] = type.shape[1];
  return nests_.emplace_back(std::move(node)).outputs[0];
}

ValueId RowNetwork::inside(const RowFactor& factor) {
  if (has(factor.value)) return factor.value;
  if (!copies_.contains(factor.value))
    copies_[factor.value] =
        add_nest(copy_node(factor.value, graph_.values[factor.value], {rows_, factor.width}));
  return copies_.at(factor.value);
}

RowNetwork::Role RowNetwork::add_row(const Node& node) {
  const Type type{node.operation->outputs[0].dtype, {rows_, node.operation->outputs[0].size() / rows_}};
  Builder b;
  const Exprs domain = b.loops(type.shape);
  const std::optional<Located> located = locate(b, node, type.shape, domain);
  if (!located) return Role::none;
  const Node whole = b.finish(
      domain,
      Copier(b, *located->node.operation->nest(), located->indices, same_reads(b, located->node)).results(),
      {type});
  const Nest& nest = *whole.operation->nest();
  if (nest.extents.size() > 3 || (nest.rank == 1 && nest.extents.size() == 3)) return Role::none;
  if (!reads_own_row(whole)) return Role::none;
  const ExprId sum = nest.reductions.empty() ? no_expr : outer_reductions(nest)[0];
  const auto factors = nest.rank == 2 ? multiplied_reads(nest) : std::nullopt;
  for (int side = 0; side < 2 && factors; ++side) {
    const std::optional<RowFactor> left = factor_at(whole, (*factors)[side], 0, 2);
    const ExprId right = (*factors)[1 - side];
    const Shape strides = plain_strides(nest, right);
    const ValueId weights = whole.inputs[nest.read_at(right).input];
    if (!left || strides.empty() || strides[0] != 0 || strides[1] == 0 || strides[2] == 0 ||
        graph_.values[weights].dtype != dtype_ || has(weights))
      continue;
    Builder again;
    const Exprs loops = again.loops(nest.extents);
    const Expr own = again.read(inside(*left), {dtype_, {rows_, left->width}}, {loops[0], loops[2]});
    Copier copy(again, nest, loops, same_reads(again, whole), [&](ExprId id) {
      return id == sum ? again.reduce(Op::add, {loops[2]}, own * copy(right)) : Expr{};
    });
    add_nest(again.finish({loops[0], loops[1]}, copy.results(), {type}), node.outputs[0]);
    return Role::layer;
  }
  if (sum != no_expr) {
    const std::vector<bool> is_inside = used_by(nest, {sum});
    bool reads_rows = false;
    for (ExprId id = 0; id < std::ssize(is_inside); ++id)
      reads_rows |=
          is_inside[id] && nest.code[id].op == Op::read && has(whole.inputs[nest.read_at(id).input]);
    if (reads_rows ? nest.rank == 2 || nest.extents[1] > widest_row || nest.code[sum].dtype == float64
                   : nest.extents.back() > short_reduction)
      return Role::none;
  }
  add_nest(whole, node.outputs[0]);
  return Role::row;
}

void RowNetwork::add_partial_sum(const Node& node, const std::vector<ValueId>& factors,
                                 const std::function<Exprs(Builder&, const Exprs&, Exprs&)>& columns) {
  Type type{float32, {ceil_div(rows_, part_)}};
  Builder b;
  Exprs domain{b.loop(type.shape[0])};
  const Expr row = b.loop(part_);
  Expr term = b.real(1, float32);
  for (const ValueId value : factors) {
    type.shape.push_back(widths_.at(value));
    domain.push_back(b.loop(type.shape.back()));
    const Type own{graph_.values[value].dtype, {rows_, type.shape.back()}};
    term = term * b.read(value, own, {domain[0] * part_ + row, domain.back()}, {.padded = true});
  }
  Node partial = b.finish(domain, {b.reduce(Op::add, {row}, term)}, {type});
  partial.outputs = {partial_sums_.emplace_back(graph_.add_value(type))};
  graph_.set_origin(partial.outputs[0], graph_.origin_of(node.outputs[0]));
  nests_.push_back(std::move(partial));

  NestRewriter rewriter(node);
  Builder& after = rewriter.builder();
  Exprs summed{after.loop(type.shape[0])};
  Exprs subscripts = columns(after, rewriter.domain(), summed);
  subscripts.insert(subscripts.begin(), summed[0]);
  const Expr total = after.reduce(Op::add, summed, after.read(partial_sums_.back(), type, subscripts));
  finishers_.push_back(rewriter.finish(
      {}, [&](ExprId id) { return node.operation->nest()->code[id].op == Op::reduce ? total : Expr{}; }));
}

RowNetwork::Role RowNetwork::add_outer_sum(const Node& node) {
  const auto reads = multiplied_reads(*node.operation->nest());
  for (int side = 0; side < 2 && reads; ++side) {
    const std::optional<RowFactor> first = factor_at(node, (*reads)[side], 2, 0),
                                   second = factor_at(node, (*reads)[1 - side], 2, 1);
    if (!first || !second) continue;
    add_partial_sum(node, {inside(*first), inside(*second)},
                    [](Builder&, const Exprs& domain, Exprs&) { return domain; });
    return Role::outer_sum;
  }
  return Role::none;
}

// Also a sum of everything.
RowNetwork::Role RowNetwork::add_column_sum(const Node& node) {
  const Nest& nest = *node.operation->nest();
  if (nest.rank > 1 || nest.extents.size() > 2) return Role::none;
  const int64_t width = element_count(nest.extents) / rows_;
  if (width > widest_row || width * rows_ != element_count(nest.extents)) return Role::none;
  if (nest.extents.size() == 2 && nest.extents[nest.rank] != rows_) return Role::none;
  Builder b;
  const Expr row = b.loop(rows_), column = b.loop(width);
  const Exprs indices = nest.extents.size() == 1 ? Exprs{row * width + column}
                                                 : (nest.rank == 1 ? Exprs{column, row} : Exprs{row, column});
  const Expr term = Copier(b, nest, indices, same_reads(b, node)).terms(outer_reductions(nest)[0])[0];
  const Node terms = b.finish({row, column}, {term}, {{float32, {rows_, width}}});
  if (!reads_own_row(terms)) return Role::none;
  const Nest& own = *terms.operation->nest();
  const bool is_plain = own.code[own.results[0]].op == Op::read && own.reads.size() == 1 &&
                        has(terms.inputs[0]) && is_aligned(own, own.reads[0]) &&
                        widths_.at(terms.inputs[0]) == width;
  add_partial_sum(node, {is_plain ? terms.inputs[0] : add_nest(terms)},
                  [&](Builder& after, const Exprs& domain, Exprs& summed) {
                    return domain.empty() ? Exprs{summed.emplace_back(after.loop(width))} : domain;
                  });
  return Role::column_sum;
}

}  // namespace weft::gpu
