// Matrix products, and integers that stand for reals.
#include <algorithm>

#include "onnx/operators/step.hpp"
#include "weft/formula.hpp"

namespace weft::onnx {
namespace {

Tensor general_product(const Step& s) {
  const Tensor a = s.flag("transA") && s[0].ndim() > 1 ? matrix_transpose(s[0]) : s[0];
  const Tensor& b = s.ranked(1, 2, 2);
  const double alpha = s.real("alpha", 1), beta = s.real("beta", 1);
  const Tensor c = beta == 0 ? Tensor() : s.optional(2);
  const bool is_layer = s.flag("transB") && is_floating(a.dtype()) && alpha == 1 && beta == 1 &&
                        (!c.defined() || c.shape() == Shape{b.shape()[0]});
  if (is_layer) return nn::functional::linear(a, b, c);
  Tensor result = matmul(a, s.flag("transB") ? matrix_transpose(b) : b);
  if (alpha != 1) result = result * alpha;
  if (c.defined()) result = result + (beta == 1 ? c : c * beta);
  return is_floating(a.dtype()) ? result : astype(result, a.dtype());
}

Tensor summed_product(const Step& s) {
  auto equation = s.attribute<std::string>("equation");
  std::erase(equation, ' ');
  const Tensor result = einsum(equation, s.all_inputs());
  return is_floating(result.dtype()) ? result : astype(result, s[0].dtype());
}

Tensor grouped_product(const Step& s) {
  const Tensor weights = take(s.ranked(1, 3, 3), s.ranked(2, 2, 2), {0});
  const Tensor result = einsum(s.flag("transB") ? "mk,msnk->msn" : "mk,mskn->msn", wide(s[0]), wide(weights));
  return astype(s.has(3) ? result + take(s[3], s[2], {0}) : result, s[0].dtype());
}

/// A scale or a zero point: one in all, one for each place on an axis, or one for each block of it.
Tensor spread_over(const Step& s, const Tensor& given) {
  if (given.size() == 1) return reshape(given, {});
  const int64_t axis = s.axis(1);
  if (s.integer("block_size", 0) == 0) return along(given, axis, s[0].ndim());
  return take(given, floor_divide(arange(s[0].shape()[axis]), s.count("block_size")), {axis});
}

Tensor to_levels(const Tensor& scaled, const Tensor& zero, DType dtype) {
  const Tensor level = round(wide(scaled)) + astype(zero, float32);
  return astype(clip(level, iinfo(dtype).min, iinfo(dtype).max), dtype);
}

Tensor quantized(const Step& s) {
  const DType dtype = s.has(2) ? s[2].dtype() : s.dtype("output_dtype", uint8);
  const DType precision = s.dtype("precision", s[1].dtype());
  const Tensor scaled = astype(s[0], precision) / astype(spread_over(s, s[1]), precision);
  return to_levels(scaled, s.has(2) ? spread_over(s, s[2]) : zeros({}, {dtype}), dtype);
}

Tensor less_zero(const Tensor& x, const Tensor& zero) {
  return zero.defined() ? astype(x, int32) - astype(zero, int32) : astype(x, int32);
}

Tensor dequantized(const Step& s) {
  const Tensor levels = less_zero(s[0], s.has(2) ? spread_over(s, s[2]) : Tensor());
  return astype(astype(levels, float32) * spread_over(s, s[1]), s.dtype("output_dtype", s[1].dtype()));
}

Tensors dynamically_quantized(const Step& s) {
  const Tensor low = minimum(min(s[0]), 0), spread = maximum(max(s[0]), 0) - low;
  const Tensor scale = where(spread == 0, 1, spread / 255);
  const Tensor zero = to_levels(-low / scale, zeros({}), uint8);
  return {to_levels(s[0] / scale, zero, uint8), scale, zero};
}

/// A vector holds one for each row of the left side.
Tensor by_row(const Tensor& x) { return x.defined() && x.ndim() == 1 && x.size() > 1 ? x(all, newaxis) : x; }

Tensor integer_product(const Tensor& a, const Tensor& a_zero, const Tensor& b, const Tensor& b_zero) {
  return matmul(less_zero(a, by_row(a_zero)), less_zero(b, b_zero));
}

Tensor quantized_product(const Step& s) {
  const Tensor factor = by_row(s[1]) * s[4] / s[6];
  return to_levels(astype(integer_product(s[0], s[2], s[3], s[5]), float32) * factor, s[7], s[7].dtype());
}

}  // namespace

Operators product_operators() {
  using S = const Step&;
  return {
      {"DequantizeLinear", "axis block_size output_dtype", dequantized, "12"},
      {"DynamicQuantizeLinear", "", dynamically_quantized},
      {"Einsum", "equation", summed_product},
      {"Gemm", "alpha beta transA transB", general_product},
      {"GroupedMatMul", "transB", grouped_product},
      {"MatMul", "", [](S s) { return matmul(s[0], s[1]); }},
      {"MatMulInteger", "", [](S s) { return integer_product(s[0], s.optional(2), s[1], s.optional(3)); }},
      {"QLinearMatMul", "", quantized_product, "146"},
      {"QuantizeLinear", "axis block_size output_dtype precision saturate", quantized, "12"},
  };
}

}  // namespace weft::onnx
