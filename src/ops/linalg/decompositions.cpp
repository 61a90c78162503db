// cholesky, qr, eigh, svd and pinv, with their gradients. That of a Hermitian argument is Hermitian.
#include <cmath>

#include "core/check.hpp"
#include "ops/elementwise.hpp"
#include "ops/linalg/matrices.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/context.hpp"
#include "weft/grad.hpp"

namespace weft::linalg {
namespace {

using namespace detail;
using Method = ir::calls::Factorisation::Method;

Tensor hermitian_part(const Tensor& x) { return (x + adjoint(x)) * 0.5; }
/// The Hermitian matrices with this lower triangle.
Tensor mirrored(const Tensor& x) {
  return where(on_diagonal(x), real(x), where(row_numbers(x) > column_numbers(x), x, adjoint(x)));
}
Tensor sum_of_defined(const Tensor& a, const Tensor& b) {
  return a.defined() && b.defined() ? a + b : (a.defined() ? a : b);
}

/// flow / divisor, where no flow gives zero whatever the divisor. Equal eigenvalues then do no harm to a
/// function that does not depend on their vectors.
Tensor flow_over(const Tensor& flow, const Tensor& divisor) {
  return elementwise("linalg", Takes::floating, primitive<ir::Op::chain>, flow, 1 / divisor);
}

/// Off the diagonal, x[i, j] / (values[j] - values[i]).
Tensor over_gaps(const Tensor& x, const Tensor& values) {
  const Tensor is_own = on_diagonal(x);
  return flow_over(where(is_own, 0, x), where(is_own, 1, as_row(values) - as_column(values)));
}

/// A library may never finish with NaN or an infinity, so it gets zeros instead.
Tensors iterated(Method method, const Tensor& a, bool gives_vectors) {
  const Tensor is_usable =
      all(isfinite(method == Method::eigh ? tril(a) : a), {.axis = {-2, -1}, .keepdims = true});
  Tensors results = factorised(method, where(is_usable, a, 0), gives_vectors);
  for (Tensor& result : results)
    result = where(result.ndim() == a.ndim() ? is_usable : squeeze(is_usable, -1), result, std::nan(""));
  return results;
}

/// For at least as many rows as columns, as in the next two.
QR thin_qr(const Tensor& a) {
  const auto define = [](const Tensors& inputs) {
    const Tensors found = factorised(Method::qr, inputs[0]);
    return Tensors{found[0], triu(narrow(found[1], found[1].ndim() - 2, 0, width_of(found[1])))};
  };
  const auto rule = [](const Tensors& /*inputs*/, const Tensors& outputs, const Tensors& cotangents) {
    const Tensor &q = outputs[0], &r = outputs[1], &of_q = cotangents[0], &of_r = cotangents[1];
    const Tensor mixed = sum_of_defined(of_r.defined() ? matmul(r, adjoint(triu(of_r))) : of_r,
                                        of_q.defined() ? -matmul(adjoint(of_q), q) : of_q);
    return Tensors{
        adjoint(solved({.upper = true}, r, adjoint(sum_of_defined(of_q, matmul(q, mirrored(mixed))))))};
  };
  const Tensors results = with_gradient("qr", {}, {a}, define, rule);
  return {results[0], results[1]};
}

/// The columns that make the Q of `a` square. They are one choice among many, and have no gradient.
Tensor complement_of(const Tensor& a) {
  std::vector<std::pair<int64_t, int64_t>> widths(a.ndim());
  const int64_t missing = widths.back().second = height_of(a) - width_of(a);
  return narrow(factorised(Method::qr, pad(stop_gradient(a), widths))[0], a.ndim() - 1, width_of(a), missing);
}

Tensor svd_gradient(const SVD& parts, const Tensor& of_u, const Tensor& of_s, const Tensor& of_vh) {
  const auto& [u, s, vh] = parts;
  if (!of_u.defined() && !of_vh.defined()) return matmul(u * as_row(of_s), vh);
  const auto skew = [](const Tensor& x) { return x - adjoint(x); };
  const Tensor within = of_u.defined() ? matmul(adjoint(u), of_u) : zeros_like(vh);
  const Tensor left = skew(within),
               right = of_vh.defined() ? skew(matmul(vh, adjoint(of_vh))) : zeros_like(vh);
  // Turning both sides alike is limited by the gaps, and turning them apart by the sums.
  Tensor core = (over_gaps(left + right, s) + flow_over(left - right, as_row(s) + as_column(s))) * 0.5;
  if (of_s.defined()) core = core + where(on_diagonal(core), as_row(of_s), 0);
  Tensor gradient = matmul(u, core);
  if (of_u.defined() && height_of(u) > width_of(u))
    gradient = gradient + flow_over(of_u - matmul(u, within), as_row(s));
  return matmul(gradient, vh);
}

SVD thin_svd(const Tensor& a) {
  const auto define = [](const Tensors& inputs) { return iterated(Method::svd, inputs[0], true); };
  const auto rule = [](const Tensors& /*inputs*/, const Tensors& outputs, const Tensors& cotangents) {
    return Tensors{
        svd_gradient({outputs[1], outputs[0], outputs[2]}, cotangents[1], cotangents[0], cotangents[2])};
  };
  const Tensors results = with_gradient("svd", {}, {a}, define, rule);
  return {results[1], results[0], results[2]};
}

Tensor empty_result(const Tensor& a, DType dtype, const Shape& last) {
  return filled({dtype, batch_and(a, last)}, 0, placement_of(a));
}
Tensor unit_columns(const Tensor& a, int64_t height, int64_t width) {
  return identities_like(empty_result(a, a.dtype(), {height, width}));
}

/// Of each matrix, as a column.
Tensor tolerance_for(const Tensor& a, const RankOptions& options) {
  const Operand rtol =
      options.rtol.value_or(finfo(a.dtype()).eps * static_cast<double>(std::max(height_of(a), width_of(a))));
  const DType dtype = real_type(a.dtype());
  return as_column(rtol.is_scalar() ? full({}, rtol.scalar(), {dtype}) : astype(rtol.tensor(), dtype));
}

Tensor is_significant(const Tensor& values, const Tensor& rtol) {
  return values > rtol * narrow(values, values.ndim() - 1, 0, 1);
}

}  // namespace

Tensor cholesky(const Tensor& x, const CholeskyOptions& options) {
  Tensor a = as_square("cholesky", x);
  if (a.size() == 0) return a;
  if (options.upper) return adjoint(cholesky(adjoint(a)));
  const auto define = [](const Tensors& inputs) {
    const Tensors found = factorised(Method::cholesky, inputs[0]);
    return Tensors{tril(where(per_matrix(found[1]) == 0, found[0], std::nan("")))};
  };
  const auto rule = [](const Tensors& /*inputs*/, const Tensors& outputs, const Tensors& cotangents) {
    const Tensor& l = outputs[0];
    const Tensor half = solved({.adjoint = true}, l, mirrored(matmul(adjoint(l), tril(cotangents[0]))) * 0.5);
    return Tensors{solved({.adjoint = true}, l, adjoint(half))};
  };
  return with_gradient("cholesky", {}, {a}, define, rule)[0];
}

QR qr(const Tensor& x, const QROptions& options) {
  if (options.mode != "reduced" && options.mode != "complete")
    fail<ValueError>(R"(linalg::qr: mode must be "reduced" or "complete", but it is "{}".)", options.mode);
  const Tensor a = as_matrices("qr", x);
  const int64_t m = height_of(a), n = width_of(a), k = options.mode == "complete" ? m : std::min(m, n);
  if (a.size() == 0) return {unit_columns(a, m, k), empty_result(a, a.dtype(), {k, n})};
  const Autocast as_written(std::nullopt);
  const auto [q, r] = thin_qr(narrow(a, a.ndim() - 1, 0, std::min(m, n)));
  if (m < n) return {q, concat({r, matmul(adjoint(q), narrow(a, a.ndim() - 1, m, n - m))}, {.axis = -1})};
  if (k == n) return {q, r};
  return {concat({q, complement_of(a)}, {.axis = -1}),
          concat({r, empty_result(a, a.dtype(), {m - n, n})}, {.axis = -2})};
}

Eigh eigh(const Tensor& x) {
  const Tensor a = as_square("eigh", x);
  if (a.size() == 0) return {eigvalsh(a), a};
  const auto define = [](const Tensors& inputs) { return iterated(Method::eigh, inputs[0], true); };
  const auto rule = [](const Tensors& /*inputs*/, const Tensors& outputs, const Tensors& cotangents) {
    const Tensor& v = outputs[1];
    Tensor left = cotangents[0].defined() ? v * as_row(cotangents[0]) : Tensor();
    if (cotangents[1].defined()) {
      const Tensor turn = matmul(adjoint(v), cotangents[1]);
      left = sum_of_defined(left, matmul(v, over_gaps((turn - adjoint(turn)) * 0.5, outputs[0])));
    }
    return Tensors{hermitian_part(matmul(left, adjoint(v)))};
  };
  const Tensors results = with_gradient("eigh", {}, {a}, define, rule);
  return {results[0], results[1]};
}

Tensor eigvalsh(const Tensor& x) {
  const Tensor a = as_square("eigvalsh", x);
  if (a.size() == 0) return empty_result(a, real_type(a.dtype()), {width_of(a)});
  if (is_on_tape(a)) return eigh(a).eigenvalues;
  const auto define = [](const Tensors& inputs) { return iterated(Method::eigh, inputs[0], false); };
  const auto rule = [](const Tensors& inputs, const Tensors& /*outputs*/, const Tensors& cotangents) {
    const Tensor v = eigh(inputs[0]).eigenvectors;
    return Tensors{hermitian_part(matmul(v * as_row(cotangents[0]), adjoint(v)))};
  };
  return with_gradient("eigvalsh", {}, {a}, define, rule)[0];
}

SVD svd(const Tensor& x, const SVDOptions& options) {
  const Tensor a = as_matrices("svd", x);
  const int64_t m = height_of(a), n = width_of(a);
  if (m < n) {
    const auto [u, s, vh] = svd(adjoint(a), options);
    return {adjoint(vh), s, adjoint(u)};
  }
  if (a.size() == 0)
    return {unit_columns(a, m, options.full_matrices ? m : n), svdvals(a), unit_columns(a, n, n)};
  SVD parts = thin_svd(a);
  if (options.full_matrices && m > n) parts.U = concat({parts.U, complement_of(parts.U)}, {.axis = -1});
  return parts;
}

Tensor svdvals(const Tensor& x) {
  const Tensor a = as_matrices("svdvals", x);
  if (height_of(a) < width_of(a)) return svdvals(matrix_transpose(a));
  if (a.size() == 0) return empty_result(a, real_type(a.dtype()), {width_of(a)});
  if (is_on_tape(a)) return thin_svd(a).S;
  const auto define = [](const Tensors& inputs) { return iterated(Method::svd, inputs[0], false); };
  const auto rule = [](const Tensors& inputs, const Tensors& /*outputs*/, const Tensors& cotangents) {
    return Tensors{svd_gradient(thin_svd(inputs[0]), {}, cotangents[0], {})};
  };
  return with_gradient("svdvals", {}, {a}, define, rule)[0];
}

Tensor pinv(const Tensor& x, const RankOptions& options) {
  const Tensor a = as_matrices("pinv", x);
  if (a.size() == 0) return matrix_transpose(a);
  const auto define = [](const Tensors& inputs) {
    const auto [u, s, vh] = svd(inputs[0], {.full_matrices = false});
    return Tensors{adjoint(matmul(u * as_row(where(is_significant(s, inputs[1]), 1 / s, 0)), vh))};
  };
  // Golub and Pereyra's, which holds for equal singular values too.
  const auto rule = [](const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents) {
    const Tensor &matrix = inputs[0], &p = outputs[0], ph = adjoint(p), gh = adjoint(cotangents[0]);
    const Tensor left = matmul(gh, matmul(p, ph)), right = matmul(ph, matmul(p, gh));
    return Tensors{left - matmul(matrix, matmul(p, left)) + right - matmul(matmul(right, p), matrix) -
                   matmul(ph, matmul(cotangents[0], ph))};
  };
  return with_gradient("pinv", {}, {a, tolerance_for(a, options)}, define, rule)[0];
}

Tensor matrix_rank(const Tensor& x, const RankOptions& options) {
  const Tensor a = stop_gradient(as_matrices("matrix_rank", x));
  if (a.size() == 0) return empty_result(a, int64, {});
  return count_nonzero(is_significant(svdvals(a), tolerance_for(a, options)), {.axis = -1});
}

}  // namespace weft::linalg
