#include "weft/reduction.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/elementwise.hpp"
#include "ops/memo.hpp"
#include "ops/statistics.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "weft/complex.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/manipulation.hpp"

namespace weft {
namespace {

using detail::InputNest;
using detail::MemoKey;
using ir::Expr;
using ir::Exprs;
using ir::Op;

/// The loops over the first input's axes, split into those that stay and those that are reduced.
struct Split {
  Split(InputNest& nest, std::string_view function, const Shape& input, const ReduceOptions& options)
      : nest(nest), indices(nest.loops(input)) {
    const std::vector<int64_t> axes = detail::normalize_axes(function, options.axis, input);
    for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
      const bool reduces = std::ranges::count(axes, axis) > 0;
      (reduces ? reduced : kept).push_back(indices[axis]);
      (reduces ? extents : shape).push_back(input[axis]);
      if (reduces && options.keepdims) shape.push_back(1);
    }
  }

  /// The second input, if there is one, is an earlier reduction with `keepdims`.
  Expr element(int input = 0) const { return nest.broadcast_at(input, indices); }
  Expr reduce(Op combine, Expr body) const { return nest.reduce(combine, reduced, body); }
  int64_t count() const { return element_count(extents); }

  InputNest& nest;
  Exprs indices, kept, reduced;
  Shape shape, extents;
};

/// `formula` maps a Split to the result; `key` holds whatever else it uses.
template <class Formula>
Tensor reduction(std::string_view function, std::span<const Tensor> inputs, const Axes& axis, bool keepdims,
                 DType dtype, MemoKey&& key, const Formula& formula) {
  key.add(axis).add(keepdims ? 1 : 0).add(dtype);
  return detail::memoised(function, inputs, key, [&](InputNest& nest) {
    const Split split(nest, function, inputs[0].shape(), {axis, keepdims});
    return nest.store(split.kept, formula(split), {dtype, split.shape});
  });
}

/// A nest's reductions are real, so each axis is halved until one element is left.
Tensor complex_product(Tensor x, const SumOptions& options) {
  const std::vector<int64_t> axes = detail::normalize_axes("prod", options.axis, x.shape());
  for (const int64_t axis : axes) {
    while (x.shape()[axis] != 1) {
      const int64_t half = x.shape()[axis] / 2;
      if (half == 0) return ones_like(sum(x, options));
      x = concat({detail::narrow(x, axis, 0, half) * detail::narrow(x, axis, half, half),
                  detail::narrow(x, axis, 2 * half, x.shape()[axis] % 2)},
                 {.axis = axis});
    }
  }
  return options.keepdims ? x : squeeze(x, axes);
}

Tensor total(std::string_view function, Op combine, const Tensor& x, const SumOptions& options) {
  const DType dtype = options.dtype.value_or(detail::widened(detail::total_type(x.dtype())));
  if (dtype == bool_) fail<TypeError>("{}: dtype must be a number's. For bool, use any or all.", function);
  if (combine == Op::mul && is_complex(dtype)) return complex_product(astype(x, dtype), options);
  return reduction(
      function, {&x, 1}, options.axis, options.keepdims, dtype, {static_cast<int64_t>(combine)},
      [&](const Split& split) { return split.reduce(combine, cast(split.element(), compute_type(dtype))); });
}

Tensor extreme(std::string_view function, Op combine, const Tensor& x, const Axes& axis, bool keepdims) {
  const auto formula = [&](const Split& split) {
    if (split.count() == 0) {
      fail<ShapeError>("{}: there is nothing to choose from, since an axis of the shape {} is empty.",
                       function, shape_text(x.shape()));
    }
    return split.reduce(combine, split.element());
  };
  return reduction(function, {&x, 1}, axis, keepdims, x.dtype(), {static_cast<int64_t>(combine)}, formula);
}

Tensor position_of_extreme(std::string_view function, Op combine, const Tensor& x,
                           const ArgOptions& options) {
  const Axes axis = options.axis ? Axes(*options.axis) : Axes();
  const std::array inputs{x, extreme(function, combine, x, axis, true)};
  return reduction(function, inputs, axis, options.keepdims, int64, {}, [](const Split& split) {
    // Vectors compare and reduce floating positions faster, where those are exact.
    const Expr element = split.element();
    const DType dtype = element.dtype() == float64 ? float64 : split.count() <= 1 << 24 ? float32 : int64;
    const Expr position = cast(detail::flat_position(split.nest, split.reduced, split.extents), dtype);
    const Expr otherwise = select(detail::is_nan(element), position, static_cast<double>(split.count() - 1));
    return split.reduce(Op::min, select(element == split.element(1), position, otherwise));
  });
}

Tensor over_truths(std::string_view function, Op combine, DType dtype, const Tensor& x,
                   const ReduceOptions& options) {
  return reduction(
      function, {&x, 1}, options.axis, options.keepdims, dtype, {static_cast<int64_t>(combine)},
      [&](const Split& split) { return split.reduce(combine, cast(cast(split.element(), bool_), dtype)); });
}

DType real_total_type(const Tensor& x) { return detail::widened(detail::floating_type(x.dtype())); }

Tensor mean_as(std::string_view function, DType dtype, const Tensor& x, const Axes& axis, bool keepdims) {
  return reduction(function, {&x, 1}, axis, keepdims, dtype, {}, [&](const Split& split) {
    return split.reduce(Op::add, cast(split.element(), compute_type(dtype))) /
           static_cast<double>(split.count());
  });
}

Tensor spread(std::string_view function, const Tensor& x, const VarianceOptions& options, bool root) {
  if (is_complex(x.dtype())) {
    const Tensor variance =
        spread(function, real(x), options, false) + spread(function, imag(x), options, false);
    return root ? sqrt(variance) : variance;
  }
  const DType dtype = real_total_type(x);
  const auto formula = [&](const Split& split) {
    const Expr squares =
        detail::deviations(split.reduced, cast(split.element(), compute_type(dtype))).squares;
    const double freedom = static_cast<double>(split.count()) - options.correction;
    const Expr variance = squares / (freedom > 0 ? freedom : std::numeric_limits<double>::quiet_NaN());
    return root ? apply(Op::sqrt, variance) : variance;
  };
  return reduction(function, {&x, 1}, options.axis, options.keepdims, dtype,
                   {std::bit_cast<int64_t>(options.correction), root ? 1 : 0}, formula);
}

/// The greatest elements, as constants in the type that `x` is computed in.
Tensor peaks(const Tensor& x, const Axes& axis) {
  const DType dtype = compute_type(x.dtype());
  return reduction("logsumexp", {&x, 1}, axis, true, dtype, {}, [](const Split& split) {
    return apply(Op::stop_gradient, split.reduce(Op::max, split.element()));
  });
}

/// exp(x - peak), where each element at an infinite peak counts 1 if that is positive, and 0 if not.
constexpr auto relative_weight = [](Expr x, Expr peak) {
  return select((x == peak) & detail::is_infinite(peak), cast(peak > 0, x.dtype()), apply(Op::exp, x - peak));
};

Tensor define_logsumexp(const Tensor& x, const Axes& axis) {
  return reduction("logsumexp", {&x, 1}, axis, true, x.dtype(), {},
                   [](const Split& split) { return detail::log_sum_exp(split.reduced, split.element()); });
}

/// The softmax, from the input: the output is too coarse for exp(x - output) when it is large or a half type.
Tensor logsumexp_gradient(const Tensor& x, const Axes& axis, const Tensor& cotangent) {
  const Tensor weights =
      detail::elementwise("logsumexp", detail::Takes::reals, relative_weight, x, peaks(x, axis));
  const auto share = [](Expr weight, Expr all_weights, Expr incoming) {
    return weight * (incoming / select(all_weights == 0, 1, all_weights));
  };
  const Tensor totals = sum(weights, {.axis = axis, .keepdims = true});
  return astype(detail::elementwise("logsumexp", detail::Takes::reals, share, weights, totals, cotangent),
                x.dtype());
}

}  // namespace

