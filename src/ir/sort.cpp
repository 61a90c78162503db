// A merge sort in which every output finds its own source. Short runs are sorted by counting; then each pass
// doubles their length.
#include "ir/sort.hpp"

#include <algorithm>
#include <bit>

namespace weft::ir {
namespace {

struct Sort {
  ValueId keys;
  Type type;
  bool descending;

  int64_t n() const { return type.shape[1]; }
};

/// One nest over (row, place), with an int64 result.
class Pass : public Builder {
 public:
  explicit Pass(const Sort& sort) : sort_(sort), row_(loop(sort.type.shape[0])), place_(loop(sort.n())) {}

  Expr place() const { return place_; }
  Expr run_start(int64_t length) {
    return length >= sort_.n() ? integer(0) : apply(Op::floor_div, place_, integer(length)) * length;
  }
  Expr at_most(Expr value, int64_t limit) { return apply(Op::min, value, integer(limit)); }
  Expr at_least(Expr value, int64_t limit) { return apply(Op::max, value, integer(limit)); }
  Expr inside(Expr place) { return at_most(at_least(place, 0), sort_.n() - 1); }

  Expr earlier(ValueId pass, Expr place) { return read(pass, {int64, sort_.type.shape}, {row_, place}); }
  /// Whether the key at position `a` goes strictly before that at `b`.
  Expr before(Expr a, Expr b) {
    if (sort_.descending) std::swap(a, b);
    const Expr first = read(sort_.keys, sort_.type, {row_, a});
    return sorts_before(first, read(sort_.keys, sort_.type, {row_, b}));
  }

  ValueId add_to(Graph& graph, Expr result) {
    return graph.add(finish({row_, place_}, {result}, {{int64, sort_.type.shape}}))[0];
  }

 private:
  const Sort& sort_;
  Expr row_;
  Expr place_;
};

/// For each key, the place where it belongs once its run is sorted.
ValueId rank_in_runs(Graph& graph, const Sort& sort, int64_t length) {
  Pass pass(sort);
  const Expr own = pass.place();
  const Expr start = pass.run_start(length);
  const Expr k = pass.loop(length);
  const bool ragged = sort.n() % length != 0;
  const Expr other = ragged ? pass.inside(start + k) : start + k;
  Expr ahead = select(other < own, !pass.before(own, other), pass.before(other, own));
  if (ragged) ahead = ahead & (start + k < sort.n());
  return pass.add_to(graph, start + pass.reduce(Op::add, {k}, cast(ahead, int64)));
}

ValueId invert_in_runs(Graph& graph, const Sort& sort, ValueId ranks, int64_t length) {
  Pass pass(sort);
  const Expr k = pass.loop(length);
  const Expr unclamped = pass.run_start(length) + k;
  const Expr other = sort.n() % length != 0 ? pass.inside(unclamped) : unclamped;
  const Expr found = select(pass.earlier(ranks, other) == pass.place(), other, pass.integer(0));
  return pass.add_to(graph, pass.reduce(Op::max, {k}, found));
}

/// Merges neighbouring runs. A binary search finds how many of the outputs before this one come from the left
/// run; the output is then the earlier of the two runs' next keys.
ValueId merge_runs(Graph& graph, const Sort& sort, ValueId order, int64_t length) {
  Pass pass(sort);
  const Expr left = pass.run_start(2 * length);
  const Expr right = left + length;
  const Expr left_size = pass.at_most(sort.n() - left, length);
  const Expr right_size = pass.at_least(pass.at_most(sort.n() - right, length), 0);
  const Expr done = pass.place() - left;
  const auto source = [&](Expr place) { return pass.earlier(order, pass.inside(place)); };

  const Expr most = apply(Op::min, done, left_size);
  Expr taken = pass.at_least(done - right_size, 0);
  for (auto step = std::bit_floor<uint64_t>(std::min(length, sort.n() - length)); step > 0; step /= 2) {
    const Expr more = taken + step;
    const Expr overtaken = pass.before(source(right + done - more), source(left + more - 1));
    taken = select((more <= most) & !overtaken, more, taken);
  }
  const Expr from_left = source(left + taken);
  const Expr from_right = source(right + done - taken);
  const Expr right_wins = (done - taken < right_size) & pass.before(from_right, from_left);
  return pass.add_to(graph, select((taken >= left_size) | right_wins, from_right, from_left));
}

}  // namespace

Expr sorts_before(Expr a, Expr b) {
  if (a.dtype() == bool_) return (!a) & b;
  return is_floating(a.dtype()) ? (a < b) | ((b != b) & (a == a)) : a < b;
}

Graph counting_argsort_graph(const Type& type) {
  Graph graph;
  const Sort sort{graph.add_input(type), type, false};
  graph.outputs = {invert_in_runs(graph, sort, rank_in_runs(graph, sort, sort.n()), sort.n())};
  return graph;
}

Graph argsort_graph(const Type& type, bool descending) {
  Graph graph;
  const Sort sort{graph.add_input(type), type, descending};
  if (type.size() == 0 || sort.n() == 1) {
    Pass pass(sort);
    graph.outputs = {pass.add_to(graph, pass.integer(0))};
    return graph;
  }
  // Counting costs a run's length for each key. With few keys that is cheaper than the passes it saves.
  int64_t length = std::min<int64_t>(sort.n(), type.size() <= 8192 ? 128 : (sort.n() <= 32 ? 32 : 16));
  ValueId order = invert_in_runs(graph, sort, rank_in_runs(graph, sort, length), length);
  for (; length < sort.n(); length *= 2) order = merge_runs(graph, sort, order, length);
  graph.outputs = {order};
  return graph;
}

}  // namespace weft::ir
