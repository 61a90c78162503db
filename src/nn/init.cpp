#include "weft/nn/init.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "ops/elementwise.hpp"
#include "weft/ops.hpp"

namespace weft::nn::init {
namespace {

using ir::Expr;
using ir::Op;
using std::numbers::sqrt2;

void store(const Variable& tensor, const Tensor& values) { tensor.assign(astype(values, tensor.dtype())); }

/// Where to work in float64, which Apple's GPUs lack.
Device precise_device(const Variable& tensor) {
  return tensor.device().kind() == Device::Kind::cuda ? tensor.device() : Device();
}

/// The type to draw in.
DType drawn_type(std::string_view function, const Variable& tensor) {
  if (!is_floating(tensor.dtype()))
    fail<TypeError>("{}: the Variable must be floating, but it is {}.", function, to_string(tensor.dtype()));
  return compute_type(tensor.dtype());
}

void draw_uniform(std::string_view function, const Variable& tensor, double low, double high) {
  store(tensor, random::uniform(tensor.shape(), {low, high, drawn_type(function, tensor), tensor.device()}));
}

void draw_normal(std::string_view function, const Variable& tensor, double mean, double deviation) {
  if (!(deviation >= 0))
    fail<ValueError>("{}: the standard deviation must not be negative, but it is {}.", function, deviation);
  store(tensor,
        random::normal(tensor.shape(), {drawn_type(function, tensor), tensor.device()}) * deviation + mean);
}

/// How many inputs feed an output, and how many outputs an input feeds.
std::pair<double, double> fans(std::string_view function, const Shape& shape) {
  if (shape.size() < 2)
    fail<ShapeError>("{}: the Variable must have shape (out, in, ...), but it has {}.", function,
                     shape_text(shape));
  const int64_t field = element_count(std::span(shape).subspan(2));
  return {std::max<int64_t>(1, shape[1] * field), std::max<int64_t>(1, shape[0] * field)};
}

double xavier_deviation(std::string_view function, const Variable& tensor, double gain) {
  const auto [in, out] = fans(function, tensor.shape());
  return gain * std::sqrt(2 / (in + out));
}

double kaiming_deviation(std::string_view function, const Variable& tensor, const KaimingOptions& options) {
  if (options.mode != "fan_in" && options.mode != "fan_out") {
    fail<ValueError>(R"({}: mode must be "fan_in" or "fan_out", but it is "{}".)", function, options.mode);
  }
  const auto [in, out] = fans(function, tensor.shape());
  return calculate_gain(options.nonlinearity, options.a) / std::sqrt(options.mode == "fan_in" ? in : out);
}

/// Winitzki's estimate, which is good to 0.2%, and Newton's steps from it.
Expr inverse_erf(Expr y) {
  constexpr double a = 0.147;
  const Expr logarithm = ir::apply(Op::log1p, -(y * y));
  const Expr middle = 2 / (std::numbers::pi * a) + logarithm / 2.0;
  const Expr root = ir::apply(Op::sqrt, middle * middle - logarithm / a);
  Expr x = ir::apply(Op::copysign, ir::apply(Op::sqrt, ir::apply(Op::relu, root - middle)), y);
  for (int step = 0; step < 3; ++step) {
    x = x - (ir::apply(Op::erf, x) - y) * ir::apply(Op::exp, x * x) / (2 * std::numbers::inv_sqrtpi);
  }
  return select(ir::apply(Op::abs, y) == 1.0, y * detail::infinity, x);
}

/// Gram and Schmidt's process, which keeps Gaussian rows uniform among all orthonormal ones.
void orthonormalise(std::vector<double>& rows, int64_t width) {
  for (auto row = rows.begin(); row != rows.end(); row += width) {
    for (auto earlier = rows.begin(); earlier != row; earlier += width) {
      const double overlap = std::transform_reduce(row, row + width, earlier, 0.0);
      for (int64_t k = 0; k < width; ++k) row[k] -= overlap * earlier[k];
    }
    const double norm = std::sqrt(std::transform_reduce(row, row + width, row, 0.0));
    for (int64_t k = 0; k < width; ++k) row[k] /= norm;
  }
}

}  // namespace

double calculate_gain(std::string_view nonlinearity, std::optional<double> param) {
  for (const char* name : {"linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
                           "conv_transpose3d", "sigmoid"}) {
    if (nonlinearity == name) return 1;
  }
  if (nonlinearity == "tanh") return 5.0 / 3;
  if (nonlinearity == "relu") return sqrt2;
  if (nonlinearity == "leaky_relu") return sqrt2 / std::hypot(1, param.value_or(0.01));
  if (nonlinearity == "selu") return 0.75;
  fail<ValueError>(
      R"(calculate_gain: "{}" is not linear, a convolution, sigmoid, tanh, relu, leaky_relu or selu.)",
      nonlinearity);
}

void constant_(const Variable& tensor, double val) { tensor.assign(full_like(tensor, val)); }
void zeros_(const Variable& tensor) { constant_(tensor, 0); }
void ones_(const Variable& tensor) { constant_(tensor, 1); }

void eye_(const Variable& tensor) {
  const Shape& shape = tensor.shape();
  if (shape.size() != 2)
    fail<ShapeError>("eye_: the Variable must be a matrix, but it has shape {}.", shape_text(shape));
  tensor.assign(eye(shape[0], {.n_cols = shape[1], .dtype = tensor.dtype(), .device = tensor.device()}));
}

void uniform_(const Variable& tensor, const UniformOptions& options) {
  draw_uniform("uniform_", tensor, options.a, options.b);
}

void normal_(const Variable& tensor, const NormalOptions& options) {
  draw_normal("normal_", tensor, options.mean, options.std);
}

void trunc_normal_(const Variable& tensor, const TruncNormalOptions& options) {
  drawn_type("trunc_normal_", tensor);
  detail::check_positive("trunc_normal_", "std", options.std);
  const double width = options.std * sqrt2;
  const double low = std::erf((options.a - options.mean) / width),
               high = std::erf((options.b - options.mean) / width);
  if (!(low < high)) {
    fail<ValueError>("trunc_normal_: [{}, {}] holds nothing of a distribution with mean {} and std {}.",
                     options.a, options.b, options.mean, options.std);
  }
  const Tensor draws = random::uniform(tensor.shape(), {low, high, float64, precise_device(tensor)});
  const Tensor standard = detail::elementwise(
      "trunc_normal_", detail::Takes::reals, [](Expr y) { return inverse_erf(y); }, draws);
  const Tensor values = astype(clip(standard * width + options.mean, options.a, options.b), tensor.dtype());
  store(tensor, precise_device(tensor) == tensor.device() ? values : values.to(tensor.device()));
}

void xavier_uniform_(const Variable& tensor, const GainOptions& options) {
  const double bound = std::numbers::sqrt3 * xavier_deviation("xavier_uniform_", tensor, options.gain);
  draw_uniform("xavier_uniform_", tensor, -bound, bound);
}

void xavier_normal_(const Variable& tensor, const GainOptions& options) {
  draw_normal("xavier_normal_", tensor, 0, xavier_deviation("xavier_normal_", tensor, options.gain));
}

void kaiming_uniform_(const Variable& tensor, const KaimingOptions& options) {
  const double bound = std::numbers::sqrt3 * kaiming_deviation("kaiming_uniform_", tensor, options);
  draw_uniform("kaiming_uniform_", tensor, -bound, bound);
}

void kaiming_normal_(const Variable& tensor, const KaimingOptions& options) {
  draw_normal("kaiming_normal_", tensor, 0, kaiming_deviation("kaiming_normal_", tensor, options));
}

void orthogonal_(const Variable& tensor, const GainOptions& options) {
  drawn_type("orthogonal_", tensor);
  fans("orthogonal_", tensor.shape());
  if (tensor.size() == 0) return;
  const int64_t rows = tensor.shape()[0], columns = tensor.size() / rows;
  const Shape wide{std::min(rows, columns), std::max(rows, columns)};
  std::vector<double> values = random::normal(wide, {float64, precise_device(tensor)}).to_vector<double>();
  orthonormalise(values, wide[1]);
  for (double& value : values) value *= options.gain;
  const Tensor matrix = asarray(values, wide, {.dtype = tensor.dtype(), .device = tensor.device()});
  store(tensor, reshape(rows > columns ? matrix_transpose(matrix) : matrix, tensor.shape()));
}

}  // namespace weft::nn::init
