// Linear systems, inverses and determinants.
#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/linalg/matrices.hpp"
#include "tensor/apply.hpp"
#include "weft/grad.hpp"

namespace weft {

Tensor detail::solved(ir::calls::TriangularSolve form, const Tensor& a, const Tensor& b) {
  const auto define = [&](const Tensors& inputs) { return Tensors{substituted(form, inputs[0], inputs[1])}; };
  const auto rule = [form](const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents) {
    const Tensor of_b = solved({form.upper, !form.adjoint, form.unit_diagonal}, inputs[0], cotangents[0]);
    const Tensor of_a =
        -(form.adjoint ? matmul(outputs[0], adjoint(of_b)) : matmul(of_b, adjoint(outputs[0])));
    const int64_t skipped = form.unit_diagonal ? 1 : 0;
    return Tensors{form.upper ? triu(of_a, {skipped}) : tril(of_a, {-skipped}), of_b};
  };
  return with_gradient("solve_triangular", {form.upper, form.adjoint, form.unit_diagonal}, {a, b}, define,
                       rule)[0];
}

namespace linalg {
namespace {

using namespace detail;

/// A matrix with its LU factors. Those only say how to compute: every gradient goes to the matrix.
struct Factored {
  explicit Factored(const Tensor& x) : matrix(x) {
    const Tensors found = factorised(ir::calls::Factorisation::Method::lu, stop_gradient(x));
    factors = found[0];
    swaps = found[1];
  }
  explicit Factored(const Tensors& inputs)
      : matrix(inputs[0]), factors(stop_gradient(inputs[1])), swaps(inputs[2]) {}

  /// `b` with its rows swapped as the matrix's were, or with that undone.
  Tensor permuted(const Tensor& b, bool undoes) const {
    const Tensor others = as_column(swaps);
    const auto step = [&](const Tensors& carry, const Tensor& k) {
      const Tensor other = picked(others, -2, k) - 1, own = astype(k, int32);
      return Tensors{where(carry[0] == own, other, where(carry[0] == other, own, carry[0]))};
    };
    const Tensor rows = broadcast_to(astype(row_numbers(matrix), int32), others.shape());
    return picked(b, -2, stepped(width_of(matrix), {rows}, step, !undoes)[0]);
  }

  Tensor parity() const {
    const Tensor count = count_nonzero(as_column(swaps) != row_numbers(matrix) + 1, {.axis = {-2, -1}});
    return astype(1 - 2 * (count % 2), real_type(matrix.dtype()));
  }

