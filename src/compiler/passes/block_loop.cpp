#include "compiler/passes/block_loop.hpp"

#include <algorithm>
#include <map>

#include "compiler/passes/rewrite.hpp"
#include "ir/tabulate.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

struct RowBlocks {
  int64_t first_row, count, rows;
};

class BlockLoop {
 public:
  BlockLoop(Graph& graph, RowBlocks blocks) : graph_(graph), blocks_(blocks) {}

  /// Those that reduce the rows combine their totals with `carries`, and the others stack their results.
  /// Gives the values of the first kind, and then those of the second that are kept.
  ValueIds add(const std::vector<BlockedNest>& parts, const ValueIds& carries, bool stores_table) {
    for (const ValueId carry : carries) carries_.emplace_back(carry, body_.add_value(graph_.values[carry]));
    if (stores_table) {
      const BlockedNest& first = parts[0];
      Block table(*this, first, first.loops);
      table_ = table.finish(table.copy(first.id), first.nest().code[first.id].dtype);
    }
    ValueIds stacked;
    for (const BlockedNest& part : parts) {
      const ValueId value = add_part(part, body_.outputs.size());
      made_[part.node.outputs[0]] = {&part, value};
      if (part.is_kept) (part.reduces_rows() ? body_.outputs : stacked).push_back(value);
    }
    body_.outputs.insert(body_.outputs.end(), stacked.begin(), stacked.end());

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
        if (nest.code[id].op == Op::read && owner.made_.contains(part.node.inputs[nest.read_at(id).input]))
          return read_made(nest.read_at(id));
        if (nest.code[id].op != Op::read || points(nest, free[id]) > largest_table(*part.node.operation))
          return {};
        const std::vector<int> loops = loops_as_stored(id);
        return read(owner.slices_of(part, id, loops), loops);
      });
      return copier(root);
    }

    // A block has its rows first.
    Expr read_made(const Read& from) {
      const auto& [writer, value] = owner.made_.at(part.node.inputs[from.input]);
      const Type& type = owner.body_.values[value];
      const int64_t inner = writer->row_stride(), outer = inner * writer->row_count();
      const auto moved = [&](int64_t distance) { return distance / outer * inner + distance % outer; };
      const Strided old = strided_address(part.nest(), from);
      Expr address = builder.integer(moved(old.offset));
      for (int loop = 0; loop < std::ssize(old.strides); ++loop) {
        if (old.strides[loop] == 0) continue;
        address = address + indices[loop] * (loop == part.loops[0] ? type.size() / type.shape[0]
                                                                   : moved(old.strides[loop]));
      }
      return builder.read(value, type, {address}, {Shape{type.size()}});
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
  std::map<ValueId, std::pair<const BlockedNest*, ValueId>> made_;  // by the values in the graph
};

ValueId add_identities(Graph& graph, const BlockedNest& part) {
  const Type type{part.nest().code[part.total()].dtype,
                  {part.nest().domain().begin(), part.nest().domain().end()}};
  Builder builder;
  const Number nothing = identity(part.nest().reduction_at(part.total()).combine, type.dtype);
  return graph.add(
      builder.finish(builder.loops(type.shape), {builder.constant(nothing, type.dtype)}, {type}))[0];
}

// The part's results, from those of the loop over whole blocks and of that over the rest.
Node joined_blocks(const Graph& graph, const BlockedNest& part, const ValueIds& pieces) {
  NestRewriter rewriter(part.node);
  Builder& builder = rewriter.builder();
  Exprs subscripts;
  for (const int loop : part.domain()) subscripts.push_back(rewriter.domain()[loop]);
  const auto read = [&](ValueId piece) {
    Shape view = graph.values[piece].shape;
    view[1] *= view[0];
    view.erase(view.begin());
    return std::pair(builder.read(piece, graph.values[piece], subscripts, {view, pieces.size() > 1}),
                     view[0]);
  };
  Expr value;
  if (part.reduces_rows()) {
    value = builder.read(pieces.back(), graph.values[pieces.back()], subscripts);
  } else if (const auto [whole, rows] = read(pieces[0]); pieces.size() > 1) {
    subscripts[0] = subscripts[0] - rows;
    value = select(subscripts[0] < 0, whole, read(pieces[1]).first);
  } else {
    value = whole;
  }
  const ExprId replaced = part.reduces_rows() ? part.total() : part.nest().results[0];
  return rewriter.finish({}, [&](ExprId id) { return id == replaced ? value : Expr{}; });
}

}  // namespace

std::vector<int> BlockedNest::domain() const {
  std::vector<int> order;
  for (int loop = 0; loop < nest().rank; ++loop)
    order.insert(loop == loops[0] ? order.begin() : order.end(), loop);
  return order;
}

std::optional<int> BlockedNest::loop_in(const Nest& reader, const Read& read) const {
  const Strided address = strided_address(reader, read);
  if (read.padded || !address.indirect.empty()) return std::nullopt;
  const int64_t inner = row_stride(), outer = inner * row_count();
  std::optional<int> found;
  int64_t reach = address.offset % outer;
  for (int loop = 0; loop < std::ssize(address.strides); ++loop) {
    const int64_t stride = address.strides[loop];
    if (stride < 0) return std::nullopt;
    if (!found && stride == inner && reader.extents[loop] == row_count()) {
      found = loop;
    } else {
      reach += stride % outer * (reader.extents[loop] - 1);
    }
  }
  return reach < inner ? found : std::nullopt;
}

bool can_cut(const Nest& nest, int loop) {
  if (loop < nest.rank) return true;
  const std::vector<ExprId> outer = outer_reductions(nest);
  return outer.size() == 1 && (loops_of(nest.reduction_at(outer[0])) & only_loop(loop)) != 0;
}

std::vector<Node> add_in_blocks(Graph& graph, const std::vector<BlockedNest>& parts, int64_t rows,
                                bool stores_table) {
  std::vector<BlockedNest> kept;
  std::ranges::copy_if(parts, std::back_inserter(kept), &BlockedNest::is_kept);
  std::ranges::stable_partition(kept, &BlockedNest::reduces_rows);
  ValueIds carries;
  for (const BlockedNest& part : kept) {
    if (part.reduces_rows()) carries.push_back(add_identities(graph, part));
  }
  const int64_t extent = parts[0].row_count();
  std::vector<ValueIds> pieces(kept.size());
  for (const RowBlocks blocks :
       {RowBlocks{0, extent / rows, rows}, RowBlocks{extent / rows * rows, 1, extent % rows}}) {
    if (blocks.rows == 0) continue;
    const ValueIds results = BlockLoop(graph, blocks).add(parts, carries, stores_table);
    std::copy_n(results.begin(), carries.size(), carries.begin());
    for (size_t i = 0; i < kept.size(); ++i) pieces[i].push_back(results[i]);
  }
  std::vector<Node> joined;
  for (size_t i = 0; i < kept.size(); ++i) joined.push_back(joined_blocks(graph, kept[i], pieces[i]));
  return joined;
}

}  // namespace weft::compiler
