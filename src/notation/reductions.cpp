#include "notation/reductions.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ir/composite.hpp"
#include "ir/rounding.hpp"
#include "ir/tabulate.hpp"
#include "notation/products.hpp"
#include "ops/arguments.hpp"
#include "ops/elementwise.hpp"
#include "ops/view.hpp"

namespace weft::notation {
namespace {

using ir::Expr;
using ir::Op;

Expr sum(const Reduced& over, Expr body, const Tables& tables) {
  if (tables.graph == nullptr) return body.builder->reduce(Op::add, over.indices, body);
  if (is_complex(body.dtype())) {
    const Expr real = tables.keep(sum(over, real_part(body), tables));
    return complex_of(real, tables.keep(sum(over, imaginary_part(body), tables)));
  }
  return sum_of_products(*tables.graph, over.indices, body, tables.largest);
}

Expr logsumexp(const Reduced& over, Expr body, const Tables& tables) {
  const Expr peak = apply(Op::stop_gradient, body.builder->reduce(Op::max, over.indices, body));
  const Expr shift =
      tables.graph == nullptr ? body.like(0) : tables.keep(select(detail::is_infinite(peak), 0, peak));
  const Expr total = tables.keep(sum(over, apply(Op::exp, body - shift), tables));
  if (tables.graph == nullptr) return apply(Op::log, total);
  // The choice keeps the gradient at 0 where every term is -inf.
  return apply(Op::log, select(total == 0, 0.0, total)) + shift;
}

// The first among the winners, as a row-major position if there are several indices.
Expr position_of_extreme(Op combine, const Reduced& over, Expr body, const Tables& tables) {
  ir::Builder& builder = *body.builder;
  Expr bar = tables.keep(builder.reduce(combine, over.indices, body));
  if (const Expr margin =
          tables.graph != nullptr ? winning_margin(combine, over.indices, body, bar) : Expr{}) {
    bar = tables.keep(relaxed(combine, bar, margin));
  }
  const Expr wins = (combine == Op::max ? body >= bar : body <= bar) | detail::is_nan(body);
  const Expr position = detail::flat_position(builder, over.indices, over.extents);
  const Expr last = builder.integer(element_count(over.extents) - 1);
  return builder.reduce(Op::min, over.indices, select(wins, position, last)) + over.first;
}

}  // namespace

Expr Tables::keep(Expr value) const {
  return graph != nullptr ? ir::tabulate(*graph, value, largest) : value;
}

Value apply_reduction(std::string_view name, const Reduced& over, const Value& body, const Tables& tables,
                      DType real) {
  ir::Builder& builder = *body.expr.builder;
  const auto as = [&](DType dtype) { return cast(body.expr, compute_type(dtype)); };
  if (name == "any" || name == "all") {
    return {builder.reduce(name == "any" ? Op::max : Op::min, over.indices, as(bool_)), bool_};
  }
  if (name == "sum" || name == "prod") {
    const DType dtype = detail::total_type(body.dtype);
    return {name == "sum" ? sum(over, as(dtype), tables) : builder.reduce(Op::mul, over.indices, as(dtype)),
            dtype, body.weak};
  }
  if (name == "mean" || name == "logsumexp") {
    const DType dtype = is_floating(body.dtype) ? body.dtype : real;
    if (name == "logsumexp") return {logsumexp(over, as(dtype), tables), dtype, body.weak};
    const auto count = static_cast<double>(element_count(over.extents));
    return {tables.keep(sum(over, as(dtype), tables)) / count, dtype, body.weak};
  }
  if (std::ranges::count(over.extents, 0) > 0) {
    fail<ShapeError>("{} has nothing to choose from, since a range is empty.", name);
  }
  const Op combine = name.ends_with("max") ? Op::max : Op::min;
  if (!name.starts_with("arg"))
    return {builder.reduce(combine, over.indices, body.expr), body.dtype, body.weak};
  return {position_of_extreme(combine, over, as(promote(body.dtype, int32)), tables), int64};
}

}  // namespace weft::notation
