#include "backends/gpu/tiles/pair_masks.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace weft::gpu {
namespace {

using namespace ir;

// Zero times anything counts as zero: what is hidden is not read, even if it is NaN.
enum class Known : uint8_t { nothing, zero, one, minus_infinity };

Known known_of(const Nest& nest, ExprId id, const std::vector<Known>& known) {
  using enum Known;
  const auto& [op, dtype, args, payload] = nest.code[id];
  const Known a = args[0] == no_expr ? nothing : known[args[0]],
              b = args[1] == no_expr ? nothing : known[args[1]];
  const bool b_is_constant =
      args[1] != no_expr && nest.code[args[1]].op == Op::constant && is_floating(nest.code[args[1]].dtype);
  const bool stays_low = a == minus_infinity && b_is_constant && nest.code[args[1]].number().real > 0;
  const auto when = [](bool holds, Known value, Known otherwise = nothing) {
    return holds ? value : otherwise;
  };
  switch (op) {
    case Op::constant:
      if (payload == 0 || dtype == bool_) return when(payload == 0, zero, one);
      return when(is_floating(dtype) && nest.code[id].number().real == -HUGE_VAL, minus_infinity);
    case Op::select: return a == one ? b : when(a == zero || b == known[args[2]], known[args[2]]);
    case Op::bit_not: return dtype != bool_ ? nothing : when(a == zero, one, when(a == one, zero));
    case Op::bit_and: return when(a == zero || b == zero, zero, when(a == one && b == one, one));
    case Op::bit_or: return when(a == one || b == one, one, when(a == zero && b == zero, zero));
    case Op::cast: return when(a == zero || (a == minus_infinity && is_floating(dtype)), a);
    case Op::round_float16:
    case Op::round_bfloat16: return a;
    case Op::neg:
    case Op::tanh: return when(a == zero, zero);
    case Op::relu: return when(a == zero || a == minus_infinity, zero);
    case Op::exp:
    case Op::sigmoid: return when(a == minus_infinity, zero);
    case Op::add: return when(a == minus_infinity || b == minus_infinity, minus_infinity, when(a == zero, b));
    case Op::sub: return when(a == minus_infinity || b == zero, a);
    case Op::mul:
    case Op::scale:
    case Op::chain: return when(a == zero || b == zero, zero, when(stays_low, a));
    case Op::div: return when(a == zero || stays_low, a);
    case Op::eq: return when(stays_low, zero);
    default: return nothing;
  }
}

bool hides_from_sinks(const PairsForm& form, const PairMask& mask) {
  std::map<ValueId, Known> tables;
  for (size_t i = 0; i < form.steps.size(); ++i) {
    const PairsForm::Step& step = form.steps[i];
    const Nest& nest = step.nest();
    if (!step.is_table()) {
      if (step.combine() == Op::min ||
          tables[step.term] != (step.combine() == Op::add ? Known::zero : Known::minus_infinity))
        return false;
      continue;
    }
    std::vector<Known> known;
    for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
      if (i == mask.step && id == mask.condition) {
        known.push_back(mask.hides ? Known::one : Known::zero);
      } else {
        known.push_back(nest.code[id].op == Op::read ? tables[step.node->inputs[nest.read_at(id).input]]
                                                     : known_of(nest, id, known));
      }
    }
    for (size_t k = 0; k < nest.results.size(); ++k) {
      if (form.is_output(step.node->outputs[k])) return false;
      tables[step.node->outputs[k]] = known[nest.results[k]];
    }
  }
  return true;
}

// Interval arithmetic, on what follows from indices and from values that a whole block shares.
class TileBounds {
 public:
  TileBounds(const PairsForm& form, const Nest& nest)
      : nest_(nest), row_(form.row_loop()), free_(free_loops(nest)) {}

  bool is_shared(ExprId id) const { return free_[id] >> row_ == 0; }

  bool is_bounded(ExprId id) const {
    const auto& [op, dtype, args, payload] = nest_.code[id];
    if (dtype != bool_ && dtype != int64) return false;
    if (is_shared(id) || op == Op::index) return true;
    const auto is_argument_bounded = [&](ExprId argument) {
      return argument == no_expr || is_bounded(argument);
    };
    if (op == Op::read || !std::ranges::all_of(args, is_argument_bounded)) return false;
    if (dtype == bool_)
      return op == Op::bit_and || op == Op::bit_or || op == Op::bit_not ||
             (is_comparison(op) && nest_.code[args[0]].dtype == int64);
    if (op == Op::mul || op == Op::floor_div)
      return nest_.code[args[1]].op == Op::constant && nest_.code[args[1]].payload > 0;
    return op == Op::add || op == Op::sub || op == Op::neg || op == Op::abs || op == Op::min || op == Op::max;
  }

