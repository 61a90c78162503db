#include "backends/gpu/tiles/table_call.hpp"

#include <algorithm>

#include "backends/gpu/tiles/factor.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

// For each expression, whether it comes from a product.
std::vector<bool> from_products(const Table& table) {
  const Nest& draft = table.builder.draft();
  std::vector<bool> found(draft.code.size());
  for (const TableProduct& product : table.products) found[product.value.id] = true;
  for (size_t id = 0; id < found.size(); ++id)
    for_each_argument(draft, id, [&](ExprId used) { found[id] = found[id] || found[used]; });
  return found;
}

// A table that is not stored need not be rounded, unless its values are compared with ones that were.
bool needs_roundings(const Table& table, const Graph& graph) {
  const auto& code = table.builder.draft().code;
  const std::vector<bool> is_computed = from_products(table);
  for (size_t id = 0; id < code.size(); ++id) {
    if (is_computed[id] && is_comparison(code[id].op) && code[code[id].args[0]].op != Op::constant &&
        code[code[id].args[1]].op != Op::constant)
      return true;
  }
  return std::ranges::any_of(table.sinks, [&](const TableSink& sink) {
    return sink.combine != Op::add && is_half(graph.values[sink.value].dtype);
  });
}

}  // namespace

// One nest of the definition. Its sources are the definition's values.
class TableCall::Part {
 public:
  explicit Part(TableCall& call)
      : call_(call),
        draft_(call.table_.builder.draft()),
        is_computed_(from_products(call.table_)),
        parts_(builder.loop(call.parts_)),
        loops_(own_loops()),
        copy_(
            builder, draft_, indices(),
            [this](const Read& read, const Exprs& subscripts) { return input(read, subscripts); },
            [this](ExprId id) { return changed(id); }) {}

  Expr operator()(Expr value) { return copy_(value.id); }
  Exprs loops(const std::vector<int>& axes) const {
    Exprs found;
    for (const int axis : axes) found.push_back(axis == parts_axis ? parts_ : loops_[axis]);
    return found;
  }
  Type type(DType dtype, const std::vector<int>& axes) const {
    Type found{dtype, {}};
    for (const int axis : axes) found.shape.push_back(call_.extent_of(axis));
    return found;
  }
  Expr read(const Inner& inner) {
    return builder.read(inner.value, call_.types_.at(inner.value), loops(inner.axes));
  }

  Builder builder;
  Expr total;

 private:
  Exprs own_loops() {
    Exprs found;
    for (int axis = 0; axis < std::ssize(draft_.extents); ++axis)
      found.push_back(builder.loop(call_.extent_of(axis)));
    return found;
  }

  Exprs indices() const {
    Exprs found = loops_;
    found[call_.along_] = parts_ * call_.extent_of(call_.along_) + found[call_.along_];
    return found;
  }

  Expr input(const Read& read, const Exprs& subscripts) {
    const Builder::Source& source = call_.table_.builder.sources()[read.input];
    return builder.read(source.value, source.type, subscripts, {read.view, read.padded});
  }

  Expr changed(ExprId id) {
    if (id == call_.table_.total.id) return total;
    if (const auto inner = call_.inner_.find(id); inner != call_.inner_.end()) return read(inner->second);
    const auto& [op, dtype, args, payload] = draft_.code[id];
    // The rounding of a tanh stays, to tell the kernel that it may be rough.
    const bool rounds = op == Op::round_bfloat16 || op == Op::round_float16;
    if (rounds && is_computed_[id] && !call_.keeps_roundings_ && draft_.code[args[0]].op != Op::tanh)
      return copy_(args[0]);
    if (op != Op::div || is_computed_[args[1]]) return {};
    const Expr dividend = copy_(args[0]);
    return dividend * (1 / copy_(args[1]));
  }

  TableCall& call_;
  const Nest& draft_;
  std::vector<bool> is_computed_;
  Expr parts_;
  Exprs loops_;
  Copier copy_;
};

TableCall::TableCall(Table& table, const Graph& graph, std::vector<const TableSink*> sinks, int64_t parts)
    : table_(table),
      graph_(graph),
      sinks_(std::move(sinks)),
      along_(sinks_[0]->along),
      parts_(parts),
      keeps_roundings_(needs_roundings(table, graph)) {
  if (parts > 1) axes_.push_back(parts_axis);
  for (int axis = 0; axis + 1 < table.last_axis(); ++axis) axes_.push_back(axis);
  axes_.insert(axes_.end(), {table.across(along_), along_});
  const auto is_needed = [&](const TableProduct& product) {
    return std::ranges::any_of(
        sinks_, [&](const TableSink* sink) { return table.depends_on(sink->term, product.value); });
  };
  for (const TableProduct& product : table.products) {
    if (is_needed(product)) add_product(product);
  }
  std::vector<const TableSink*> rest = sinks_;
  if (const TableSink& peak = *sinks_[0]; peak.peak >= 0) {
    add_table({&peak});
    inner_[peak.term.id] = {terms_[&peak], axes_};
    add_sink(peak);
    rest.erase(rest.begin());
  }
  add_table(rest);
  for (const TableSink* sink : rest) add_sink(*sink);
  definition_ = std::make_shared<const Graph>(definition_from(graph, nodes_, outputs_, inputs_));
}

