#include "backends/gpu/tiles/table.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/gpu/tiles/pairs.hpp"
#include "backends/gpu/tiles/rows.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/contraction.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

constexpr size_t most_table_nodes = 96, most_table_expressions = 1500;
constexpr int64_t shortest_table_axis = 16;
constexpr ValueId total_placeholder = -2;

std::optional<Contraction> short_product(const Operation& operation) {
  const Nest* nest = operation.nest();
  const std::optional<Contraction> product =
      nest != nullptr && nest->results.size() == 1 ? match_contraction(*nest) : std::nullopt;
  if (!product || nest->reductions[0].loops.size() != 1 || product->k.extent > widest_totals)
    return std::nullopt;
  const DType dtype = operation.inputs[product->a_input].dtype;
  const bool fits = is_half(dtype) && operation.inputs[product->b_input].dtype == dtype &&
                    std::min(product->m.extent, product->n.extent) >= shortest_table_axis;
  return fits ? product : std::nullopt;
}

// One try, with the batch cut into certain axes. It may find that one of them must be cut again.
class TableFinder {
 public:
  struct Cut {
    size_t axis;
    int64_t inner;
  };

  TableFinder(const Graph& graph, const std::vector<int>& producers,
              const std::vector<std::vector<int>>& readers, Table& table)
      : graph_(graph), producers_(producers), readers_(readers), table_(table), b_(table.builder) {}

  bool find(int seed, const Shape& strides) {
    table_.axes = b_.loops(table_.shape);
    table_.total = b_.read(total_placeholder, {float32, {}}, {});
    strides_[graph_.nodes[seed].outputs[0]] = strides;
    std::set<int> pending{seed};
    std::vector<int> others;
    while (!pending.empty() && strides_.size() <= most_table_nodes) {
      const int index = pending.extract(pending.begin()).value();
      if (index != seed && !add_member(graph_.nodes[index])) {
        others.push_back(index);
        continue;
      }
      const std::vector<int>& next = readers_[graph_.nodes[index].outputs[0]];
      pending.insert(next.begin(), next.end());
    }
    const auto multiplies = [&](int node) {
      const Nest* nest = graph_.nodes[node].operation->nest();
      return nest != nullptr && nest->reductions.size() == 1 && nest->reads.size() > 1;
    };
    if (!pending.empty() || std::ranges::none_of(others, multiplies)) return false;

    std::set<ValueId> stored(graph_.outputs.begin(), graph_.outputs.end());
    for (const int node : others) {
      if (!add_sink(graph_.nodes[node]))
        stored.insert(graph_.nodes[node].inputs.begin(), graph_.nodes[node].inputs.end());
    }
    for (const ValueId value : stored) {
      if (strides_.contains(value)) add_store(value);
    }
    for (TableSink& sink : table_.sinks) sink.wanted_strides = strides_after_views(sink);
    std::ranges::sort(table_.sinks, {}, [&](const TableSink& sink) { return producers_[sink.value]; });
    return !failed_ && std::ranges::count(table_.sinks, TableSink::Kind::product, &TableSink::kind) > 0;
  }

  std::optional<Cut> cut;

 private:
  // For each of the table's axes: the loop of a nest that it lies in, and its stride there.
  struct Placement {
    Node node;
    std::vector<std::pair<int, int64_t>> loops;
  };

  void want_cut(const Shape& strides, const Shape& boundaries) {
    for (size_t axis = 0; axis + 2 < table_.shape.size() && !cut; ++axis) {
      for (const int64_t boundary : boundaries) {
        const int64_t inner =
            strides[axis] > 0 && boundary % strides[axis] == 0 ? boundary / strides[axis] : 0;
        if (inner > 1 && inner < table_.shape[axis] && table_.shape[axis] % inner == 0) cut = {axis, inner};
      }
    }
  }

