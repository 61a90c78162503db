// interp, median and isclose.
#include <cmath>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/elementwise.hpp"
#include "ops/gather.hpp"
#include "ops/view.hpp"
#include "weft/ops.hpp"

namespace weft {

Tensor interp(const Tensor& x, const Tensor& xp, const Tensor& fp, const InterpOptions& options) {
  if (xp.ndim() != 1 || xp.size() == 0 || fp.shape() != xp.shape()) {
    fail<ShapeError>(
        "interp: xp and fp must be vectors of one length, at least 1, but their shapes are {} and {}.",
        shape_text(xp.shape()), shape_text(fp.shape()));
  }
  const int64_t last = xp.size() - 1;
  const Tensor after = clip(searchsorted(xp, x, {.side = "right"}), std::min<int64_t>(1, last), last);
  const Tensor before = maximum(after - 1, 0);
  const auto real = [](const Tensor& t) { return astype(t, detail::floating_type(t.dtype())); };
  const Tensor knots = real(xp), values = real(fp);
  const Tensor x0 = detail::gather_rows(knots, before), x1 = detail::gather_rows(knots, after);
  const Tensor f0 = detail::gather_rows(values, before), f1 = detail::gather_rows(values, after);
  const Tensor inside = where(x1 == x0, f1, f0 + (x - x0) / where(x1 == x0, 1, x1 - x0) * (f1 - f0));
  return where(x < knots(0), options.left.value_or(values(0)),
               where(x > knots(last), options.right.value_or(values(last)), inside));
}

Tensor median(const Tensor& x, const ReduceOptions& options) {
  const std::vector<int64_t> axes = detail::normalize_axes("median", options.axis, x.shape());
  std::vector<int64_t> order;
  Shape shape;
  int64_t count = 1;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    const bool reduces = std::ranges::count(axes, axis) > 0;
    if (reduces) count *= x.shape()[axis];
    if (!reduces) order.push_back(axis);
    if (!reduces || options.keepdims) shape.push_back(reduces ? 1 : x.shape()[axis]);
  }
  if (count == 0) return mean(x, options);
  order.insert(order.end(), axes.begin(), axes.end());
  const Tensor sorted = sort(reshape(permute_dims(x, order), {element_count(shape), count}));
  const Tensor middle = mean(detail::narrow(sorted, 1, (count - 1) / 2, 2 - count % 2), {.axis = 1});
  return reshape(where(isnan(sorted(all, -1)), std::nan(""), middle), shape);
}

Tensor isclose(const Operand& a, const Operand& b, const CloseOptions& options) {
  const auto formula = [](ir::Expr u, ir::Expr v, ir::Expr rtol, ir::Expr atol, ir::Expr equal_nan) {
    const auto size = [](ir::Expr z) { return apply(ir::Op::abs, z); };
    const ir::Expr is_near =
        (size(u - v) <= size(atol) + size(rtol) * size(v)) & (size(v) < detail::infinity);
    return is_near | (u == v) | ((equal_nan != 0) & detail::is_nan(u) & detail::is_nan(v));
  };
  return detail::elementwise("isclose", detail::Takes::floating, formula, a, b, options.rtol, options.atol,
                             options.equal_nan);
}

}  // namespace weft
