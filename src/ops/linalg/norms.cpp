// Norms, powers, and the products and parts that need no factorisation.
#include <cmath>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/linalg/matrices.hpp"
#include "tensor/autocast.hpp"
#include "weft/grad.hpp"

namespace weft::linalg {

Tensor vector_norm(const Tensor& x, const VectorNormOptions& options) {
  const DType dtype = detail::floating_type(x.dtype()), result = detail::widened(real_type(dtype));
  const Tensor values = x.state().weak ? x : astype(x, compute_type(dtype));
  const auto reduced = [&](const Tensor& terms) {
    return sum(terms, {.axis = options.axis, .keepdims = options.keepdims});
  };
  const auto rounded = [&](const Tensor& norm) { return is_half(result) ? astype(norm, result) : norm; };
  const double p = options.ord;
  if (p == 0) return astype(reduced(values != 0), result);
  if (p == 1 || (x.size() == 0 && p > 0)) return rounded(reduced(abs(values)));
  if (std::isinf(p)) return rounded((p > 0 ? max : min)(abs(values), {options.axis, options.keepdims}));
  if (p != 2) return rounded(pow(reduced(pow(abs(values), p)), 1 / p));
  return rounded(
      sqrt(reduced(is_complex(dtype) ? square(real(values)) + square(imag(values)) : square(values))));
}

Tensor matrix_norm(const Tensor& x, const MatrixNormOptions& options) {
  detail::check_matrices("matrix_norm", x);
  const auto* name = std::get_if<std::string>(&options.ord);
  const double p = name == nullptr ? std::get<double>(options.ord) : 0;
  Tensor norm;
  if (name != nullptr && *name == "fro") {
    norm = vector_norm(x, {.axis = {-2, -1}});
  } else if (name != nullptr && *name == "nuc") {
    norm = sum(svdvals(x), {.axis = -1});
  } else if (std::abs(p) == 1 || std::abs(p) == 2 || std::isinf(p)) {
    const Tensor each =
        std::abs(p) == 2 ? svdvals(x) : vector_norm(x, {.axis = std::isinf(p) ? -1 : -2, .ord = 1});
    norm = vector_norm(each, {.axis = -1, .ord = std::copysign(INFINITY, p)});
  } else {
    fail<ValueError>(
        R"(linalg::matrix_norm: ord must be "fro", "nuc", or 1, 2 or infinity with either sign, but it is {}.)",
        name != nullptr ? *name : fmt::format("{}", p));
  }
  return options.keepdims ? detail::per_matrix(norm) : norm;
}

Tensor matrix_power(const Tensor& x, int64_t n) {
  detail::as_square("matrix_power", x);
  if (n == 0) return detail::identities_like(x);
  Tensor base = n < 0 ? inv(x) : x, power;
  for (uint64_t count = n < 0 ? -static_cast<uint64_t>(n) : n;; base = matmul(base, base)) {
    if (count % 2 == 1) power = power.defined() ? matmul(power, base) : base;
    count /= 2;
    if (count == 0) return power;
  }
}

Tensor cross(const Tensor& a, const Tensor& b, const LastAxisOptions& options) {
  const auto components = [&](const Tensor& x) {
    if (x.shape()[detail::normalize_axis("cross", options.axis, x.shape())] == 3)
      return unstack(x, {options.axis});
    fail<ShapeError>("linalg::cross: axis {} must have size 3, but the shape is {}.", options.axis,
                     shape_text(x.shape()));
  };
  const Tensors u = components(a), v = components(b);
  return stack({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]},
               {options.axis});
}

Tensor outer(const Tensor& a, const Tensor& b) {
  if (a.ndim() == 1 && b.ndim() == 1) return detail::as_column(a) * b;
  fail<ShapeError>("linalg::outer: takes two vectors, but the shapes are {} and {}.", shape_text(a.shape()),
                   shape_text(b.shape()));
}

Tensor diagonal(const Tensor& x, const DiagonalOptions& options) {
  detail::check_matrices("diagonal", x);
  return x.diagonal(options.offset, -2, -1);
}

Tensor trace(const Tensor& x, const TraceOptions& options) {
  return sum(diagonal(x, {options.offset}), {.axis = -1, .dtype = options.dtype});
}

}  // namespace weft::linalg