  // The read must take each element of the value once.
  std::optional<Placement> place(Node node, const std::map<ValueId, Shape>& known) {
    node.operation = coalesce_loops(node.operation);
    const Nest& nest = *node.operation->nest();
    const auto read = std::ranges::find_if(
        nest.reads, [&](const Read& each) { return known.contains(node.inputs[each.input]); });
    if (read == nest.reads.end()) return std::nullopt;
    const Strided address = strided_address(nest, *read);
    if (read->padded || address.offset != 0 || !address.indirect.empty()) return std::nullopt;
    const Shape& strides = known.at(node.inputs[read->input]);
    Placement found{node};
    Shape covered(nest.extents.size(), 1);
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      int loop = 0;
      const int64_t extent =
          axis < table_.shape.size() ? table_.shape[axis] : widths_.at(node.inputs[read->input]);
      const auto holds = [&](int64_t stride) {
        return stride > 0 && strides[axis] % stride == 0 &&
               strides[axis] * extent <= stride * nest.extents[loop];
      };
      while (strides[axis] != 0 && loop < std::ssize(covered) && !holds(address.strides[loop])) ++loop;
      if (loop == std::ssize(covered)) {
        want_cut(strides, address.strides);
        return std::nullopt;
      }
      found.loops.emplace_back(loop, strides[axis] == 0 ? 0 : strides[axis] / address.strides[loop]);
      if (strides[axis] != 0) covered[loop] *= extent;
    }
    for (size_t loop = 0; loop < covered.size(); ++loop) {
      if (address.strides[loop] != 0 && covered[loop] != nest.extents[loop]) return std::nullopt;
    }
    return found;
  }

  static Shape strides_in_result(const Placement& placement) {
    const Nest& nest = *placement.node.operation->nest();
    const Shape own = row_major_strides(nest.domain());
    Shape strides;
    for (const auto& [loop, stride] : placement.loops)
      strides.push_back(loop < nest.rank ? own[loop] * stride : 0);
    return strides;
  }

  bool add_member(const Node& node) {
    if (!is_elementwise(node) || node.operation->outputs[0].size() != element_count(table_.shape))
      return false;
    const std::optional<Placement> placement = place(node, strides_);
    if (placement) strides_[node.outputs[0]] = strides_in_result(*placement);
    return placement.has_value();
  }

  // Loops of one length are the same loop, so that a matrix that is read twice is the same expression.
  Expr inner_loop(int64_t extent) {
    Expr& loop = inner_loops_[extent];
    return loop ? loop : loop = b_.loop(extent);
  }

  bool is_plain_factor(Expr factor) const {
    const Nest& draft = b_.draft();
    if (draft.code[factor.id].op != Op::read) return false;
    const Read& read = draft.read_at(factor.id);
    const Builder::Source& source = b_.sources()[read.input];
    return !read.padded && source.value >= 0 && source.type.dtype == table_.dtype &&
           strided_address(draft, read).indirect.empty();
  }

  // The one of the last two axes that it depends on, or else -1.
  int side_of(Expr value) const {
    const int last = table_.last_axis();
    const bool first = table_.depends_on(value, table_.axes[last - 1]),
               second = table_.depends_on(value, table_.axes[last]);
    return first == second ? -1 : last - (first ? 1 : 0);
  }

  bool add_sink(const Node& original) {
    const Nest* nest = original.operation->nest();
    if (nest == nullptr || nest->reductions.size() != 1 || nest->results.size() != 1) return false;
    const std::optional<Placement> placement = place(original, strides_);
    if (!placement) return false;
    const Node& node = placement->node;
    nest = node.operation->nest();
    const ExprId reduction = outer_reductions(*nest)[0];
    TableSink sink{TableSink::Kind::reduction, node.outputs[0], table_.last_axis(),
                   nest->reductions[0].combine};
    if (nest->code[reduction].dtype != float32 ||
        (sink.combine != Op::add && sink.combine != Op::max && sink.combine != Op::min))
      return false;
    sink.strides = strides_in_result(*placement);
    Exprs indices(nest->extents.size());
    for (size_t axis = 0; axis < table_.axes.size(); ++axis) {
      const auto [loop, stride] = placement->loops[axis];
      indices[loop] = (indices[loop] ? indices[loop] : b_.integer(0)) + table_.axes[axis] * stride;
    }
    for (int loop = 0; loop < std::ssize(indices); ++loop) {
      if (indices[loop]) continue;
      if (sink.width || loop >= nest->rank || nest->extents[loop] > widest_totals || sink.combine != Op::add)
        return false;
      indices[loop] = sink.width = inner_loop(nest->extents[loop]);
      sink.strides.push_back(row_major_strides(nest->domain())[loop]);
    }
    const bool had_failed = failed_;
    Copier copy(b_, *nest, indices, reads_of(node),
                [&](ExprId id) { return id == reduction ? table_.total : Expr{}; });
    sink.term = copy(nest->code[reduction].args[0]);
    sink.result = copy(nest->results[0]);
    if (sink.strides[sink.along] != 0) sink.along = table_.across(sink.along);
    const bool is_usable = !failed_ &&
                           (sink.width.empty() || separate_factor(sink, node.operation->outputs[0].dtype)) &&
                           sink.strides[sink.along] == 0 &&
                           std::ranges::none_of(table_.products, [&](const TableProduct& product) {
                             return table_.depends_on(sink.result, product.value);
                           });
    failed_ = had_failed;
    if (is_usable) table_.sinks.push_back(sink);
    return is_usable;
  }

  bool separate_factor(TableSink& sink, DType result) {
    const Instruction whole = b_.draft().code[sink.term.id];
    Factors factors(sink.term);
    const auto is_wide = [&](const Factors::Item& item) { return table_.depends_on(item.value, sink.width); };
    const auto wide = std::ranges::find_if(factors.items, is_wide);
    if (std::ranges::count_if(factors.items, is_wide) != 1 || wide->use != Factors::times ||
        !is_plain_factor(wide->value))
      return false;
    sink.kind = TableSink::Kind::product;
    sink.factor = wide->value;
    sink.along = side_of(sink.factor);
    factors.items.erase(wide);
    const auto own = std::ranges::find(whole.args, sink.factor.id) - whole.args.begin();
    sink.term = whole.op == Op::mul && own < 2 ? Expr{&b_, whole.args[1 - own]}
                                               : factors.applied_to(b_.real(1, float32));
    // Tensor cores round the term. That must be the program's own rounding, or be lost in that of the result.
    return sink.along >= 0 && (b_.cast(sink.term, table_.dtype).id == sink.term.id ||
                               (table_.dtype == bfloat16 && result == bfloat16));
  }

  void add_store(ValueId value) {
    const Shape& strides = strides_.at(value);
    const int last = table_.last_axis();
    Affine address;
    for (size_t axis = 0; axis < strides.size(); ++axis)
      address.add(b_.to_affine(table_.axes[axis]), strides[axis]);
    const Expr term = element(value, address);
    table_.sinks.push_back({.value = value,
                            .along = strides[last] < strides[last - 1] ? last : last - 1,
                            .term = term,
                            .result = table_.total,
                            .strides = strides});
  }

  Copier::ReadRule reads_of(const Node& node, bool only_views = false) {
    return [this, node, only_views](const Read& read, const Exprs& subscripts) {
      const ValueId value = node.inputs[read.input];
      Read seen{.view = read.view};
      for (const Expr subscript : subscripts) seen.subscripts.push_back(b_.to_affine(subscript));
      if (!read.padded) return element(value, flat_address(seen), only_views);
      failed_ |= strides_.contains(value);
      return b_.read(value, graph_.values[value], subscripts, {read.view, true});
    };
  }

  // Whether an array of the table's size comes from products and from smaller arrays alone.
  bool is_virtual(ValueId value, int depth = 0) {
    if (producers_[value] == no_node || depth > 16) return false;
    if (const auto found = is_virtual_.find(value); found != is_virtual_.end()) return found->second;
    const Node& node = graph_.nodes[producers_[value]];
    const auto is_light = [&](ValueId input) {
      return graph_.values[input].size() != graph_.values[value].size() || is_virtual(input, depth + 1);
    };
    const bool found =
        short_product(*node.operation) ||
        (is_elementwise(node) && !has_checks(*node.operation) && std::ranges::all_of(node.inputs, is_light));
    return is_virtual_[value] = found;
  }

  bool is_worth_inlining(ValueId value, const Affine& address, bool only_views) {
    if (producers_[value] == no_node) return false;
    const Node& node = graph_.nodes[producers_[value]];
    if (is_view(*node.operation)) return true;
    if (only_views) return false;
    const Expr place = b_.from_affine(address);
    const int last = table_.last_axis();
    const bool is_of_pairs =
        table_.depends_on(place, table_.axes[last]) && table_.depends_on(place, table_.axes[last - 1]);
    if (is_of_pairs && graph_.values[value].size() == element_count(table_.shape)) return is_virtual(value);
    // A mask tells which tiles it hides only if it is seen to come from indices.
    if (!is_elementwise(node) || has_checks(*node.operation) || work_per_element(*node.operation) > 8)
      return false;
    const Nest& nest = *node.operation->nest();
    const auto is_direct = [&](const Read& read) { return strided_address(nest, read).indirect.empty(); };
    return (is_of_pairs || !is_floating(graph_.values[value].dtype)) &&
           std::ranges::all_of(nest.reads, is_direct);
  }

  Expr element(ValueId value, const Affine& address, bool only_views = false) {
    const Expr place = b_.from_affine(address);
    const std::tuple key(value, place.id, only_views);
    if (const auto found = elements_.find(key); found != elements_.end()) return found->second;
    const bool is_member = strides_.contains(value);
    Expr found;
    if (b_.draft().code.size() < most_table_expressions &&
        (is_member ? !only_views : is_worth_inlining(value, address, only_views)))
      found = computed(graph_.nodes[producers_[value]], place, only_views);
    failed_ |= is_member && found.empty();
    if (found.empty()) found = table_.read(value, graph_.values[value], address);
    if (!failed_) elements_[key] = found;
    return found;
  }

  Expr computed(const Node& original, Expr place, bool only_views) {
    const Type& type = original.operation->outputs[0];
    const std::optional<Located> located = locate(b_, original, {type.size()}, {place});
    if (!located) {
      const Shape strides =
          strided_address(b_.draft(), {.view = {type.size()}, .subscripts = {b_.to_affine(place)}}).strides;
      want_cut(strides, row_major_strides(coalesce_loops(original.operation)->nest()->domain()));
      return {};
    }
    const Nest& nest = *located->node.operation->nest();
    const ExprId sum = nest.reductions.empty() ? no_expr : outer_reductions(nest)[0];
    const Expr product = sum == no_expr ? Expr{} : product_at(*located, sum);
    if (sum != no_expr && product.empty()) return {};
    Copier copy(b_, nest, located->indices, reads_of(located->node, only_views),
                [&](ExprId id) { return id == sum ? product : Expr{}; });
    return b_.cast(copy(nest.results[0]), type.dtype);
  }

  Expr product_at(const Located& located, ExprId sum) {
    const Nest& nest = *located.node.operation->nest();
    Exprs indices = located.indices;
    TableProduct product{.depth = indices.emplace_back(inner_loop(nest.extents.back()))};
    Copier copy(b_, nest, indices, reads_of(located.node, true));
    for (const int i : {0, 1}) {
      const Expr factor = copy(nest.code[nest.code[sum].args[0]].args[i]);
      if (!is_plain_factor(factor) || side_of(factor) < 0) return {};
      product.factors[side_of(factor) == table_.last_axis() ? 1 : 0] = factor;
    }
    if (product.factors[0].empty() || product.factors[1].empty()) return {};
    for (const TableProduct& known : table_.products) {
      if (std::ranges::equal(known.factors, product.factors, {}, &Expr::id, &Expr::id)) return known.value;
    }
    product.value = b_.read(total_placeholder - 1 - static_cast<ValueId>(table_.products.size()),
                            {float32, table_.shape}, table_.axes);
    return table_.products.emplace_back(product).value;
  }

  // Storing a product as its reader wants it spares a transposition.
  Shape strides_after_views(const TableSink& sink) {
    Shape strides = sink.strides;
    for (ValueId value = sink.width ? sink.value : no_value; value != no_value;) {
      const std::map<ValueId, Shape> known{{value, strides}};
      widths_[value] = table_.extent_of(sink.width);
      for (const int index : readers_[std::exchange(value, no_value)]) {
        const Node& reader = graph_.nodes[index];
        const bool rearranges = is_view(*reader.operation) &&
                                reader.operation->outputs[0].size() == graph_.values[sink.value].size();
        if (const auto placement = rearranges && value == no_value ? place(reader, known) : std::nullopt) {
          strides = strides_in_result(*placement);
          value = reader.outputs[0];
        }
      }
    }
    return strides;
  }

  const Graph& graph_;
  const std::vector<int>& producers_;
  const std::vector<std::vector<int>>& readers_;
  Table& table_;
  Builder& b_;
  std::map<ValueId, Shape> strides_;  // of the table's axes, in each value that is computed from the seed
  std::map<ValueId, int64_t> widths_;
  std::map<int64_t, Expr> inner_loops_;
  std::map<std::tuple<ValueId, ExprId, bool>, Expr> elements_;
  std::map<ValueId, bool> is_virtual_;
  bool failed_ = false;
};

}  // namespace

