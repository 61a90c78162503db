#include "ops/statistics.hpp"

#include "ir/merge_rule.hpp"
#include "ops/elementwise.hpp"

namespace weft::detail {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::MergeRule;
using ir::Op;

Expr is_finite_number(Expr x) { return apply(Op::abs, x) < infinity; }

// Chan's merge of a count, a mean and a sum of squared deviations. The mean is the sum of an origin, which is
// one of the terms, and an offset. As one number far from zero, it would round away the small steps that it
// takes late in a run.
struct Chan {
  enum Value : uint8_t { count, origin, offset, squares };

  static Exprs merge(const Exprs& a, const Exprs& b) {
    const Expr all = a[count] + b[count];
    const Expr share = b[count] / apply(Op::max, all, all.like(1));
    // An empty run has the origin 0. Infinities and NaN add up in the origin, as they would in a sum.
    const Expr base =
        select((a[count] > 0.0) & is_finite_number(b[origin]), a[origin], a[origin] + b[origin]);
    const Expr apart = (b[origin] - base) + (b[offset] - a[offset]);
    return {all, base, a[offset] + apart * share,
            (a[squares] + b[squares]) + apart * (a[count] * share) * apart};
  }

  static Exprs define(const Exprs& loops, const Exprs& terms, const MergeRule::Keep& keep) {
    const auto sum = [&](Expr term) { return term.builder->reduce(Op::add, loops, term); };
    const Expr all = sum(terms[count]), own = terms[origin] + terms[offset];
    const Expr mean = keep(sum(terms[count] * own) / all);
    const Expr apart = own - mean;
    return {all, mean, mean.like(-0.0), sum(terms[squares] + terms[count] * (apart * apart))};
  }

  static MergeRule rule(DType dtype) {
    return {"deviations", dtype, std::vector(4, real_number(0)), merge, define};
  }
};

// The greatest term, and the sum of exp(term - peak). Under an infinite peak the sum counts as 1.
struct OnlineSoftmax {
  enum Value : uint8_t { peak, total };

  static Exprs merge(const Exprs& a, const Exprs& b) {
    const Expr greater = apply(Op::max, a[peak], b[peak]), rises = a[peak] < b[peak];
    const Expr shrunk =
        select(rises, a[total], b[total]) * apply(Op::exp, -apply(Op::abs, a[peak] - b[peak]));
    return {greater, select(is_infinite(greater), 1.0, select(rises, b[total], a[total]) + shrunk)};
  }

  static Exprs define(const Exprs& loops, const Exprs& terms, const MergeRule::Keep& keep) {
    ir::Builder& builder = *terms[peak].builder;
    // The shift cancels out, so it has no gradient.
    const Expr greatest = keep(apply(Op::stop_gradient, builder.reduce(Op::max, loops, terms[peak])));
    const Expr sum = builder.reduce(Op::add, loops, terms[total] * apply(Op::exp, terms[peak] - greatest));
    return {greatest, select(is_infinite(greatest), 1.0, sum)};
  }

  static MergeRule rule(DType dtype) {
    return {"exponentials", dtype, {real_number(-infinity), real_number(1)}, merge, define};
  }
};

template <class Statistic>
Exprs reduce_by(const Exprs& loops, const Exprs& terms) {
  static const auto narrow = std::make_shared<const MergeRule>(Statistic::rule(float32));
  static const auto wide = std::make_shared<const MergeRule>(Statistic::rule(float64));
  return terms[0].builder->reduce(terms[0].dtype() == float64 ? wide : narrow, loops, terms);
}

}  // namespace

Deviations deviations(const Exprs& loops, Expr x) {
  // Adding -0.0 changes no number, so it folds away.
  const Expr zero = x.like(-0.0);
  const Exprs totals = reduce_by<Chan>(loops, {x.like(1), x, zero, zero});
  const Expr origin = totals[Chan::origin];
  return {origin + select(is_finite_number(origin), totals[Chan::offset], zero), totals[Chan::squares]};
}

Expr log_sum_exp(const Exprs& loops, Expr x) {
  const Exprs totals = reduce_by<OnlineSoftmax>(loops, {x, x.like(1)});
  return apply(Op::log, totals[OnlineSoftmax::total]) + totals[OnlineSoftmax::peak];
}

}  // namespace weft::detail
