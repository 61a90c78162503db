// Eigenvalues and singular values by Jacobi's rotations, as loops that every back end can run. Each step
// pairs all the columns, as a round of a tournament does, and rotates every pair at once.
#include <bit>

#include "ops/linalg/matrices.hpp"

namespace weft::detail {
namespace {

/// In a sweep, each column meets every other.
int64_t rounds_in_sweep(const Tensor& a) { return width_of(a) - 1 + width_of(a) % 2; }

// The count is fixed, so that no device is waited for. Graded spectra, which converge last, need about this
// many.
int64_t rounds_for(const Tensor& a) {
  const auto doublings = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(width_of(a) - 1)));
  return rounds_in_sweep(a) * (real_type(a.dtype()) == float64 ? 3 * doublings + 3 : 2 * doublings + 3);
}

/// As a row. Of an odd number of columns, one is its own partner.
Tensor partners_in(const Tensor& a, const Tensor& step) {
  const int64_t ring = rounds_in_sweep(a);
  const Tensor own = column_numbers(a), round = step % ring, opposite = (2 * round - own) % ring;
  return width_of(a) == ring ? opposite : where(own == ring, round, where(own == round, ring, opposite));
}

/// For each column, the rotation that makes its pair's Hermitian 2 by 2 matrix diagonal.
struct Rotation {
  /// Both are rows: the column's own diagonal element, and the one in its partner's row. Up to `negligible`,
  /// that one is left.
  Rotation(const Tensor& partners, const Tensor& diagonal, const Tensor& coupling, const Tensor& negligible)
      : partners(partners) {
    // Both columns of a pair must see the same numbers.
    const Tensor off = (coupling + conj(picked(coupling, -1, partners))) * 0.5,
                 own = column_numbers(diagonal);
    const Tensor gap = diagonal - picked(diagonal, -1, partners), size = abs(off);
    const Tensor steepness = 2 * off / (abs(gap) + hypot(gap, 2 * size));
    const Tensor tangent = where((size <= negligible) | (partners == own), 0,
                                 where((gap > 0) | ((gap == 0) & (own < partners)), steepness, -steepness));
    const Tensor secant = sqrt(1 + real(tangent * conj(tangent)));
    sine = tangent / secant;
    shrinkage = real(sine * conj(tangent)) / (1 + secant);
  }

  /// With 1 - cosine apart, a small angle rounds no more than it changes.
  Tensor operator()(const Tensor& x) const { return x + (picked(x, -1, partners) * sine - x * shrinkage); }

  Tensor partners, sine, shrinkage;
};

}  // namespace

Tensors eigh_sweeps(const Tensor& x, bool gives_vectors) {
  const Tensor whole = tril(x) + adjoint(tril(x, {-1})), unit = unit_of(whole);
  const auto step = [](const Tensors& carry, const Tensor& count) {
    const Tensor &a = carry[0], partners = partners_in(a, count);
    const Tensor negligible = full({}, finfo(a.dtype()).eps / 8, {real_type(a.dtype())});
    const Rotation rotate(partners, real(picked(a, -2, column_numbers(a))), picked(a, -2, partners),
                          negligible);
    Tensors next{rotate(adjoint(rotate(a)))};
    if (carry.size() > 1) next.push_back(rotate(carry[1]));
    return next;
  };
  const Tensors last = stepped(
      rounds_for(x), gives_vectors ? Tensors{whole / unit, identities_like(x)} : Tensors{whole / unit}, step);
  const Tensor values = real(picked(last[0], -2, column_numbers(x))) * unit, order = argsort(values);
  Tensors results{squeeze(picked(values, -1, order), -2)};
  if (gives_vectors) results.push_back(picked(last[1], -1, order));
  return results;
}

// With x = Q R, rotating the columns of R^H until they are orthogonal gives V S, and the rotations give Q^H
// U.
Tensors svd_sweeps(const Tensor& x, bool gives_vectors) {
  using Method = ir::calls::Factorisation::Method;
  const Tensor unit = unit_of(x);
  const Tensors first = factorised(Method::qr, x / unit);
  const Tensor start = adjoint(triu(first[1](ellipsis, slice(0, width_of(x)), all)));
  const auto column_sums = [](const Tensor& terms) { return sum(terms, {.axis = -2, .keepdims = true}); };
  const auto step = [&](const Tensors& carry, const Tensor& count) {
    const Tensor &a = carry[0], partners = partners_in(a, count), squares = column_sums(real(a * conj(a)));
    const double eps = finfo(a.dtype()).eps;
    const Tensor negligible = sqrt(squares * picked(squares, -1, partners)) * (eps / 2) + eps * eps * eps;
    const Rotation rotate(partners, squares, column_sums(conj(picked(a, -1, partners)) * a), negligible);
    Tensors next;
    for (const Tensor& matrix : carry) next.push_back(rotate(matrix));
    return next;
  };
  const Tensors last =
      stepped(rounds_for(x), gives_vectors ? Tensors{start, identities_like(start)} : Tensors{start}, step);
  const Tensor lengths = sqrt(column_sums(real(last[0] * conj(last[0])))),
               order = argsort(lengths, {.descending = true});
  const Tensor values = squeeze(picked(lengths, -1, order) * unit, -2);
  if (!gives_vectors) return {values};
  // A factorisation also gives the columns of length zero a direction.
  const Tensors second = factorised(Method::qr, picked(last[0], -1, order));
  const Tensor v = where(real(picked(second[1], -2, column_numbers(start))) < 0, -second[0], second[0]);
  return {values, matmul(first[0], picked(last[1], -1, order)), adjoint(v)};
}

}  // namespace weft::detail
