#include "compiler/passes/block_loop.hpp"

#include <algorithm>

#include "ir/tabulate.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

class BlockLoop {
 public:
  BlockLoop(Graph& graph, RowBlocks blocks) : graph_(graph), blocks_(blocks) {}

  ValueIds add(const std::vector<BlockedNest>& parts, const ValueIds& carries, bool stores_table) {
    for (const ValueId carry : carries) carries_.emplace_back(carry, body_.add_value(graph_.values[carry]));
    if (stores_table) {
      const BlockedNest& first = parts[0];
      Block table(*this, first, first.loops);
      table_ = table.finish(table.copy(first.id), first.nest().code[first.id].dtype);
    }
    for (size_t i = 0; i < parts.size(); ++i) body_.outputs.push_back(add_part(parts[i], i));

    Node loop;
    for (const auto* group : {&carries_, &slices_, &invariants_}) {
      for (const auto& [outside, inside] : *group) {
        loop.inputs.push_back(outside);
        body_.inputs.push_back(inside);
      }
    }
    std::vector<Type> outputs = body_.types_of(body_.outputs);
    for (Type& type : std::span(outputs).subspan(carries.size()))
      type.shape.insert(type.shape.begin(), blocks_.count);
    loop.operation = make_operation(Loop{std::make_shared<const Graph>(std::move(body_)), blocks_.count,
                                         static_cast<int>(carries.size()), static_cast<int>(slices_.size())},
                                    graph_.types_of(loop.inputs), std::move(outputs));
    return graph_.add(std::move(loop));
  }

 private:
  using Inputs = std::vector<std::pair<ValueId, ValueId>>;  // in the graph and in the body

  /// A nest of the body, over some of a part's loops.
  struct Block {
    Block(BlockLoop& owner, const BlockedNest& part, const std::vector<int>& loops)
        : owner(owner), part(part), free(free_loops(part.nest())), indices(part.nest().extents.size()) {
      for (const int loop : loops) {
        shape.push_back(owner.extent(part, loop));
        domain.push_back(open(loop));
      }
    }
    Expr open(int loop) { return indices[loop] = builder.loop(owner.extent(part, loop)); }
    ValueId finish(Expr value, DType dtype) {
      return owner.body_.add(builder.finish(domain, {value}, {{dtype, shape}}))[0];
    }

    Expr read(ValueId value, const std::vector<int>& loops) {
      Exprs subscripts;
      for (const int loop : loops) subscripts.push_back(indices[loop]);
      return builder.read(value, owner.body_.values[value], subscripts);
    }

    Expr copy(ExprId root) {
      const Nest& nest = part.nest();
      const auto invariant = [&](const Read& from, const Exprs& subscripts) {
        return builder.read(owner.invariant(part.node.inputs[from.input]),
                            part.node.operation->inputs[from.input], subscripts, {from.view, from.padded});
      };
      Copier copier(builder, nest, indices, invariant, [&](ExprId id) -> Expr {
        if (id == part.id && owner.table_ != no_value) return read(owner.table_, part.loops);
        if (nest.code[id].op == Op::reduce) return reduce(id);
        if ((free[id] & only_loop(part.loops[0])) == 0) return {};
        if (nest.code[id].op == Op::index) return read(owner.first_rows(), {}) + indices[part.loops[0]];
        if (nest.code[id].op != Op::read || points(nest, free[id]) > largest_table(*part.node.operation))
          return {};
        const std::vector<int> loops = loops_as_stored(id);
        return read(owner.slices_of(part, id, loops), loops);
      });
      return copier(root);
    }

    Expr reduce(ExprId id) {
      const Reduction& reduction = part.nest().reduction_at(id);
      Exprs loops;
      for (const int loop : reduction.loops) loops.push_back(open(loop));
      return builder.reduce(reduction.combine, loops, copy(part.nest().code[id].args[0]));
    }

