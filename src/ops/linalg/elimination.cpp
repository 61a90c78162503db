// The factorisations that take one step for each column, as loops that every back end can run. They follow
// LAPACK's conventions, so a device's own library gives the same factors.
#include "ops/linalg/matrices.hpp"
#include "weft/loops.hpp"

namespace weft::detail {

Tensor unit_of(const Tensor& matrices) {
  const Tensor largest = max(abs(matrices), {.axis = {-2, -1}, .keepdims = true});
  return where(largest == 0, 1, largest);
}

Tensors cholesky_steps(const Tensor& a) {
  const Tensor failed = zeros(batch_and(a, {1, 1}), {int32});
  const Tensors last = stepped(width_of(a), {a, failed}, [](const Tensors& carry, const Tensor& k) {
    const Tensor &rest = carry[0], column = picked(rest, -1, k), pivot = real(picked(column, -2, k));
    const Tensor rows = row_numbers(rest);
    const Tensor factor = where(rows > k, column / sqrt(pivot), where(rows == k, sqrt(pivot), 0));
    return Tensors{where(column_numbers(rest) == k, factor, rest - factor * adjoint(factor)),
                   where(pivot > 0, carry[1], 1)};
  });
  return {last[0], reshape(last[1], batch_and(a, {}))};
}

Tensors lu_steps(const Tensor& a) {
  const auto step = [](const Scanned& given) {
    const Tensor &k = given.slices[0], rows = row_numbers(given.carry[0]),
                 columns = column_numbers(given.carry[0]);
    const Tensor best =
        argmax(where(rows >= k, abs(picked(given.carry[0], -1, k)), -1), {.axis = -2, .keepdims = true});
    const Tensor rest = picked(given.carry[0], -2, where(rows == k, best, where(rows == best, k, rows)));
    const Tensor column = picked(rest, -1, k), pivot = picked(column, -2, k);
    const Tensor factor = column / where(pivot == 0, 1, pivot);
    const Tensor below = where(columns == k, factor, rest - factor * picked(rest, -2, k));
    return Scanned{{where((rows > k) & (columns >= k), below, rest)},
                   {reshape(astype(best + 1, int32), batch_and(rest, {}))}};
  };
  const Scanned last = scan(step, Scanned{{a}, {arange(width_of(a))}}, {});
  return {last.carry[0], moveaxis(last.slices[0], 0, -1)};
}

// Householder's reflections I - tau v v^H. Q is their product, which is gathered from the last to the first.
Tensors qr_steps(const Tensor& a) {
  const auto reflected = [](const Tensor& x, const Tensor& v, const Tensor& tau) {
    return x - tau * v * sum(conj(v) * x, {.axis = -2, .keepdims = true});
  };
  const auto eliminate = [&](const Scanned& given) {
    const Tensor &rest = given.carry[0], &k = given.slices[0], rows = row_numbers(rest);
    const Tensor column = where(rows >= k, picked(rest, -1, k), 0), x = column / unit_of(column);
    const Tensor head = picked(x, -2, k),
                 tail = sum(where(rows > k, real(x * conj(x)), 0), {.axis = -2, .keepdims = true});
    const Tensor is_done = (tail == 0) & (imag(head) == 0);
    const Tensor target = -copysign(sqrt(tail + real(head * conj(head))), real(head));
    const Tensor v = where(rows == k, 1, where(is_done, 0, x / (head - target))),
                 tau = where(is_done, 0, (target - head) / target);
    return Scanned{{where(column_numbers(rest) >= k, reflected(rest, v, conj(tau)), rest)}, {v, tau}};
  };
  const Scanned reduced = scan(eliminate, Scanned{{a}, {arange(width_of(a))}}, {});
  const auto gather = [&](const Scanned& given) {
    return Scanned{{reflected(given.carry[0], given.slices[0], given.slices[1])}};
  };
  return {scan(gather, Scanned{{identities_like(a)}, reduced.slices}, {.reverse = true}).carry[0],
          reduced.carry[0]};
}

Tensor substitution_steps(ir::calls::TriangularSolve form, Tensor a, const Tensor& b) {
  const bool is_upper = form.upper != form.adjoint;
  if (form.adjoint) a = adjoint(a);
  const auto step = [&](const Tensors& carry, const Tensor& k) {
    const Tensor &rest = carry[0], rows = row_numbers(rest), column = picked(a, -1, k),
                 row = picked(rest, -2, k);
    const Tensor known = form.unit_diagonal ? row : row / picked(column, -2, k);
    return Tensors{
        where(rows == k, known, where(is_upper ? rows < k : rows > k, rest - column * known, rest))};
  };
  return stepped(width_of(a), {b}, step, is_upper)[0];
}

}  // namespace weft::detail
