// Running totals along an axis, and their inverse.
#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/manipulation.hpp"
#include "weft/reduction.hpp"

namespace weft {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// Along the middle of three axes. Each pass makes every element cover `radix` times as many as before.
Tensor running_total(Op combine, Tensor x, bool reverse) {
  constexpr int64_t radix = 4;
  const Shape shape = x.shape();
  for (int64_t covered = 1; covered < shape[1]; covered *= radix) {
    detail::TensorNest nest("cumulative");
    const Exprs i = nest.loops(shape);
    Expr result = nest.at(x, i);
    for (int64_t gap = covered; gap < std::min(radix * covered, shape[1]); gap += covered) {
      const Expr place = reverse ? i[1] + gap : i[1] - gap;
      const Expr earlier = nest.at(x, {i[0], place, i[2]}, {.padded = true});
      result = combine == Op::add ? result + earlier
                                  : result * select(reverse ? place < shape[1] : place >= 0, earlier, 1);
    }
    x = nest.run(i, result, detail::type_of(x));
  }
  return x;
}

Tensor running_sum(const Tensor& x, bool reverse) {
  const auto define = [reverse](const Tensors& inputs) {
    const Tensor& terms = inputs[0];
    if (!is_half(terms.dtype())) return Tensors{running_total(Op::add, terms, reverse)};
    return Tensors{detail::converted(running_sum(detail::converted(terms, float32), reverse), terms.dtype())};
  };
  // One call again, so that a back end's own kernel serves the gradient too.
  const auto vjp = [reverse](const Tensors& /*inputs*/, const Tensors& /*outputs*/, const Tensors& cotangents,
                             const std::vector<bool>& /*wanted*/) {
    return Tensors{running_sum(cotangents[0], !reverse)};
  };
  return detail::call({ir::calls::RunningSum{reverse}, define, {vjp}}, {x})[0];
}

Tensor cumulative(std::string_view function, Op combine, const Tensor& x, const CumulativeOptions& options) {
  const int64_t axis = detail::required_axis(function, options.axis, x.shape());
  const DType dtype = options.dtype.value_or(detail::widened(detail::total_type(x.dtype())));
  if (dtype == bool_) fail<TypeError>("{}: dtype must be a number's, not bool.", function);
  Shape shape = x.shape();
  // A running sum keeps its totals in float32 by itself.
  const DType stored = combine == Op::add && x.dtype() == dtype ? dtype : compute_type(dtype);
  Tensor lines = reshape(detail::converted(x, stored), detail::around_axis(shape, axis));
  if (shape[axis] > 1 && x.size() > 0) {
    lines = combine == Op::add ? running_sum(lines, false) : running_total(combine, lines, false);
  }
  if (options.include_initial) {
    lines = pad(lines, {{0, 0}, {1, 0}, {0, 0}}, {.constant_values = combine == Op::add ? 0 : 1});
    ++shape[axis];
  }
  const Tensor result = reshape(detail::converted(lines, dtype), shape);
  return !options.dtype && x.state().weak ? detail::weakened(result) : result;
}

}  // namespace

Tensor cumulative_sum(const Tensor& x, const CumulativeOptions& options) {
  return cumulative("cumulative_sum", Op::add, x, options);
}

Tensor cumulative_prod(const Tensor& x, const CumulativeOptions& options) {
  return cumulative("cumulative_prod", Op::mul, x, options);
}

Tensor diff(const Tensor& x, const DiffOptions& options) {
  const int64_t axis = detail::normalize_axis("diff", options.axis, x.shape());
  if (options.n < 0) fail<ValueError>("diff: n must not be negative, but it is {}.", options.n);
  Shape edge = x.shape();
  edge[axis] = 1;
  const auto as_edge = [&](const Tensor& part) { return part.ndim() == 0 ? broadcast_to(part, edge) : part; };
  Tensors parts{x};
  if (options.prepend) parts.insert(parts.begin(), as_edge(*options.prepend));
  if (options.append) parts.push_back(as_edge(*options.append));
  Tensor result = concat(parts, {.axis = axis});
  for (int64_t pass = 0; pass < options.n && result.shape()[axis] > 0; ++pass) {
    const int64_t length = result.shape()[axis] - 1;
    const Tensor later = detail::narrow(result, axis, 1, length);
    const Tensor earlier = detail::narrow(result, axis, 0, length);
    result = result.dtype() == bool_ ? later != earlier : later - earlier;
  }
  return result;
}

}  // namespace weft