bool Table::has_other_sums(const TableSink& sink) const { return std::ranges::count(sink.strides, 0) > 1; }

Expr Table::read(ValueId value, const Type& type, const Affine& address) {
  return builder.read(value, type, {builder.from_affine(address)}, {Shape{type.size()}});
}

Expr Table::read_of(const TableSink& sink, const Graph& graph) {
  Affine address;
  for (size_t axis = 0; axis < sink.strides.size(); ++axis)
    address.add(builder.to_affine(axis < axes.size() ? axes[axis] : sink.width), sink.strides[axis]);
  return read(sink.value, graph.values[sink.value], address);
}

SinkNest::SinkNest(const Table& table, const TableSink& sink)
    : table_(table), sink_(sink), loops_(builder.loops(table.builder.draft().extents)) {}

Expr SinkNest::with_total(Expr value, Expr total) {
  const auto read = [&](const Read& each, const Exprs& subscripts) {
    const Builder::Source& source = table_.builder.sources()[each.input];
    return source.value == total_placeholder
               ? total
               : builder.read(source.value, source.type, subscripts, {each.view, each.padded});
  };
  return Copier(builder, table_.builder.draft(), loops_, read)(value.id);
}

Node SinkNest::finish(Expr result, const Graph& graph) {
  std::map<int64_t, Expr, std::greater<>> by_stride;
  for (size_t axis = 0; axis < sink_.strides.size(); ++axis) {
    if (sink_.strides[axis] != 0)
      by_stride[sink_.strides[axis]] = axis < table_.axes.size() ? loops_[axis] : (*this)(sink_.width);
  }
  Exprs domain;
  for (const auto& [stride, loop] : by_stride) domain.push_back(loop);
  Node node = builder.finish(domain, {result}, {graph.values[sink_.value]});
  node.outputs = {sink_.value};
  return node;
}

