// The standard layers and their functions.
#include "weft/nn/layers.hpp"
#include "layer.hpp"
#include "weft/nn/activations.hpp"
#include "weft/nn/bilinear.hpp"
#include "weft/nn/embedding.hpp"
#include "weft/nn/weight_norm.hpp"

namespace weft::python {
namespace {

void bind_layer_class(nb::module_& core) {
  LayerClass layer(core, "Layer");
  layer.def("forward", [](const Layer& self, Raw<Tensor> input) {
    const Tensor x = input.get();
    return unlocked([&] { return self.forward(x); });
  });
  maker(
      layer, "Linear",
      [](int64_t in, int64_t out, bool bias, OptionalDevice device, OptionalType dtype) -> Layer {
        return nn::Linear(in, out, {bias, device, dtype.value_or(default_dtype())});
      },
      "in_features"_a, "out_features"_a, "bias"_a, "device"_a.none(), "dtype"_a.none());
  maker(
      layer, "LayerNorm",
      [](const Shape& shape, double eps, bool affine, bool bias, OptionalDevice device,
         OptionalType dtype) -> Layer {
        return nn::LayerNorm(shape, {eps, affine, bias, device, dtype.value_or(default_dtype())});
      },
      "normalized_shape"_a, "eps"_a, "elementwise_affine"_a, "bias"_a, "device"_a.none(), "dtype"_a.none());
  maker(layer, "Dropout", [](double p) -> Layer { return nn::Dropout(p); }, "p"_a);
  maker(layer, "AlphaDropout", [](double p) -> Layer { return nn::AlphaDropout(p); }, "p"_a);
  maker(layer, "Dropout1d", [](double p) -> Layer { return nn::Dropout1d(p); }, "p"_a);
  maker(layer, "Dropout2d", [](double p) -> Layer { return nn::Dropout2d(p); }, "p"_a);
  maker(layer, "Dropout3d", [](double p) -> Layer { return nn::Dropout3d(p); }, "p"_a);
  maker(
      layer, "Flatten", [](int64_t start, int64_t end) -> Layer { return nn::Flatten({start, end}); },
      "start_axis"_a, "end_axis"_a);
  maker(
      layer, "Unflatten",
      [](int64_t axis, const Shape& sizes) -> Layer { return nn::Unflatten(axis, sizes); }, "axis"_a,
      "unflattened_size"_a);
  maker(layer, "Identity", []() -> Layer { return nn::Identity(); });
  maker(layer, "ReLU", []() -> Layer { return nn::ReLU(); });
  maker(layer, "Sigmoid", []() -> Layer { return nn::Sigmoid(); });
  maker(layer, "Tanh", []() -> Layer { return nn::Tanh(); });
  maker(layer, "GELU", [](const std::string& form) -> Layer { return nn::GELU({form}); }, "approximate"_a);
  maker(layer, "Softmax", [](const Axes& axis) -> Layer { return nn::Softmax({axis}); }, "axis"_a);
  maker(layer, "LogSoftmax", [](const Axes& axis) -> Layer { return nn::LogSoftmax({axis}); }, "axis"_a);
}

void bind_functions(nb::module_& scope) {
  def(
      scope, "linear",
      [](const Tensor& x, const Tensor& weight, const OptionalTensor& bias) {
        return F::linear(x, weight, or_none(bias));
      },
      "input"_a, "weight"_a, "bias"_a = nb::none(), "input @ weight.T + bias.");
  def(
      scope, "layer_norm",
      [](const Tensor& x, const Shape& shape, const OptionalTensor& weight, const OptionalTensor& bias,
         double eps) { return F::layer_norm(x, shape, {or_none(weight), or_none(bias), eps}); },
      "input"_a, "normalized_shape"_a, "weight"_a = nb::none(), "bias"_a = nb::none(), "eps"_a = 1e-5,
      "Gives the last axes mean 0 and variance 1, then scales and shifts them.");
  def(
      scope, "dropout", [](const Tensor& x, double p, bool training) { return F::dropout(x, {p, training}); },
      "input"_a, "p"_a = 0.5, "training"_a = true,
      "Zeroes each element with probability p, and divides the others by 1 - p.");
  def(
      scope, "dropout1d",
      [](const Tensor& x, double p, bool training) { return F::dropout1d(x, {p, training}); }, "input"_a,
      "p"_a = 0.5, "training"_a = true, "Dropout of whole channels of (N, C, L) or (C, L).");
  def(
      scope, "dropout2d",
      [](const Tensor& x, double p, bool training) { return F::dropout2d(x, {p, training}); }, "input"_a,
      "p"_a = 0.5, "training"_a = true, "Dropout of whole channels of (N, C, H, W).");
  def(
      scope, "dropout3d",
      [](const Tensor& x, double p, bool training) { return F::dropout3d(x, {p, training}); }, "input"_a,
      "p"_a = 0.5, "training"_a = true, "Dropout of whole channels of (N, C, D, H, W) or (C, D, H, W).");
  def(
      scope, "normalize",
      [](const Tensor& x, double p, const Axes& axis, double eps) { return F::normalize(x, {p, axis, eps}); },
      "input"_a, "p"_a = 2.0, "axis"_a = 1, "eps"_a = 1e-12,
      "Divides by the p-norm, or by eps if that is greater.");
  def(
      scope, "cosine_similarity",
      [](const Tensor& a, const Tensor& b, int64_t axis, double eps) {
        return F::cosine_similarity(a, b, {axis, eps});
      },
      "x1"_a, "x2"_a, "axis"_a = 1, "eps"_a = 1e-8,
      "The cosine of the angle between the vectors along an axis.");
  def(
      scope, "alpha_dropout",
      [](const Tensor& x, double p, bool training) { return F::alpha_dropout(x, {p, training}); }, "input"_a,
      "p"_a = 0.5, "training"_a = false,
      "The dropout that goes with selu: it keeps a mean of 0 and a variance of 1.");
  def(
      scope, "bilinear",
      [](const Tensor& a, const Tensor& b, const Tensor& weight, const OptionalTensor& bias) {
        return F::bilinear(a, b, weight, or_none(bias));
      },
      "input1"_a, "input2"_a, "weight"_a, "bias"_a = nb::none(),
      "y[..., k] = input1[..., i] * weight[k, i, j] * input2[..., j] + bias[k].");
  def(scope, "weight_norm", F::weight_norm, "v"_a, "g"_a, "axis"_a.none() = 0,
      "g * v / |v|, with one norm for each slice along an axis, or for None one in all.");
}

void bind_embedding(nb::module_& core, nb::module_& functional) {
  def(
      functional, "embedding",
      [](const Tensor& x, const Tensor& weight, OptionalInt padding) {
        return F::embedding(x, weight, {padding});
      },
      "input"_a, "weight"_a, "padding_idx"_a = nb::none(),
      "The rows of weight at integer positions. The row padding_idx gets no gradient.");
  def(
      core, "embedding_table",
      [](int64_t rows, int64_t width, OptionalInt padding, OptionalDevice device, OptionalType dtype) {
        return nn::Embedding(rows, width, {padding, device, dtype.value_or(default_dtype())}).weight();
      },
      "rows"_a, "width"_a, "padding"_a.none(), "device"_a.none(), "dtype"_a.none());
  def(
      functional, "embedding_bag",
      [](const Tensor& x, const Tensor& weight, const OptionalTensor& offsets, const std::string& mode,
         const OptionalTensor& factors, bool has_end, OptionalInt padding) {
        return F::embedding_bag(x, weight, {or_none(offsets), mode, or_none(factors), has_end, padding});
      },
      "input"_a, "weight"_a, "offsets"_a = nb::none(), nb::kw_only(), "mode"_a = "mean",
      "per_sample_weights"_a = nb::none(), "include_last_offset"_a = false, "padding_idx"_a = nb::none(),
      "The mean, sum or maximum of the rows of weight for each bag of positions.");
  def(
      functional, "rotary_embedding",
      [](const Tensor& x, const OptionalTensor& positions, double base, bool interleaved,
         OptionalInt features) {
        return F::rotary_embedding(x, {or_none(positions), base, interleaved, features});
      },
      "input"_a, "positions"_a = nb::none(), nb::kw_only(), "base"_a = 10000.0, "interleaved"_a = false,
      "features"_a = nb::none(),
      "Turns each pair of features of (..., L, E) by an angle that grows with the position.");
}

/// The first values of the layers that Python assembles.
void bind_first_weights(nb::module_& core) {
  def(
      core, "bilinear_weights",
      [](int64_t first, int64_t second, int64_t outputs, bool bias, OptionalDevice device,
         OptionalType dtype) {
        return nn::Bilinear(first, second, outputs, {bias, device, dtype.value_or(default_dtype())})
            .parameters();
      },
      "first"_a, "second"_a, "outputs"_a, "bias"_a, "device"_a.none(), "dtype"_a.none());
  def(
      core, "weight_lengths",
      [](const Tensor& weight, OptionalInt axis) {
        const nn::Module holder;
        holder.add("weight", nn::Parameter(weight));
        return detail::weight_lengths(holder, {.axis = axis});
      },
      "weight"_a, "axis"_a.none());
}

}  // namespace

void bind_layers(nb::module_& core, nb::module_& functional) {
  bind_layer_class(core);
  bind_composite(core);
  bind_functions(functional);
  bind_embedding(core, functional);
  bind_first_weights(core);
}

}  // namespace weft::python