Tensor sum(const Tensor& x, const SumOptions& options) { return total("sum", Op::add, x, options); }
Tensor prod(const Tensor& x, const SumOptions& options) { return total("prod", Op::mul, x, options); }

Tensor max(const Tensor& x, const ReduceOptions& options) {
  return extreme("max", Op::max, x, options.axis, options.keepdims);
}
Tensor min(const Tensor& x, const ReduceOptions& options) {
  return extreme("min", Op::min, x, options.axis, options.keepdims);
}

Tensor mean(const Tensor& x, const ReduceOptions& options) {
  return mean_as("mean", real_total_type(x), x, options.axis, options.keepdims);
}

Tensor logsumexp(const Tensor& x, const ReduceOptions& options) {
  if (is_complex(x.dtype())) detail::check_floating("logsumexp", "x", x);
  std::vector<int64_t> axes = detail::normalize_axes("logsumexp", options.axis, x.shape());
  std::ranges::sort(axes);
  const auto define = [&](const Tensors& inputs) { return Tensors{define_logsumexp(inputs[0], axes)}; };
  // The derived gradient is NaN at infinities.
  const auto vjp = [axes](const Tensors& inputs, const Tensors& /*outputs*/, const Tensors& cotangents,
                          const std::vector<bool>& /*wanted*/) {
    const auto define_gradient = [&](const Tensors& both) {
      return Tensors{logsumexp_gradient(both[0], axes, both[1])};
    };
    ir::CallKind kind = ir::calls::Labelled{"logsumexp_gradient", axes};
    if (!axes.empty() && axes.back() - axes.front() + 1 == std::ssize(axes))
      kind = ir::calls::Softmax{ir::calls::Softmax::Form::weighted, axes.front(), std::ssize(axes)};
    return detail::call({std::move(kind), define_gradient}, {inputs[0], cotangents[0]});
  };
  const Tensor result = detail::call({"logsumexp", axes, define, {vjp}},
                                     {x.state().weak ? x : detail::converted(x, real_total_type(x))})[0];
  return options.keepdims ? result : squeeze(result, axes);
}

Tensor var(const Tensor& x, const VarianceOptions& options) { return spread("var", x, options, false); }
Tensor std(const Tensor& x, const VarianceOptions& options) { return spread("std", x, options, true); }

Tensor any(const Tensor& x, const ReduceOptions& options) {
  return over_truths("any", Op::max, bool_, x, options);
}
Tensor All::operator()(const Tensor& x, const ReduceOptions& options) const {
  return over_truths("all", Op::min, bool_, x, options);
}
Tensor count_nonzero(const Tensor& x, const ReduceOptions& options) {
  return over_truths("count_nonzero", Op::add, int64, x, options);
}

Tensor argmax(const Tensor& x, const ArgOptions& options) {
  return position_of_extreme("argmax", Op::max, x, options);
}
Tensor argmin(const Tensor& x, const ArgOptions& options) {
  return position_of_extreme("argmin", Op::min, x, options);
}

}  // namespace weft
