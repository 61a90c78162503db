#include "ops/fourier.hpp"

#include <bit>
#include <numbers>

#include "ir/composite.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

using ir::Expr;
using ir::Op;
using Form = ir::calls::Fourier::Form;

/// A table of exp(±2 pi i * steps / period), with the sign of the form. Integers take out the whole turns.
template <class Steps>
Tensor roots_of_unity(Form form, const Tensor& like, const Shape& shape, int64_t period, const Steps& steps) {
  TensorNest nest("fft");
  const ir::Exprs domain = nest.loops(shape);
  const Expr centred = apply(Op::mod, steps(domain) + period / 2, nest.integer(period)) - period / 2;
  const Expr angle = cast(centred, real_type(like.dtype())) *
                     ((form == Form::forward ? -2 : 2) * std::numbers::pi / static_cast<double>(period));
  return nest.run(domain, complex_of(apply(Op::cos, angle), apply(Op::sin, angle)), {like.dtype(), shape},
                  placement_of(like));
}

// Bluestein's: as 2jk = j^2 + k^2 - (k - j)^2, a transform of any length is a convolution.
Tensor by_convolution(Form form, const Tensor& rows) {
  const int64_t n = rows.shape()[1];
  const auto m = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const Tensor chirp = roots_of_unity(form, rows, {m}, 2 * n, [&](const ir::Exprs& i) {
    const Expr distance = apply(Op::min, i[0], m - i[0]);
    return distance * distance;
  });
  const Tensor first = narrow(chirp, 0, 0, n);
  const Tensor spectrum = fourier({Form::forward, m}, pad(rows * first, {{0, 0}, {0, m - n}})) *
                          fourier({Form::forward, m}, conj(chirp));
  return narrow(fourier({Form::backward, m}, spectrum), 1, 0, n) * (first / m);
}

// Cooley and Tukey's, with a matrix product for the short factor.
Tensor by_factors(Form form, const Tensor& rows) {
  constexpr int64_t longest_direct = 64, largest_radix = 32;
  const int64_t n = rows.shape()[1];
  const auto product = [](const ir::Exprs& i) { return i[0] * i[1]; };
  if (n == 1) return rows;
  if (n <= longest_direct) return matmul(rows, roots_of_unity(form, rows, {n, n}, n, product));
  int64_t radix = largest_radix;
  while (n % radix != 0 || (n <= largest_radix * largest_radix && radix * radix > n)) --radix;
  if (radix == 1) return by_convolution(form, rows);
  const int64_t rest = n / radix;
  const Tensor mixed =
      matmul(roots_of_unity(form, rows, {radix, radix}, radix, product), reshape(rows, {-1, radix, rest}));
  return matrix_transpose(
      fourier({form, rest}, mixed * roots_of_unity(form, rows, {radix, rest}, n, product)));
}

Tensor define_fourier(ir::calls::Fourier kind, const Tensor& x) {
  const auto [form, n] = kind;
  const Tensor rows = reshape(x, {-1, x.shape().back()});
  if (form == Form::from_real)
    return narrow(fourier({Form::forward, n}, astype(rows, complex_type(x.dtype()))), 1, 0, n / 2 + 1);
  if (form != Form::to_real) return by_factors(form, rows);
  const Tensor negative = conj(flip(narrow(rows, 1, 1, (n - 1) / 2), {1}));
  return real(fourier({Form::backward, n}, concat({rows, negative}, {.axis = 1})));
}

/// Whether each of the first frequencies has a negative one that mirrors it.
Tensor is_mirrored(int64_t n) { return 2 * arange(n / 2 + 1) % n != 0; }

Tensor adjoint_fourier(ir::calls::Fourier kind, const Tensor& flow) {
  const auto [form, n] = kind;
  if (form == Form::from_real) return fourier({Form::to_real, n}, where(is_mirrored(n), flow * 0.5, flow));
  if (form != Form::to_real)
    return fourier({form == Form::forward ? Form::backward : Form::forward, n}, flow);
  const Tensor spectrum = fourier({Form::from_real, n}, flow);
  return where(is_mirrored(n), spectrum * 2, spectrum);
}

/// The frequencies of a real signal that have no mirror image have no imaginary part either.
Tensor without_impossible_parts(const Tensor& pairs, int64_t n) {
  const int64_t length = 2 * (n / 2 + 1);
  const Tensor place = arange(length);
  return reshape(
      where(logical_or(place == 1, place == (n % 2 == 0 ? n + 1 : 1)), 0, reshape(pairs, {-1, length})),
      pairs.shape());
}

Tensor as_pairs(const Tensor& x) { return reinterpreted(x, stored_type(type_of(x))); }
Tensor from_pairs(const Tensor& x, bool has_pairs) {
  return has_pairs ? reinterpreted(x, {complex_type(x.dtype()), {x.shape().begin(), x.shape().end() - 1}})
                   : x;
}

}  // namespace

Tensor fourier(ir::calls::Fourier kind, const Tensor& x) {
  const bool takes_pairs = kind.form != Form::from_real, gives_pairs = kind.form != Form::to_real;
  Shape shape = x.shape();
  shape.back() = takes_pairs ? kind.length : kind.length / 2 + 1;
  const auto define = [&](const Tensors& inputs) {
    return Tensors{as_pairs(reshape(define_fourier(kind, from_pairs(inputs[0], takes_pairs)), shape))};
  };
  ir::CallRules rules{.stands_alone = true};
  rules.vjp = [=](const Tensors& /*inputs*/, const Tensors& /*outputs*/, const Tensors& cotangents,
                  const std::vector<bool>& /*wanted*/) {
    return Tensors{as_pairs(adjoint_fourier(kind, from_pairs(cotangents[0], gives_pairs)))};
  };
  rules.jvp = [=](const Tensors& /*inputs*/, const Tensors& /*outputs*/, const Tensors& tangents) {
    return Tensors{as_pairs(fourier(kind, from_pairs(tangents[0], takes_pairs)))};
  };
  const Tensor input = gives_pairs ? as_pairs(x) : without_impossible_parts(as_pairs(x), kind.length);
  return from_pairs(call({kind, define, std::move(rules)}, {input})[0], gives_pairs);
}

}  // namespace weft::detail
