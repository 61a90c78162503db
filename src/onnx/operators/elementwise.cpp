// Arithmetic, comparisons, activations and casts.
#include "onnx/operators/step.hpp"
#include "weft/grad.hpp"

namespace weft::onnx {
namespace {

namespace F = nn::functional;

template <Tensor (*function)(const Tensor&)>
Tensor unary(const Step& s) {
  return function(s[0]);
}

template <Tensor (*function)(const Operand&, const Operand&)>
Tensor binary(const Step& s) {
  return function(s.operand(0, 1), s.operand(1, 0));
}

template <Tensor (*function)(const Operand&, const Operand&)>
Tensor folded(const Step& s) {
  if (s.size() == 2) return binary<function>(s);
  Tensor result = s[0];
  for (size_t i = 1; i < s.size(); ++i) result = function(result, s[i]);
  return result;
}

/// Of integers, it rounds toward zero.
Tensor quotient(const Step& s) {
  if (is_floating(s[0].dtype())) return binary<divide>(s);
  const Tensor &a = s[0], &b = s[1];
  return floor_divide(a, b) + astype((remainder(a, b) != 0) & ((a < 0) != (b < 0)), a.dtype());
}

Tensor modulo(const Step& s) {
  const Tensor &a = s[0], &b = s[1];
  if (!s.flag("fmod")) return binary<remainder>(s);
  if (is_floating(a.dtype())) return copysign(remainder(abs(a), abs(b)), a);
  const Tensor rest = remainder(a, b);
  return where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest);
}

Tensor power(const Step& s) {
  const DType dtype = s[0].dtype();
  if (is_floating(dtype) || is_integer(s[1].dtype()))
    return s[1].dtype() == dtype ? binary<pow>(s) : astype(pow(s[0], astype(s[1], dtype)), dtype);
  return astype(pow(astype(s[0], float64), s[1]), dtype);
}

Tensor clipped(const Step& s) {
  Tensor x = s[0];
  const auto bound = [&](const char* name, size_t input) -> std::optional<Operand> {
    if (s.has(input)) return s.operand(input, 0);
    return s.has(name) ? std::optional<Operand>(s.real(name, 0)) : std::nullopt;
  };
  // One after the other, so that the upper bound wins where they cross.
  if (const auto low = bound("min", 1)) x = clip(x, {.min = low});
  if (const auto high = bound("max", 2)) x = clip(x, {.max = high});
  return x;
}

Tensor infinite(const Step& s) {
  const Tensor is_low = s.flag("detect_negative", true) & (s[0] < 0);
  return isinf(s[0]) & (is_low | (s.flag("detect_positive", true) & (s[0] > 0)));
}

Tensor shifted(const Step& s) {
  return s.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? s[0] << s[1] : s[0] >> s[1];
}

Tensor gelu_of(const Step& s) { return F::gelu(wide(s[0]), {s.choice("approximate", {"none", "tanh"})}); }

Tensor swish_of(const Step& s) {
  const Tensor x = wide(s[0]);
  return x * F::sigmoid(x * s.real("alpha", 1));
}

Tensor shrunk(const Step& s) {
  const double bias = s.real("bias", 0), limit = s.real("lambd", 0.5);
  return astype(where(s[0] < -limit, s[0] + bias, where(s[0] > limit, s[0] - bias, 0)), s[0].dtype());
}

Tensors dropped(const Step& s) {
  const double ratio = s.has(2) && s.integer_at(2) != 0 ? (s.has(1) ? s.reals_at(1).at(0) : 0.5) : 0;
  if (ratio == 0) return {s[0], s.wants(1) ? ones_like(s[0], {.dtype = bool_}) : Tensor()};
  require(!s.has("seed"), "it fixes a seed, but weft has another generator. Remove that attribute.");
  const Tensor factors = F::dropout(ones_like(s[0]), {.p = ratio});
  return {s[0] * factors, factors != 0};
}

}  // namespace

