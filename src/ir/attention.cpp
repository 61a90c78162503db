#include "ir/attention.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft::ir {
namespace {

class WholeAttention {
 public:
  explicit WholeAttention(const Operation& call)
      : call_(call), kind_(*call.call_to<calls::Attention>()), dtype_(call.inputs[0].dtype) {
    for (const Type& type : call.inputs) graph_.add_input(type);
    result_ = std::ssize(call.inputs) - (kind_.result == calls::Attention::Result::output ? 0 : 3);
    has_mask_ = result_ > (kind_.dropout > 0 ? 4 : 3);
    shape_ = layout_of(call, result_).shape;
    shape_.back() = layout_of(call, 1).shape.end()[-2];
    scores_ = table(float32, [&](At& at) {
      const Expr score = at.value(product(0, 1)) * kind_.scale;
      const Expr entry = has_mask_ ? at.operand(3, at.i, at.j) : Expr{};
      const Expr masked = entry.empty() ? score
                                        : (entry.dtype() == bool_ ? select(entry, score, -HUGE_VAL)
                                                                  : score + cast(entry, float32));
      return kind_.is_causal ? select(at.j <= at.i, masked, -HUGE_VAL) : masked;
    });
  }

  Graph forward() && {
    const auto [peak, total] = statistics();
    const ValueId weights = table(dtype_, [&](At& at) { return dropped(at, weight(at, peak, total)); });
    add_output(weighted_sum(weights, 2, true, result_));
    At at(*this);
    add_output(at.stored(at.row(peak) + apply(Op::log, at.row(total)), result_ + 1, at.i, at.b.integer(0)));
    return std::move(graph_);
  }

  Graph backward() && {
    const size_t cotangent = result_ + 2;
    // Under a mask of large numbers, the totals are too coarse to tell how many keys share a row.
    const auto [peak, total] = has_mask_ ? statistics() : std::pair(no_value, no_value);
    const ValueId weights = table(float32, [&, both = std::pair(peak, total)](At& at) {
      if (has_mask_) return weight(at, both.first, both.second);
      const Expr logarithm = cast(at.operand(result_ + 1, at.i, at.b.integer(0)), float32);
      return apply(Op::exp, at.value(scores_) - select(logarithm == -HUGE_VAL, 0.0, logarithm));
    });
    At row(*this);
    const Expr d = row.b.loop(layout_of(call_, result_).shape.back());
    const ValueId overlap = row.for_rows(
        row.b.reduce(Op::add, {d}, row.operand(cotangent, row.i, d) * row.operand(result_, row.i, d)));
    const ValueId flows = table(float32, [&](At& at) {
      return at.value(weights) * (dropped(at, at.value(product(cotangent, 2))) - at.row(overlap));
    });
    const ValueId rounded = table(dtype_, [&](At& at) { return at.value(flows); });
    add_output(weighted_sum(rounded, 1, true, cotangent + 1, kind_.scale));
    add_output(weighted_sum(rounded, 0, false, cotangent + 2, kind_.scale));
    add_output(weighted_sum(table(dtype_, [&](At& at) { return dropped(at, at.value(weights)); }), cotangent,
                            false, cotangent + 3));
    if (kind_.result == calls::Attention::Result::gradients_with_mask) {
      At at(*this);
      add_output(at.stored(at.value(flows), cotangent + 4, at.i, at.j, {at.i, at.j}));
    }
    return std::move(graph_);
  }

 private:
  // A nest at the batch's indices, a query `i` and a key `j`.
  struct At {
    explicit At(WholeAttention& owner)
        : whole(owner), all(b.loops(owner.shape_)), i(all.end()[-2]), j(all.back()) {}

    Expr value(ValueId table) { return b.read(table, whole.graph_.values[table], all); }
    Expr row(ValueId rows) { return b.read(rows, whole.graph_.values[rows], {all.begin(), all.end() - 1}); }
    ValueId for_rows(Expr value) {
      return whole.graph_.add(b.finish({all.begin(), all.end() - 1}, {value},
                                       {{float32, {whole.shape_.begin(), whole.shape_.end() - 1}}}))[0];
    }

    // Of an operand's axes, which broadcast to the batch's and those two.
    Exprs indices(const Layout& layout, Expr first, Expr second) {
      Exprs found = all;
      found.end()[-2] = first;
      found.back() = second;
      found.erase(found.begin(), found.end() - std::ssize(layout.shape));
      for (size_t axis = 0; axis < found.size(); ++axis)
        found[axis] = layout.shape[axis] == 1 ? b.integer(0) : found[axis];
      return found;
    }