int64_t TableCall::extent_of(int axis) const {
  return axis == parts_axis ? parts_ : table_.builder.draft().extents[axis] / (axis == along_ ? parts_ : 1);
}

std::vector<int> TableCall::order_of(const TableSink& sink) const {
  if (sink.kind == TableSink::Kind::store) return axes_;
  std::vector<int> order(axes_.begin(), axes_.end() - 1);
  const auto stride = [&](int axis) {
    return axis == parts_axis || sink.strides[axis] == 0 ? INT64_MAX : sink.wanted_strides[axis];
  };
  std::ranges::stable_sort(order, std::greater(), stride);
  if (sink.width) order.push_back(static_cast<int>(table_.builder.draft().code[sink.width.id].payload));
  return order;
}

ValueIds TableCall::add_node(Node node) {
  for (const Type& type : node.operation->outputs) {
    node.outputs.push_back(-2 - static_cast<ValueId>(types_.size()));
    types_[node.outputs.back()] = type;
  }
  return nodes_.emplace_back(std::move(node)).outputs;
}

void TableCall::add_product(const TableProduct& product) {
  Part part(*this);
  const int side = along_ == table_.last_axis() ? 1 : 0;
  const Expr of_rows = part(product.factors[1 - side]), term = of_rows * part(product.factors[side]);
  const Expr sum = part.builder.reduce(Op::add, {part(product.depth)}, term);
  inner_[product.value.id] = {
      add_node(part.builder.finish(part.loops(axes_), {sum}, {part.type(float32, axes_)}))[0], axes_};
}

void TableCall::add_table(const std::vector<const TableSink*>& sinks) {
  Part part(*this);
  Exprs results;
  std::vector<Type> types;
  for (const TableSink* sink : sinks) {
    results.push_back(part(sink->term));
    const bool is_stored = sink->kind == TableSink::Kind::store;
    types.push_back(part.type(
        is_stored ? graph_.values[sink->value].dtype : (sink->width ? table_.dtype : float32), axes_));
  }
  const ValueIds values = add_node(part.builder.finish(part.loops(axes_), results, types));
  for (size_t i = 0; i < sinks.size(); ++i) terms_[sinks[i]] = values[i];
}

void TableCall::add_sink(const TableSink& sink) {
  if (sink.kind == TableSink::Kind::store) return outputs_.push_back(terms_[&sink]);
  const ExprId own_read = table_.read_of(sink, graph_).id;
  Part part(*this);
  const Expr term = part.read({terms_[&sink], axes_});
  part.total =
      part.builder.reduce(sink.combine, part.loops({along_}), sink.width ? term * part(sink.factor) : term);
  const std::vector<int> order = order_of(sink);
  const bool finishes = is_finished(sink);
  const Expr result = finishes ? part(sink.result) : part.total;
  const Type type = part.type(finishes ? graph_.values[sink.value].dtype : float32, order);
  outputs_.push_back(add_node(part.builder.finish(part.loops(order), {result}, {type}))[0]);
  if (sink.peak >= 0) inner_[own_read] = {outputs_.back(), order};
}

void TableCall::add_to(Graph& graph) const {
  const std::vector<Type> types = definition_->types_of(definition_->outputs);
  const Call call{calls::Tiles{calls::Tiles::Form::pairs, 1, 1}, definition_};
  const ValueIds outputs = graph.add({make_operation(call, graph.types_of(inputs_), types), inputs_});
  for (size_t i = 0; i < sinks_.size(); ++i) {
    const TableSink& sink = *sinks_[i];
    graph.set_origin(outputs[i], graph.origin_of(sink.value));
    SinkNest nest(table_, sink);
    Exprs subscripts, summed;
    for (const int axis : order_of(sink)) {
      const bool is_width = axis > table_.last_axis();
      subscripts.push_back(axis == parts_axis ? nest.builder.loop(parts_)
                                              : nest(is_width ? sink.width : table_.axes[axis]));
      if (axis == parts_axis || (!is_width && sink.strides[axis] == 0)) summed.push_back(subscripts.back());
    }
    const Expr stored = nest.builder.read(outputs[i], types[i], subscripts);
    graph.nodes.push_back(nest.finish(
        is_finished(sink) ? stored
                          : nest.with_total(sink.result, nest.builder.reduce(sink.combine, summed, stored)),
        graph));
  }
}

}  // namespace weft::gpu
