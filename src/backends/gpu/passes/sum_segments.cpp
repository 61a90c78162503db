// With its entries sorted by row, a scatter-add is a sum over each row's segment: an ordinary nest, whose
// loop stops at the segment's end. So it reads through whatever computes the updates, and takes an epilogue.
//
// A long segment would hold up the rest. The entries are therefore also summed in chunks, those chunks in
// chunks, and so on. A segment adds what lies outside its whole chunks, and leaves those to the next level.
#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "backends/gpu/passes/passes.hpp"
#include "backends/gpu/passes/row_sorts.hpp"
#include "backends/gpu/passes/tables.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

constexpr int64_t chunk = 32, longest_unchunked = 128;
// Narrower rows gain nothing from a table of what they share.
constexpr int64_t least_hoisted_width = 8;

Expr divided(Expr x, int64_t power_of_two) {
  return apply(Op::shift_right, x, constant_like(x, std::countr_zero(static_cast<uint64_t>(power_of_two))));
}

// Of entries, or of the chunks of some level.
struct Segment {
  Expr begin, end;

  Segment whole_chunks(int64_t size) const { return {divided(begin + (size - 1), size), divided(end, size)}; }
  Segment only_from(Expr place) const { return {begin, select(begin == place, end, begin)}; }
};

class SegmentSums {
 public:
  // Takes the node's last input, and the order of its rows.
  SegmentSums(Graph& graph, const Node& node, const Sorted& rows)
      : graph_(graph),
        updates_(node.inputs.back()),
        type_(node.operation->inputs.back()),
        count_(type_.shape[0]),
        height_(node.operation->outputs[0].shape[0]),
        width_(type_.shape[1]),
        order_(rows.order),
        sorted_(rows.keys) {}

  /// The updates in sorted order, which only the sums or the stores read.
  ValueId terms() const { return terms_; }

  ValueId for_each_row() {
    TableBuilder b(graph_, {height_ + 1});
    const ValueId starts = b.store(entries_before(b, b.i[0]), position_type());
    const auto of_row = [=](TableBuilder& at, Expr row) {
      return Segment{at.position(starts, row), at.position(starts, row + 1)};
    };
    covering_ = [=, this](TableBuilder& at, Expr entry) { return of_row(at, at.position(sorted_, entry)); };
    return sums(height_, of_row);
  }

  // Each update becomes a positive key that ranks it, so that the first of equals and then a NaN come out on
  // top. The greatest key of a segment names its winner.
  ValueId winners(bool largest) {
    constexpr int64_t places = int64_t{1} << 31, sign = int64_t{1} << 31;
    TableBuilder b(graph_, type_.shape);
    const Expr value = b.at(updates_, b.i, {type_.shape}),
               size = cast(apply(Op::bits, apply(Op::abs, value)), int64);
    const Expr rank =
        select(value == value, select(largest ? value < 0.0 : value > 0.0, sign - size, sign + size),
               b.integer(2 * sign - 1));
    updates_ = b.store(rank * places + (places - 1 - b.i[0]));
    type_.dtype = int64;
    combine_ = Op::max;
    const ValueId keys = for_each_row();
    TableBuilder named(graph_, {height_, width_});
    const Expr key = named.at(keys, named.i);
    return named.store(select(key > 0, places - 1 - (key & named.integer(places - 1)), -1));
  }

  // What each entry's row holds in the end. Entries with one row agree, so their stores need no order.
  ValueId for_each_entry(ValueId matrix, bool adds) {
    TableBuilder bounds(graph_, {count_});
    const Expr own = bounds.position(sorted_, bounds.i[0]);
    const ValueId begins = bounds.store(entries_before(bounds, own), position_type());
    const ValueId ends = bounds.store(entries_before(bounds, own + 1), position_type());
    covering_ = [=](TableBuilder& at, Expr entry) {
      return Segment{at.position(begins, entry), at.position(ends, entry)};
    };
    const ValueId totals =
        adds ? sums(count_,
                    [&](TableBuilder& at, Expr entry) { return covering_(at, entry).only_from(entry); })
             : no_value;
    TableBuilder b(graph_, type_.shape);
    const Segment segment = covering_(b, b.i[0]);
    if (!adds) {
      return terms_ = b.store(b.at(updates_, {b.position(order_, segment.end - 1), b.i[1]}, {type_.shape}),
                              type_.dtype);
    }
    const Expr old = b.at(matrix, {b.position(sorted_, b.i[0]), b.i[1]}, {Shape{height_, width_}});
    return b.store(old + b.at(totals, {segment.begin, b.i[1]}), type_.dtype);
  }

 private:
  using SegmentOf = std::function<Segment(TableBuilder&, Expr)>;

