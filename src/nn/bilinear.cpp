#include "weft/nn/bilinear.hpp"

#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "core/type.hpp"
#include "nn/checks.hpp"
#include "nn/layer_name.hpp"
#include "weft/ops.hpp"
#include "weft/random.hpp"

namespace weft::nn {

Tensor functional::bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                            const Tensor& bias) {
  const Shape &a = input1.shape(), &b = input2.shape(), &w = weight.shape();
  if (w.size() != 3 || a.empty() || a.size() != b.size() || !std::equal(a.begin(), a.end() - 1, b.begin()) ||
      a.back() != w[1] || b.back() != w[2]) {
    fail<ShapeError>(
        "bilinear: the inputs and the weight must have shapes (..., I), (..., J) and (K, I, J), but they "
        "have {}, {} and {}.",
        shape_text(a), shape_text(b), shape_text(w));
  }
  const Tensor first = detail::layer_input(input1, weight), second = detail::layer_input(input2, weight);
  detail::check_layer_type("bilinear", first, weight);
  detail::check_layer_type("bilinear", second, weight);
  detail::check_companion("bilinear", "the bias", first, bias, {w[0]});
  Shape shape = a;
  shape.insert(shape.end() - 1, w[0]);
  const Tensor half = reshape(linear(second, reshape(weight, {w[0] * w[1], w[2]})), shape);
  const Tensor product = sum(half * first(ellipsis, newaxis, all), {.axis = -1});
  return bias.defined() ? product + bias : product;
}

Bilinear::Bilinear(int64_t in1_features, int64_t in2_features, int64_t out_features,
                   const LinearOptions& options)
    : Layer("Bilinear", fmt::format("in1_features={}, in2_features={}, out_features={}, bias={}",
                                    in1_features, in2_features, out_features, options.bias)) {
  detail::check_positive("Bilinear", "each size",
                         static_cast<double>(std::min({in1_features, in2_features, out_features})));
  const double bound = 1 / std::sqrt(static_cast<double>(in1_features));
  const random::UniformOptions range{-bound, bound, options.dtype, options.device};
  add("weight", Parameter(random::uniform({out_features, in1_features, in2_features}, range)));
  if (options.bias) add("bias", Parameter(random::uniform({out_features}, range)));
}

Parameter Bilinear::weight() const { return detail::required_parameter(*this, "weight"); }

Tensor Bilinear::operator()(const Tensor& input1, const Tensor& input2) const {
  const detail::InLayer layer_name(*this);
  return functional::bilinear(input1, input2, weight(), detail::optional_parameter(*this, "bias"));
}

}  // namespace weft::nn