std::unique_ptr<Table> table_from(const Graph& graph, int seed, const std::vector<int>& producers,
                                  const std::vector<std::vector<int>>& readers) {
  const Operation& operation = *graph.nodes[seed].operation;
  std::optional<Contraction> product = short_product(operation);
  // A narrow layer is better off in a row network.
  if (!product ||
      (product->batches.empty() && product->n.extent <= widest_row && product->m.extent > 8 * widest_row))
    return nullptr;
  std::vector<Contraction::Axis> axes = product->batches;
  axes.insert(axes.end(), {product->m, product->n});
  while (true) {
    auto table = std::make_unique<Table>();
    table->dtype = operation.inputs[product->a_input].dtype;
    Shape strides;
    for (const Contraction::Axis& axis : axes) {
      table->shape.push_back(axis.extent);
      strides.push_back(axis.out);
    }
    TableFinder finder(graph, producers, readers, *table);
    const bool is_found = finder.find(seed, strides);
    if (!finder.cut) return is_found ? std::move(table) : nullptr;
    const auto [axis, inner] = *finder.cut;
    const Contraction::Axis whole = std::exchange(axes[axis], {.extent = inner, .out = axes[axis].out});
    axes.insert(axes.begin() + static_cast<int64_t>(axis),
                {.extent = whole.extent / inner, .out = whole.out * inner});
  }
}

}  // namespace weft::gpu