Operators elementwise_operators() {
  using S = const Step&;
  return {
      {"Abs", "", unary<abs>},
      {"Acos", "", unary<acos>},
      {"Acosh", "", unary<acosh>},
      {"Add", "", binary<add>},
      {"And", "", binary<logical_and>},
      {"Asin", "", unary<asin>},
      {"Asinh", "", unary<asinh>},
      {"Atan", "", unary<atan>},
      {"Atanh", "", unary<atanh>},
      {"BitShift", "direction", shifted},
      {"BitwiseAnd", "", binary<bitwise_and>},
      {"BitwiseNot", "", unary<bitwise_invert>},
      {"BitwiseOr", "", binary<bitwise_or>},
      {"BitwiseXor", "", binary<bitwise_xor>},
      // The other attributes concern floats of 8 bits.
      {"Cast", "to saturate round_mode", [](S s) { return astype(s[0], s.dtype("to", s[0].dtype())); }},
      {"CastLike", "saturate round_mode", [](S s) { return astype(s[0], s[1].dtype()); }},
      {"Ceil", "", unary<ceil>},
      {"Celu", "alpha", [](S s) { return F::celu(s[0], {s.real("alpha", 1)}); }},
      {"Clip", "min max", clipped, "12"},
      {"Cos", "", unary<cos>},
      {"Cosh", "", unary<cosh>},
      {"Div", "", quotient},
      {"Dropout", "ratio seed", dropped, "12"},
      {"Elu", "alpha", [](S s) { return F::elu(s[0], {s.real("alpha", 1)}); }},
      {"Equal", "", binary<equal>},
      {"Erf", "", unary<erf>},
      {"Exp", "", unary<exp>},
      {"Expm1", "", unary<expm1>},
      {"Floor", "", unary<floor>},
      {"GeGLU", "approximate", [](S s) { return astype(gelu_of(s) * s[1], s[0].dtype()); }},
      {"Gelu", "approximate", [](S s) { return astype(gelu_of(s), s[0].dtype()); }},
      {"Greater", "", binary<greater>},
      {"GreaterOrEqual", "", binary<greater_equal>},
      {"HardSigmoid", "alpha beta",
       [](S s) { return clip(s[0] * s.real("alpha", 0.2) + s.real("beta", 0.5), 0, 1); }},
      {"HardSwish", "", unary<F::hardswish>},
      {"Identity", "", [](S s) { return s.node.note == stop_note ? stop_gradient(s[0]) : s[0]; }},
      {"IsInf", "detect_negative detect_positive", infinite},
      {"IsNaN", "", unary<isnan>},
      {"LeakyRelu", "alpha", [](S s) { return F::leaky_relu(s[0], {s.real("alpha", 0.01)}); }},
      {"Less", "", binary<less>},
      {"LessOrEqual", "", binary<less_equal>},
      {"Log", "", unary<log>},
      {"Log1p", "", unary<log1p>},
      {"Max", "", folded<maximum>},
      {"Mean", "", [](S s) { return folded<add>(s) / s.size(); }},
      {"Min", "", folded<minimum>},
      {"Mish", "", unary<F::mish>},
      {"Mod", "fmod", modulo},
      {"Mul", "", binary<multiply>},
      {"Neg", "", unary<negative>},
      {"Not", "", unary<logical_not>},
      {"Or", "", binary<logical_or>},
      {"Pow", "", power},
      {"PRelu", "", [](S s) { return where(s[0] < 0, s[0] * s[1], s[0]); }},
      {"Reciprocal", "", unary<reciprocal>},
      {"Relu", "", [](S s) { return is_floating(s[0].dtype()) ? F::relu(s[0]) : maximum(s[0], 0); }},
      {"Round", "", unary<round>},
      {"Selu", "alpha gamma",
       [](S s) { return F::elu(s[0], {s.real("alpha", 1.67326319)}) * s.real("gamma", 1.05070102); }},
      {"Shrink", "bias lambd", shrunk},
      {"Sigmoid", "", unary<F::sigmoid>},
      {"Sign", "", unary<sign>},
      {"Sin", "", unary<sin>},
      {"Sinh", "", unary<sinh>},
      {"Softplus", "", [](S s) { return F::softplus(s[0]); }},
      {"Softsign", "", unary<F::softsign>},
      {"Sqrt", "", unary<sqrt>},
      {"Sub", "", binary<subtract>},
      {"Sum", "", folded<add>},
      {"SwiGLU", "alpha", [](S s) { return astype(swish_of(s) * s[1], s[0].dtype()); }},
      {"Swish", "alpha", [](S s) { return astype(swish_of(s), s[0].dtype()); }},
      {"Tan", "", unary<tan>},
      {"Tanh", "", unary<tanh>},
      {"ThresholdedRelu", "alpha", [](S s) { return where(s[0] > s.real("alpha", 1), s[0], 0); }},
      {"Where", "", [](S s) { return where(s[0], s.operand(1, 2), s.operand(2, 1)); }},
      {"Xor", "", binary<logical_xor>},
  };
}

}  // namespace weft::onnx
