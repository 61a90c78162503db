#include "weft/complex.hpp"

#include "ir/composite.hpp"
#include "ops/elementwise.hpp"
#include "weft/creation.hpp"

namespace weft {

Tensor real(const Tensor& x) {
  if (!is_complex(x.dtype())) return x;
  return detail::elementwise("real", detail::Takes::floating, [](ir::Expr z) { return real_part(z); }, x);
}

Tensor imag(const Tensor& x) {
  if (!is_complex(x.dtype())) return zeros_like(x);
  return detail::elementwise(
      "imag", detail::Takes::floating, [](ir::Expr z) { return imaginary_part(z); }, x);
}

Tensor conj(const Tensor& x) {
  if (!is_complex(x.dtype())) return x;
  return detail::elementwise("conj", detail::Takes::floating, [](ir::Expr z) { return conjugate(z); }, x);
}

Tensor angle(const Tensor& x) {
  const auto formula = [](ir::Expr z) { return apply(ir::Op::atan2, imaginary_part(z), real_part(z)); };
  return detail::elementwise("angle", detail::Takes::floating, formula, x);
}

Tensor complex(const Operand& real, const Operand& imag) {
  return detail::elementwise(
      "complex", detail::Takes::reals, [](ir::Expr x, ir::Expr y) { return complex_of(x, y); }, real, imag);
}

}  // namespace weft