  DType position_type() const { return count_ < INT32_MAX ? int32 : int64; }

  // A binary search with its steps written out. The first leaves a power of two of answers, at either end.
  Expr entries_before(TableBuilder& b, Expr row) const {
    Expr count = b.integer(0);
    const auto first = static_cast<int64_t>(std::bit_floor<uint64_t>(count_));
    for (int64_t step = first; step > 0; step /= 2) {
      const Expr is_past = b.position(sorted_, count + (step - 1)) < row;
      count = select(is_past, count + (step == first ? count_ - first + 1 : step), count);
    }
    return count;
  }

  ValueId sums(int64_t rows, const SegmentOf& segment_of) {
    TableBuilder b(graph_, type_.shape);
    terms_ = b.store(b.at(updates_, {b.position(order_, b.i[0]), b.i[1]}, {type_.shape}), type_.dtype);
    return sums_of(terms_, 1, rows, segment_of, type_.dtype);
  }

  // Steps past the length read a place that the sum has read already.
  Expr bounded_sum(TableBuilder& b, ValueId values, int64_t most, Expr length,
                   const std::function<Expr(Expr)>& place) const {
    const Expr k = b.loop(most), counts = k < length;
    const Expr term = b.at(values, {place(select(counts, k, 0.0)), b.i[1]});
    return b.reduce(combine_, {k},
                    select(counts, term, b.constant(identity(combine_, term.dtype()), term.dtype())));
  }

  // Each row of `values` is the sum of `size` entries.
  ValueId sums_of(ValueId values, int64_t size, int64_t rows, const SegmentOf& segment_of, DType dtype) {
    const int64_t count = count_ / size;
    TableBuilder b(graph_, {rows, width_});
    const Segment own = segment_of(b, b.i[0]);
    const auto inside = [count](Expr place) {
      return apply(Op::min, place, constant_like(place, count - 1));
    };
    if (count <= longest_unchunked) {
      const auto most = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
      return b.store(
          bounded_sum(b, values, most, own.end - own.begin, [&](Expr k) { return inside(own.begin + k); }),
          dtype);
    }
    const SegmentOf around = [&](TableBuilder& at, Expr place) {
      return covering_(at, place * (size * chunk)).whole_chunks(size * chunk);
    };
    TableBuilder next(graph_, {count / chunk, width_});
    const Expr length = cast(next.i[0] < around(next, next.i[0]).end, int64) * chunk;
    const ValueId chunks =
        next.store(bounded_sum(next, values, chunk, length, [&](Expr k) { return next.i[0] * chunk + k; }));
    const ValueId rest = sums_of(
        chunks, size * chunk, count / chunk,
        [&](TableBuilder& at, Expr place) { return around(at, place).only_from(place); },
        compute_type(dtype));

    const Segment whole = own.whole_chunks(chunk);
    const Expr skipped = apply(Op::max, whole.end - whole.begin, b.integer(0)) * chunk,
               head = whole.begin * chunk - own.begin;
    const Expr outside = bounded_sum(b, values, 2 * chunk, own.end - own.begin - skipped, [&](Expr k) {
      return inside(own.begin + k + select(k < head, 0.0, skipped));
    });
    return b.store(apply(combine_, outside,
                         b.at(rest, {select(skipped > 0, whole.begin, -1), b.i[1]}, {.padded = true})),
                   dtype);
  }

  Graph& graph_;
  ValueId updates_;
  Type type_;
  int64_t count_, height_, width_;
  ValueId order_, sorted_, terms_ = no_value;
  Op combine_ = Op::add;
  SegmentOf covering_;  // the segment in which an entry lies
};

// What a whole row shares and has to look up, such as its source in a gather.
ExprId choose_lookup(const Nest& nest, const std::vector<LoopSet>& free) {
  if (nest.rank < 2 || nest.extents[nest.rank - 1] < least_hoisted_width) return no_expr;
  std::vector<bool> looks_up(nest.code.size());
  ExprId found = no_expr;
  for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
    looks_up[id] = nest.code[id].op == Op::read && !strided_address(nest, nest.read_at(id)).indirect.empty();
    for_each_argument(nest, id, [&](ExprId argument) { looks_up[id] = looks_up[id] || looks_up[argument]; });
    if (looks_up[id] && free[id] < only_loop(nest.rank - 1) && (free[id] & only_loop(0)) != 0) found = id;
  }
  return found;
}

OperationPtr storing_rows(const Operation& update, const Type& rows) {
  const std::vector<Type> inputs{update.inputs[0], rows, update.inputs[2]};
  Graph definition;
  for (const Type& type : inputs) definition.add_input(type);
  const ValueIds& given = definition.inputs;
  definition.outputs = {with_rows_stored(definition, given[0], update.outputs[0].shape, given[1], given[2])};
  return make_operation(Call{calls::UpdateRows{}, std::make_shared<const Graph>(std::move(definition))},
                        inputs, update.outputs);
}

