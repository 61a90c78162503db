#include "compiler/passes/rewrite.hpp"

#include <algorithm>

#include "ir/contraction.hpp"
#include "ir/tabulate.hpp"

namespace weft::compiler {
namespace {

std::vector<int> table_axes(ir::LoopSet loops, std::optional<int> innermost) {
  std::vector<int> axes;
  for (; loops != 0; loops &= loops - 1) axes.push_back(std::countr_zero(loops));
  std::ranges::stable_partition(axes, [&](int loop) { return loop != innermost; });
  return axes;
}

// A loop that crosses one of the boundaries, and how many of its steps lie within it.
std::optional<std::pair<int, int64_t>> crossing_loop(const ir::Node& node, ir::ValueId value,
                                                     const Shape& boundaries) {
  const ir::Nest& nest = *node.operation->nest();
  for (const ir::Read& read : nest.reads) {
    if (node.inputs[read.input] != value) continue;
    const Shape strides = strided_address(nest, read).strides;
    for (int loop = 0; loop < std::ssize(strides); ++loop) {
      for (const int64_t boundary : boundaries) {
        if (strides[loop] == 0 || boundary % strides[loop] != 0) continue;
        const int64_t steps = boundary / std::abs(strides[loop]);
        if (steps > 1 && steps < nest.extents[loop] && nest.extents[loop] % steps == 0)
          return {{loop, steps}};
      }
    }
  }
  return std::nullopt;
}

// Where data names a wide row, dividing its number by the domain's leading extents costs next to nothing.
std::optional<Located> locate_row(ir::Builder& builder, const ir::Node& node, const ir::Read& read,
                                  const ir::Exprs& subscripts) {
  constexpr int64_t least_width = 32;
  const auto domain = node.operation->nest()->domain();
  const auto is_data = [&](const ir::Affine::Term& term) {
    return builder.draft().code[term.expr].op != ir::Op::index;
  };
  if (read.view.size() != 2 || domain.empty() || read.view[1] != domain.back() ||
      domain.back() < least_width || std::ranges::none_of(read.subscripts[0].terms, is_data))
    return std::nullopt;
  Located located{node, ir::Exprs(domain.size(), subscripts[1])};
  ir::Expr row = subscripts[0];
  for (size_t loop = domain.size() - 1; loop-- > 0;) {
    const ir::Expr extent = builder.integer(domain[loop]);
    located.indices[loop] = loop == 0 ? row : apply(ir::Op::mod, row, extent);
    row = apply(ir::Op::floor_div, row, extent);
  }
  return located;
}

}  // namespace

using namespace ir;

Node NestRewriter::finish(Copier::ReadRule read, Copier::Override override) {
  const Nest& nest = *node_.operation->nest();
  Copier copy(builder_, nest, domain_, read ? std::move(read) : same_reads(builder_, node_),
              std::move(override));
  const Exprs results = copy.results();
  Node rewritten = builder_.finish(domain_, results, node_.operation->outputs);
  rewritten.outputs = node_.outputs;
  return rewritten;
}

Node table_of(const Node& node, ExprId id, LoopSet loops, std::optional<int> innermost) {
  const Nest& nest = *node.operation->nest();
  Builder builder;
  Exprs indices(nest.extents.size());
  Exprs domain;
  Type type{nest.code[id].dtype, {}};
  for (const int loop : table_axes(loops, innermost)) {
    type.shape.push_back(nest.extents[loop]);
    domain.push_back(indices[loop] = builder.loop(nest.extents[loop]));
  }
  return builder.finish(domain, {Copier(builder, nest, indices, same_reads(builder, node))(id)}, {type});
}

Node with_tables(Node node, const std::vector<TableRead>& reads) {
  Nest changed = *node.operation->nest();
  std::vector<Type> inputs = node.operation->inputs;
  for (const TableRead& table : reads) {
    Read read{.input = static_cast<int>(node.inputs.size()), .view = table.type.shape};
    for (const int loop : table_axes(table.loops, table.innermost)) {
      read.subscripts.push_back({.terms = {{index_of(changed, loop), 1}}});
    }
    changed.code[table.id] = {
        .op = Op::read, .dtype = table.type.dtype, .payload = std::ssize(changed.reads)};
    changed.reads.push_back(std::move(read));
    inputs.push_back(table.type);
    node.inputs.push_back(table.value);
  }
  node.operation = make_operation(std::move(changed), std::move(inputs), node.operation->outputs);
  return NestRewriter(node).finish();
}

std::optional<Located> locate(Builder& builder, const Node& node, const Shape& view,
                              const Exprs& subscripts) {
  Located located{node};
  Shape long_axes;
  Read read{.view = view};
  for (size_t axis = 0; axis < view.size(); ++axis) {
    read.subscripts.push_back(builder.to_affine(subscripts[axis]));
    if (view[axis] == 1) continue;
    long_axes.push_back(view[axis]);
    located.indices.push_back(subscripts[axis]);
  }
  if (std::ranges::equal(long_axes, node.operation->nest()->domain())) return located;

  for (const bool joined : {false, true}) {
    if (joined) located.node.operation = coalesce_loops(node.operation);
    const auto domain = located.node.operation->nest()->domain();
    const auto split = split_address(builder.draft(), flat_address(read), {domain.begin(), domain.end()});
    if (!split) continue;
    located.indices.clear();
    for (const Affine& index : *split) located.indices.push_back(builder.from_affine(index));
    return located;
  }
  return locate_row(builder, located.node, read, subscripts);
}

Node with_loop_cut(const Node& node, int loop, int64_t steps) {
  const Nest& nest = *node.operation->nest();
  Builder builder;
  Exprs indices(nest.extents.size());
  const auto open = [&](int old, Exprs& loops) {
    indices[old] = loops.emplace_back(builder.loop(nest.extents[old] / (old == loop ? steps : 1)));
    if (old == loop) indices[old] = indices[old] * steps + loops.emplace_back(builder.loop(steps));
  };
  Exprs domain;
  for (int old = 0; old < nest.rank; ++old) open(old, domain);
  std::vector<Exprs> reduced;
  for (const Reduction& reduction : nest.reductions) {
    reduced.emplace_back();
    for (const int old : reduction.loops) open(old, reduced.back());
  }
  Copier copy(builder, nest, indices, same_reads(builder, node), [&](ExprId id) {
    const auto& [op, dtype, args, payload] = nest.code[id];
    if (op != Op::reduce) return Expr{};
    return builder.reduce_like(nest.reduction_at(id), reduced[payload], copy.terms(id))[0];
  });
  const Exprs results = copy.results();
  Node cut = builder.finish(domain, results, node.operation->outputs);
  cut.outputs = node.outputs;
  return cut;
}

Node with_loops_cut(Node node, ValueId value, const Shape& shape) {
  constexpr size_t most_loops = 32;
  while (node.operation->nest()->extents.size() < most_loops) {
    const auto crossing = crossing_loop(node, value, row_major_strides(shape));
    if (!crossing) break;
    node = with_loop_cut(node, crossing->first, crossing->second);
  }
  return node;
}

bool is_for_library(const Node& node, const Bidder& bidder) {
  if (bidder.bids(*node.operation)) return true;
  const Nest* nest = node.operation->nest();
  const std::optional<Contraction> product = nest != nullptr ? match_contraction(*nest) : std::nullopt;
  return product && product->has_epilogue &&
         bidder.bids(*table_of(node, product->sum, free_loops(*nest)[product->sum]).operation);
}

bool is_view(const Operation& operation) {
  if (operation.nest() == nullptr) return false;
  const Nest& nest = *operation.nest();
  if (nest.results.size() != 1 || !nest.reductions.empty()) return false;
  const Op root = nest.code[nest.results[0]].op;
  if (root == Op::constant || root == Op::index) return true;
  const DType stored = operation.outputs[0].dtype;
  return root == Op::read && !nest.reads.back().padded &&
         (!is_half(stored) || stored == operation.inputs[nest.reads.back().input].dtype) &&
         strided_address(nest, nest.reads.back()).indirect.empty();
}

std::vector<LoopSet> scopes(const Nest& nest) {
  std::vector<LoopSet> found(nest.code.size(), domain_loops(nest));
  for (size_t id = found.size(); id-- > 0;) {
    const LoopSet inside = found[id] | (nest.code[id].op == Op::reduce ? loops_of(nest.reduction_at(id)) : 0);
    for_each_argument(nest, id, [&](ExprId argument) { found[argument] |= inside; });
  }
  return found;
}

bool reads_in_place(const Node& node, ValueId value) {
  if (std::ranges::count(node.inputs, value) == 0) return true;
  const Nest* nest = node.operation->nest();
  if (nest == nullptr) return false;
  const std::vector<LoopSet> scope = scopes(*nest);
  for (size_t id = 0; id < scope.size(); ++id) {
    if (nest->code[id].op != Op::read) continue;
    const Read& read = nest->read_at(id);
    if (node.inputs[read.input] != value) continue;
    if (scope[id] != domain_loops(*nest) || !is_aligned(*nest, read)) return false;
  }
  return true;
}

}  // namespace weft::compiler