  Tensor matrix, factors, swaps;
};

Tensor solve_factored(const Factored& a, const Tensor& b, bool is_adjoint) {
  const auto define = [&](const Tensors& inputs) {
    const Factored own(inputs);
    const auto through = [&](bool upper, const Tensor& x) {
      return substituted({upper, is_adjoint, !upper}, own.factors, x);
    };
    if (is_adjoint) return Tensors{own.permuted(through(false, through(true, inputs[3])), true)};
    return Tensors{through(true, through(false, own.permuted(inputs[3], false)))};
  };
  const auto rule = [is_adjoint](const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents) {
    const Tensor of_b = solve_factored(Factored(inputs), cotangents[0], !is_adjoint);
    return Tensors{
        -(is_adjoint ? matmul(outputs[0], adjoint(of_b)) : matmul(of_b, adjoint(outputs[0]))), {}, {}, of_b};
  };
  return with_gradient("solve", {is_adjoint}, {a.matrix, a.factors, a.swaps, b}, define, rule)[0];
}

Tensor det_factored(const Factored& a) {
  const auto define = [](const Tensors& inputs) {
    const Factored own(inputs);
    return Tensors{own.parity() * prod(diagonal(own.factors), {.axis = -1})};
  };
  // The cofactors are the determinant times the inverse. A singular matrix gives them as a limit.
  const auto rule = [](const Tensors& inputs, const Tensors& /*outputs*/, const Tensors& cotangents) {
    Factored near(inputs);
    const Tensor least =
        max(abs(near.factors), {.axis = {-2, -1}, .keepdims = true}) * finfo(near.matrix.dtype()).eps;
    near.factors = where(on_diagonal(near.matrix) & (near.factors == 0),
                         maximum(least, where(least == 0, 1e-18, 0)), near.factors);
    return Tensors{per_matrix(cotangents[0] * conj(det_factored(near))) *
                   solve_factored(near, identities_like(near.matrix), true)};
  };
  return with_gradient("det", {}, {a.matrix, a.factors, a.swaps}, define, rule)[0];
}

/// Gives `solver` operands of one type and with the same batch axes.
template <class Solver>
Tensor with_broadcasting(std::string_view function, const Tensor& given, const Tensor& right,
                         const Solver& solver) {
  Tensor a = as_square(function, given), b = right.ndim() == 1 ? as_column(right) : right;
  if (b.ndim() == 0 || height_of(b) != width_of(a)) {
    fail<ShapeError>(
        "linalg::{}: matrices of the shape {} need one vector of {} elements, or matrices of that many rows, "
        "but "
        "the shape is {}. For a stack of vectors, add a last axis of size 1.",
        function, shape_text(a.shape()), width_of(a), shape_text(right.shape()));
  }
  const DType dtype = compute_type(floating_type(result_type({given, right})));
  const Shape batch = broadcast_shapes(function, batch_and(a, {}), batch_and(b, {}));
  const auto spread = [&](const Tensor& x) {
    Shape shape = batch;
    shape.insert(shape.end(), {height_of(x), width_of(x)});
    return broadcast_to(x, shape);
  };
  a = converted(a, dtype);
  b = spread(converted(b, dtype));
  if (b.size() > 0 && a.size() == width_of(a) * width_of(a)) {
    // To one matrix, all the right-hand sides are columns.
    const Tensor columns = moveaxis(b, -2, 0);
    b = moveaxis(
        reshape(solver(reshape(a, {width_of(a), -1}), reshape(columns, {width_of(a), -1})), columns.shape()),
        0, -2);
  } else if (b.size() > 0) {
    b = solver(spread(a), b);
  }
  return right.ndim() == 1 ? squeeze(b, -1) : b;
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) {
  return with_broadcasting(
      "solve", a, b, [](const Tensor& x, const Tensor& y) { return solve_factored(Factored(x), y, false); });
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  return with_broadcasting("solve_triangular", a, b, [&](const Tensor& x, const Tensor& y) {
    return solved({.upper = options.upper, .unit_diagonal = options.unitriangular}, x, y);
  });
}

Tensor inv(const Tensor& x) {
  const Tensor a = as_square("inv", x);
  return a.size() == 0 ? a : solve_factored(Factored(a), identities_like(a), false);
}

Tensor det(const Tensor& x) {
  const Tensor a = as_square("det", x);
  if (a.size() == 0) return filled({a.dtype(), batch_and(a, {})}, 1, placement_of(a));
  // The smallest are polynomials, which fuse and have every derivative everywhere.
  const auto row = [&](int i) { return a(ellipsis, i, all); };
  if (width_of(a) == 1) return a(ellipsis, 0, 0);
  if (width_of(a) == 2) return a(ellipsis, 0, 0) * a(ellipsis, 1, 1) - a(ellipsis, 0, 1) * a(ellipsis, 1, 0);
  return width_of(a) == 3 ? sum(row(0) * cross(row(1), row(2)), {.axis = -1}) : det_factored(Factored(a));
}

Slogdet slogdet(const Tensor& x) {
  const Tensor a = as_square("slogdet", x);
  if (a.size() == 0) return {det(a), filled({real_type(a.dtype()), batch_and(a, {})}, 0, placement_of(a))};
  const auto define = [](const Tensors& inputs) {
    const Factored own(inputs);
    const Tensor pivots = diagonal(own.factors);
    return Tensors{sign(own.parity() * prod(sign(pivots), {.axis = -1})),
                   sum(log(abs(pivots)), {.axis = -1})};
  };
  const auto rule = [](const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents) {
    const bool turns = cotangents[0].defined() && is_complex(outputs[0].dtype());
    if (!turns && !cotangents[1].defined()) return Tensors();
    Tensor weight = cotangents[1].defined() ? cotangents[1] : zeros_like(outputs[1]);
    if (turns) weight = complex(weight, imag(cotangents[0] * conj(outputs[0])));
    return Tensors{per_matrix(weight) * solve_factored(Factored(inputs), identities_like(inputs[0]), true)};
  };
  const Factored factored(a);
  const Tensors results = with_gradient("slogdet", {}, {a, factored.factors, factored.swaps}, define, rule);
  return {results[0], results[1]};
}

}  // namespace linalg
}  // namespace weft
