// Linear algebra. The package names the parts of the results that are tuples.
#include "weft/linalg.hpp"

#include "bind.hpp"

namespace weft::python {

using Order = decltype(linalg::MatrixNormOptions::ord);

template <>
struct Convert<Order> {
  static constexpr auto name = nb::detail::const_name("str | float");
  static Order from(nb::handle object) {
    if (PyUnicode_Check(object.ptr())) return python::from<std::string>(object);
    return python::from<double>(object);
  }
};

namespace {

void bind_factorisations(nb::module_& scope) {
  using X = const Tensor&;
  def(
      scope, "cholesky", [](X x, bool upper) { return linalg::cholesky(x, {upper}); }, "x"_a, nb::kw_only(),
      "upper"_a = false,
      "The lower factor L of x = L L^H, or the upper one. NaN unless x is positive definite.");
  def(scope, "solve", linalg::solve, "x1"_a, "x2"_a,
      "The solution of x1 @ x = x2, where x2 is one vector or else matrices.");
  def(
      scope, "solve_triangular",
      [](X a, X b, bool upper, bool unit) { return linalg::solve_triangular(a, b, {upper, unit}); }, "x1"_a,
      "x2"_a, nb::kw_only(), "upper"_a = false, "unitriangular"_a = false,
      "As solve, for a triangular x1, whose other triangle is not read.");
  def(scope, "inv", linalg::inv, "x"_a, "The inverse.");
  def(scope, "det", linalg::det, "x"_a, "The determinant.");
  def(scope, "eigvalsh", linalg::eigvalsh, "x"_a,
      "The ascending eigenvalues of a symmetric or Hermitian matrix.");
  def(scope, "svdvals", linalg::svdvals, "x"_a, "The descending singular values.");
  def(scope, "slogdet", [](X x) {
    const auto [sign, logarithm] = linalg::slogdet(x);
    return Tensors{sign, logarithm};
  });
  def(scope, "qr", [](X x, const std::string& mode) {
    const auto [q, r] = linalg::qr(x, {mode});
    return Tensors{q, r};
  });
  def(scope, "eigh", [](X x) {
    const auto [values, vectors] = linalg::eigh(x);
    return Tensors{values, vectors};
  });
  def(scope, "svd", [](X x, bool full_matrices) {
    const auto [u, s, vh] = linalg::svd(x, {full_matrices});
    return Tensors{u, s, vh};
  });
}

}  // namespace

void bind_linalg(nb::module_& scope) {
  using X = const Tensor&;
  using Tolerance = const std::optional<Operand>&;
  bind_factorisations(scope);
  def(
      scope, "pinv", [](X x, Tolerance rtol) { return linalg::pinv(x, {rtol}); }, "x"_a, nb::kw_only(),
      "rtol"_a = nb::none(),
      "The pseudo-inverse. Singular values up to rtol times the largest count as zero.");
  def(
      scope, "matrix_rank", [](X x, Tolerance rtol) { return linalg::matrix_rank(x, {rtol}); }, "x"_a,
      nb::kw_only(), "rtol"_a = nb::none(), "How many singular values exceed rtol times the largest.");
  def(scope, "matrix_power", linalg::matrix_power, "x"_a, "n"_a,
      "A whole power; a negative one is of the inverse.");
  def(
      scope, "matrix_norm",
      [](X x, bool keepdims, const Order& ord) { return linalg::matrix_norm(x, {keepdims, ord}); }, "x"_a,
      nb::kw_only(), "keepdims"_a = false, "ord"_a = "fro",
      "ord is 'fro', 'nuc', or 1, 2 or inf with either sign.");
  def(
      scope, "vector_norm",
      [](X x, const Axes& axis, bool keepdims, double ord) {
        return linalg::vector_norm(x, {axis, keepdims, ord});
      },
      "x"_a, nb::kw_only(), "axis"_a = nb::none(), "keepdims"_a = false, "ord"_a = 2,
      "sum(abs(x) ** ord) ** (1 / ord), or its limit.");
  def(
      scope, "cross", [](X a, X b, int64_t axis) { return linalg::cross(a, b, {axis}); }, "x1"_a, "x2"_a,
      nb::kw_only(), "axis"_a = -1, "The cross product, along an axis of size 3.");
  def(scope, "outer", linalg::outer, "x1"_a, "x2"_a, "The outer product of two vectors.");
  def(
      scope, "diagonal", [](X x, int64_t offset) { return linalg::diagonal(x, {offset}); }, "x"_a,
      nb::kw_only(), "offset"_a = 0, "A diagonal of the last two axes.");
  def(
      scope, "trace",
      [](X x, int64_t offset, OptionalType dtype) { return linalg::trace(x, {offset, dtype}); }, "x"_a,
      nb::kw_only(), "offset"_a = 0, "dtype"_a = nb::none(), "The sum of a diagonal of the last two axes.");
}

}  // namespace weft::python