  Verdict verdict(KernelBuilder& b, Expressions& values, ExprId id, const Interval& rows,
                  const Interval& columns) {
    b_ = &b;
    values_ = &values;
    tile_ = {rows, columns};
    return verdict(id);
  }

 private:
  Value shared(ExprId id) {
    values_->write({id});
    return values_->at(id, {});
  }

  Verdict verdict(ExprId id) {
    const auto& [op, dtype, args, payload] = nest_.code[id];
    if (is_shared(id)) return {shared(id), !shared(id)};
    const auto either = [](const Value& x, const Value& y) { return !(!x && !y); };
    if (!is_comparison(op)) {
      const Verdict x = verdict(args[0]), y = op == Op::bit_not ? x : verdict(args[1]);
      if (op == Op::bit_not) return {x.never, x.always};
      if (op == Op::bit_and) return {x.always && y.always, either(x.never, y.never)};
      return {either(x.always, y.always), x.never && y.never};
    }
    const Interval x = interval(args[0]), y = interval(args[1]);
    if (op == Op::lt) return {x.high < y.low, !(x.low < y.high)};
    if (op == Op::le) return {!(y.low < x.high), y.high < x.low};
    const Value same = x.low == y.high && x.high == y.low, apart = either(x.high < y.low, y.high < x.low);
    return op == Op::eq ? Verdict{same, apart} : Verdict{apart, same};
  }

  Interval interval(ExprId id) {
    const auto& [op, dtype, args, payload] = nest_.code[id];
    if (op == Op::index && !is_shared(id)) return tile_[payload - row_];
    const std::optional<Range> range = range_of(nest_, id);
    const DType type = range && range->low > -(1 << 24) && range->high < 1 << 24 ? int32 : int64;
    if (is_shared(id)) return {convert(scalar_of(type), shared(id)), convert(scalar_of(type), shared(id))};
    const auto apply = [&](Op each, const Value& x, const Value& y = {}) {
      const DType wide = x->type == Scalar::int64 || (!y.empty() && y->type == Scalar::int64) ? int64 : type;
      Values operands{convert(scalar_of(wide), x)};
      if (!y.empty()) operands.push_back(convert(scalar_of(wide), y));
      return b_->let(primitive(each, wide, wide, operands));
    };
    const Interval x = interval(args[0]), y = args[1] == no_expr ? x : interval(args[1]);
    if (op == Op::sub) return {apply(op, x.low, y.high), apply(op, x.high, y.low)};
    if (op == Op::neg) return {apply(op, x.high), apply(op, x.low)};
    if (op != Op::abs) return {apply(op, x.low, y.low), apply(op, x.high, y.high)};
    return {apply(Op::max, apply(Op::max, x.low, apply(Op::neg, x.high)), 0),
            apply(Op::max, x.high, apply(Op::neg, x.low))};
  }

  const Nest& nest_;
  int row_;
  std::vector<LoopSet> free_;
  KernelBuilder* b_ = nullptr;
  Expressions* values_ = nullptr;
  std::array<Interval, 2> tile_;
};

}  // namespace

std::vector<PairMask> masks_of(const PairsForm& form) {
  std::vector<PairMask> masks;
  for (size_t step = 0; step < form.steps.size(); ++step) {
    if (!form.steps[step].is_table()) continue;
    const Nest& nest = form.steps[step].nest();
    const TileBounds bounds(form, nest);
    std::vector<ExprId> found;
    for (auto id = static_cast<ExprId>(nest.code.size()); id-- > 0;) {
      if (nest.code[id].dtype != bool_ || bounds.is_shared(id) || used_by(nest, found)[id] ||
          !bounds.is_bounded(id))
        continue;
      for (const bool hides : {false, true}) {
        if (!hides_from_sinks(form, {step, id, hides})) continue;
        masks.push_back({step, id, hides});
        found.push_back(id);
        break;
      }
    }
  }
  return masks;
}

Verdict verdict_on(KernelBuilder& b, const PairsForm& form, const PairMask& mask, Expressions values,
                   const Interval& rows, const Interval& columns) {
  return TileBounds(form, form.steps[mask.step].nest()).verdict(b, values, mask.condition, rows, columns);
}

}  // namespace weft::gpu