Graph read_through_terms(Graph graph, const std::set<ValueId>& terms) {
  const std::vector<std::vector<int>> readers = consumers(graph);
  const std::vector<bool> is_output = output_flags(graph);
  // A row may stand for several axes of what computes it, as the heads of a message do.
  cut_for_inlining(graph, [&](const Node& node, ValueId input) {
    return terms.contains(node.outputs[0]) && readers[input].size() == 1;
  });
  inline_where(graph, [&](const Use& use) {
    const Nest& producer = *use.producer.nest();
    const bool is_gather = producer.code[producer.results[0]].op == Op::read;
    return terms.contains(graph.nodes[use.consumer].outputs[0]) && use.nest.results[0] == use.read &&
           (is_gather || (readers[use.value].size() == 1 && !is_output[use.value]));
  });
  graph = hoist(std::move(graph), [&](const Node& node, const std::vector<LoopSet>& free) {
    return terms.contains(node.outputs[0]) ? choose_lookup(*node.operation->nest(), free) : no_expr;
  });
  cut_for_inlining(graph, [&](const Node&, ValueId input) { return terms.contains(input); });
  inline_where(graph, [&](const Use& use) { return terms.contains(use.value); });
  return graph;
}

// Sorting such entries costs more than adding them. With few rows, the additions would queue for them.
bool suits_atomics(const Operation& operation) {
  constexpr int64_t least_rows = 1 << 14;
  const Type& matrix = operation.outputs[0];
  return operation.scatter() != nullptr && matrix.dtype == float32 &&
         matrix.shape[1] <= least_hoisted_width && matrix.shape[0] >= least_rows;
}

// A search for the start of each row would cost more than the row.
bool is_sparse_and_narrow(const Operation& operation) {
  const Type& matrix = operation.outputs[0];
  return operation.scatter() != nullptr && matrix.shape[1] < least_hoisted_width &&
         matrix.size() >= 1 << 20 && operation.inputs[0].size() <= matrix.shape[0] / 16;
}

Node added_to_zeros(Graph& graph, const Node& scatter) {
  const Type& matrix = scatter.operation->outputs[0];
  TableBuilder b(graph, matrix.shape);
  const ValueId zeros = b.store(b.integer(0), matrix.dtype);
  graph.set_origin(zeros, graph.origin_of(scatter.outputs[0]));
  return {adding_rows(scatter.operation), {zeros, scatter.inputs[0], scatter.inputs[1]}, scatter.outputs};
}

}  // namespace

Graph sum_segments(Graph graph, const Target& target, const Numerics& numerics) {
  const auto is_atomic = [&](const Operation& operation) {
    return numerics.mode == MathMode::fast && target.has_float_atomics && suits_atomics(operation);
  };
  const auto is_sorted = [&](const Operation& operation) {
    return operation.call_to<calls::UpdateRows>() != nullptr ||
           operation.call_to<calls::ScatterExtremes>() != nullptr ||
           (operation.scatter() != nullptr && !is_atomic(operation));
  };
  RowSorts sorts(graph, is_sorted, target);
  std::set<ValueId> terms;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (!is_sorted(*node.operation)) {
      graph.nodes.push_back(is_atomic(*node.operation) ? added_to_zeros(graph, node) : std::move(node));
      continue;
    }
    if (is_sparse_and_narrow(*node.operation)) node = added_to_zeros(graph, node);
    const auto* update = node.operation->call_to<calls::UpdateRows>();
    const auto* extremes = node.operation->call_to<calls::ScatterExtremes>();
    const auto first_new = static_cast<ValueId>(graph.values.size());
    const Sorted sorted = sorts.of(node);
    SegmentSums sums(graph, node, sorted);
    if (update == nullptr) {
      replace_with(graph, node, extremes != nullptr ? sums.winners(extremes->largest) : sums.for_each_row());
    } else {
      const ValueId rows = sums.for_each_entry(node.inputs[0], update->adds);
      graph.nodes.push_back({storing_rows(*node.operation, graph.values[sorted.keys]),
                             {node.inputs[0], sorted.keys, rows},
                             node.outputs});
    }
    terms.insert(sums.terms());
    for (ValueId value = first_new; value < std::ssize(graph.values); ++value)
      graph.set_origin(value, graph.origin_of(node.outputs[0]));
  }
  if (terms.empty()) return graph;
  restore_order(graph);
  return read_through_terms(std::move(graph), terms);
}

}  // namespace weft::gpu