    Expr operand(size_t slot, Expr first, Expr second) {
      const Layout layout = layout_of(whole.call_, slot);
      const Exprs at = indices(layout, first, second);
      Expr address = b.integer(layout.offset);
      for (size_t axis = 0; axis < at.size(); ++axis) address = address + at[axis] * layout.strides[axis];
      const Type& type = whole.call_.inputs[slot];
      return b.read(static_cast<ValueId>(slot), type, {address}, {Shape{type.size()}});
    }

    // Sums over the batch's axes and over `summed`, where the output lacks them.
    Node stored(Expr term, size_t slot, Expr first, Expr second, Exprs summed = {}, double scale = 1) {
      const Layout layout = layout_of(whole.call_, slot);
      const Exprs at = indices(layout, first, second);
      summed.insert(summed.begin(), all.begin(), all.end() - 2);
      std::erase_if(summed, [&](Expr loop) { return std::ranges::count(at, loop.id, &Expr::id) > 0; });
      std::vector<size_t> order(at.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater(), [&](size_t axis) { return layout.strides[axis]; });
      Exprs domain;
      for (const size_t axis : order) domain.push_back(at[axis]);
      const Type& type = whole.call_.outputs[slot - whole.call_.inputs.size()];
      return b.finish(domain, {cast(b.reduce(Op::add, summed, term) * scale, compute_type(type.dtype))},
                      {type});
    }

    WholeAttention& whole;
    Builder b;
    Exprs all;
    Expr i, j;
  };

  ValueId table(DType dtype, const std::function<Expr(At&)>& value) {
    At at(*this);
    return graph_.add(at.b.finish(at.all, {value(at)}, {{dtype, shape_}}))[0];
  }

  ValueId product(size_t of_queries, size_t of_keys) {
    return table(float32, [&](At& at) {
      const Expr e = at.b.loop(layout_of(call_, of_keys).shape.back()),
                 left = at.operand(of_queries, at.i, e);
      return at.b.reduce(Op::add, {e}, left * at.operand(of_keys, at.j, e));
    });
  }

  std::pair<ValueId, ValueId> statistics() {
    At first(*this), second(*this);
    const ValueId peak = first.for_rows(first.b.reduce(Op::max, {first.j}, first.value(scores_)));
    const Expr score = second.value(scores_);
    return {peak,
            second.for_rows(second.b.reduce(Op::add, {second.j}, apply(Op::exp, score - second.row(peak))))};
  }

  Expr weight(At& at, ValueId peak, ValueId total) const {
    const Expr score = at.value(scores_);
    return select(at.row(peak) == -HUGE_VAL, 0.0, apply(Op::exp, score - at.row(peak)) / at.row(total));
  }

  Expr dropped(At& at, Expr value) const {
    if (kind_.dropout == 0) return value;
    Expr before = at.b.integer(0);
    for (size_t axis = 0; axis + 2 < shape_.size(); ++axis)
      before = (before + at.all[axis]) * shape_[axis + 1];
    const Expr seed = at.b.read(static_cast<ValueId>(result_ - 1), {int64, {}}, {});
    return select(is_weight_kept(seed, before, at.i, at.j, shape_.back(), kind_.dropout),
                  value * (kind_.dropout < 1 ? 1 / (1 - kind_.dropout) : 0), 0.0);
  }

  Node weighted_sum(ValueId weights, size_t factor, bool over_keys, size_t output, double scale = 1) {
    At at(*this);
    const Expr d = at.b.loop(layout_of(call_, factor).shape.back()), summed = over_keys ? at.j : at.i,
               left = at.value(weights);
    return at.stored(left * at.operand(factor, summed, d), output, over_keys ? at.i : at.j, d, {summed},
                     scale);
  }

  void add_output(Node node) { graph_.outputs.push_back(graph_.add(std::move(node))[0]); }

  const Operation& call_;
  const calls::Attention& kind_;
  DType dtype_;
  Graph graph_;
  size_t result_ = 0;  // its slot
  bool has_mask_ = false;
  Shape shape_;  // of the scores
  ValueId scores_ = no_value;
};

}  // namespace

Expr is_weight_kept(Expr seed, Expr before, Expr query, Expr key, int64_t keys, double dropout) {
  constexpr uint64_t odd_multiplier = 0x9e3779b97f4a7c15;
  Builder& b = *seed.builder;
  const Expr lower = query & b.integer(8), later = key & b.integer(8);
  const Expr word =
      apply(Op::random, seed, seed * odd_multiplier + (before + (query - lower)) * keys + (key - later));
  const Expr quarter = apply(Op::shift_right, word, lower * 4 + later * 2) & b.integer(0xffff);
  return quarter >= std::llround(dropout * 0x1p16);
}

Graph whole_attention(const Operation& call) {
  const bool is_forward = call.call_to<calls::Attention>()->result == calls::Attention::Result::output;
  return is_forward ? WholeAttention(call).forward() : WholeAttention(call).backward();
}

}  // namespace weft::ir