    std::vector<int> loops_as_stored(ExprId id) const {
      const Shape strides = strided_address(part.nest(), part.nest().read_at(id)).strides;
      std::vector<int> loops;
      for (LoopSet rest = free[id]; rest != 0; rest &= rest - 1) loops.push_back(std::countr_zero(rest));
      // A loop that has no stride moves an index from data.
      std::ranges::stable_sort(loops, std::greater(), [&](int loop) {
        return strides[loop] == 0 ? INT64_MAX : std::abs(strides[loop]);
      });
      return loops;
    }

    BlockLoop& owner;
    const BlockedNest& part;
    std::vector<LoopSet> free;
    Builder builder;
    Exprs indices, domain;
    Shape shape;
  };

  int64_t extent(const BlockedNest& part, int loop) const {
    return loop == part.loops[0] ? blocks_.rows : part.nest().extents[loop];
  }

  ValueId add_part(const BlockedNest& part, size_t position) {
    Block block(*this, part, part.domain());
    if (!part.reduces_rows())
      return block.finish(block.copy(part.nest().results[0]), part.node.operation->outputs[0].dtype);
    const Expr total = apply(part.nest().reduction_at(part.total()).combine,
                             block.read(carries_[position].second, part.domain()), block.copy(part.total()));
    return block.finish(total, total.dtype());
  }

  ValueId invariant(ValueId value) {
    const auto known = std::ranges::find(invariants_, value, &Inputs::value_type::first);
    if (known != invariants_.end()) return known->second;
    return invariants_.emplace_back(value, body_.add_value(graph_.values[value])).second;
  }

  ValueId sliced(Node stack) {
    for (size_t i = 0; i < stacks_.size(); ++i) {
      if (stacks_[i].inputs == stack.inputs && same_operation(*stacks_[i].operation, *stack.operation))
        return slices_[i].second;
    }
    Type type = stack.operation->outputs[0];
    type.shape.erase(type.shape.begin());
    return slices_.emplace_back(graph_.add(stacks_.emplace_back(std::move(stack)))[0], body_.add_value(type))
        .second;
  }

  ValueId first_rows() {
    Builder builder;
    const Expr block = builder.loop(blocks_.count);
    return sliced(
        builder.finish({block}, {block * blocks_.rows + blocks_.first_row}, {{int64, {blocks_.count}}}));
  }

  // As a slice, a block's rows are read at fixed strides, which the fastest kernels need.
  ValueId slices_of(const BlockedNest& part, ExprId read, const std::vector<int>& loops) {
    const Nest& nest = part.nest();
    Builder builder;
    Exprs indices(nest.extents.size()), domain{builder.loop(blocks_.count)};
    Type type{part.node.operation->inputs[nest.read_at(read).input].dtype, {blocks_.count}};
    for (const int loop : loops)
      domain.push_back(indices[loop] = builder.loop(type.shape.emplace_back(extent(part, loop))));
    indices[part.loops[0]] = domain[0] * blocks_.rows + blocks_.first_row + indices[part.loops[0]];
    return sliced(builder.finish(
        domain, {Copier(builder, nest, indices, same_reads(builder, part.node))(read)}, {type}));
  }

  Graph& graph_;
  RowBlocks blocks_;
  Graph body_;
  Inputs carries_, slices_, invariants_;
  std::vector<Node> stacks_;  // for each slice
  ValueId table_ = no_value;
};

}  // namespace

std::vector<int> BlockedNest::domain() const {
  std::vector<int> order;
  for (int loop = 0; loop < nest().rank; ++loop)
    order.insert(loop == loops[0] ? order.begin() : order.end(), loop);
  return order;
}

ValueIds add_block_loop(Graph& graph, RowBlocks blocks, const std::vector<BlockedNest>& parts,
                        const ValueIds& carries, bool stores_table) {
  return BlockLoop(graph, blocks).add(parts, carries, stores_table);
}

}  // namespace weft::compiler
