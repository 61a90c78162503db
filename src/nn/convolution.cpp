// The arguments, checks and parameters of convolutions. convolve.cpp has the arithmetic.
#include "weft/nn/convolution.hpp"

#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "nn/spatial.hpp"
#include "ops/convolve.hpp"
#include "tensor/autocast.hpp"
#include "weft/manipulation.hpp"
#include "weft/random.hpp"

namespace weft::nn {
namespace {

using detail::Convolution;
using detail::lowered;
using detail::per_axis;
using detail::sizes_text;
using detail::Window;

void check_groups(std::string_view function, int64_t channels, int64_t groups) {
  if (groups >= 1 && channels % groups == 0) return;
  fail<ValueError>("{}: groups must divide the {} channels, but it is {}.", function, channels, groups);
}

/// Everything but the windows' padding and what follows from it.
Convolution describe_convolution(std::string_view function, int64_t rank, const Tensor& input,
                                 const Tensor& weight, const functional::ConvOptions& options,
                                 bool transposed) {
  const Shape& kernel = weight.shape();
  if (weight.ndim() != rank + 2 || weight.size() == 0) {
    fail<ShapeError>("{}: the weight must have {} axes, none of them empty, but its shape is {}.", function,
                     rank + 2, shape_text(kernel));
  }
  check_groups(function, kernel[0], options.groups);
  detail::check_spatial(function, input, rank);
  const int64_t wide = kernel[1] * options.groups;
  const int64_t channels = transposed ? kernel[0] : wide;
  if (const int64_t found = input.shape()[input.ndim() - rank - 1]; found != channels) {
    fail<ShapeError>(
        "{}: the input must have {} channel(s), but its shape {} has {}.{}", function, channels,
        shape_text(input.shape()), found,
        input.shape().back() == channels ? " Channels come before the spatial axes: use moveaxis." : "");
  }
  detail::check_layer_type(function, input, weight);
  detail::check_companion(function, "bias", input, options.bias, {transposed ? wide : kernel[0]});

  const Shape stride = per_axis(function, "stride", options.stride, rank, 1);
  const Shape dilation = per_axis(function, "dilation", options.dilation, rank, 1);
  Convolution found{input.ndim() == rank + 2 ? input.shape()[0] : 1, options.groups, kernel[1],
                    kernel[0] / options.groups};
  for (int64_t axis = 0; axis < rank; ++axis) {
    found.windows.push_back(
        {input.shape()[input.ndim() - rank + axis], kernel[2 + axis], stride[axis], dilation[axis]});
  }
  return found;
}

/// The amounts at both ends of each axis; nothing for "same".
Shape padding_amounts(std::string_view function, const Padding& padding, const Sizes& stride, int64_t rank) {
  if (!padding.rule) return per_axis(function, "padding", padding.amounts, rank, 0);
  if (padding.rule == "valid") return Shape(rank, 0);
  if (padding.rule != "same") {
    fail<ValueError>(R"({}: padding must be numbers, "same" or "valid", but it is "{}".)", function,
                     *padding.rule);
  }
  if (std::ranges::any_of(stride.values, [](int64_t step) { return step != 1; })) {
    fail<ValueError>(R"({}: padding "same" needs a stride of 1, but it is {}. Give the padding as numbers.)",
                     function, sizes_text(stride));
  }
  return {};
}

/// NumPy's name for the mode.
std::string pad_mode(std::string_view function, std::string_view mode) {
  if (mode == "zeros") return "constant";
  if (mode == "reflect") return "reflect";
  if (mode == "replicate") return "edge";
  if (mode == "circular") return "wrap";
  fail<ValueError>(
      R"({}: padding_mode must be "zeros", "reflect", "replicate" or "circular", but it is "{}".)", function,
      mode);
}

Tensor batched(const Tensor& input, int64_t rank) {
  return input.ndim() == rank + 2 ? input : expand_dims(input);
}

/// Adds the bias, and drops the batch axis if the input had none.
Tensor finish(std::string_view function, const Tensor& sums, const Tensor& bias, const Tensor& input) {
  const Shape shape(sums.shape().end() - input.ndim(), sums.shape().end());
  if (!bias.defined()) return detail::with_shape(sums, shape);
  detail::TensorNest nest(function);
  const Shape view{sums.shape()[0], sums.shape()[1], element_count(std::span(sums.shape()).subspan(2))};
  const ir::Exprs i = nest.loops(view);
  return nest.run(i, nest.at(sums, i, {view}) + nest.at(detail::autocast_to(bias, sums.dtype()), {i[1]}),
                  {sums.dtype(), shape});
}

Tensor conv(std::string_view function, int64_t rank, const Tensor& given, const Tensor& weight,
            const functional::ConvOptions& options, std::string_view padding_mode = "zeros") {
  const Tensor input = detail::layer_input(given, weight);
  Convolution convolution = describe_convolution(function, rank, input, weight, options, false);
  const Shape amounts = padding_amounts(function, options.padding, options.stride, rank);
  std::vector<std::pair<int64_t, int64_t>> widths(2);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Window& window = convolution.windows[axis];
    const int64_t total = amounts.empty() ? window.span() - 1 : 2 * amounts[axis];
    detail::check_fits(function, input, window, total);
    window.count = (window.size + total - window.span()) / window.stride + 1;
    // Libraries take only zeros, and as many at each end.
    window.before = padding_mode == "zeros" ? total / 2 : 0;
    widths.emplace_back(total / 2 - window.before, total - total / 2 - window.before);
    window.size += total - 2 * window.before;
  }
  const int64_t terms = element_count(std::span(weight.shape()).subspan(1));
  Tensor x = batched(lowered(input, terms), rank);
  if (std::ranges::any_of(widths, [](const auto& width) { return width.second > 0; }))
    x = pad(x, widths, {.mode = pad_mode(function, padding_mode)});
  return finish(function, detail::convolve(convolution, x, lowered(weight, terms)), options.bias, input);
}

Tensor conv_transpose(std::string_view function, int64_t rank, const Tensor& given, const Tensor& weight,
                      const functional::ConvTransposeOptions& options) {
  const Tensor input = detail::layer_input(given, weight);
  Convolution convolution =
      describe_convolution(function, rank, input, weight,
                           {options.bias, options.stride, 0, options.dilation, options.groups}, true);
  const Shape padding = per_axis(function, "padding", options.padding, rank, 0);
  const Shape extra = per_axis(function, "output_padding", options.output_padding, rank, 0);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Window& window = convolution.windows[axis];
    if (extra[axis] >= std::max(window.stride, window.dilation)) {
      fail<ValueError>("{}: output_padding must be less than the stride {} or the dilation {}, but it is {}.",
                       function, window.stride, window.dilation, extra[axis]);
    }
    window.before = padding[axis];
    window.count = window.size;
    window.size = (window.count - 1) * window.stride + window.span() - 2 * window.before + extra[axis];
    if (window.size < 1) {
      fail<ShapeError>("{}: a padding of {} leaves nothing of the result for an input of shape {}. Use less.",
                       function, window.before, shape_text(input.shape()));
    }
  }
  const int64_t terms =
      weight.shape()[0] / options.groups * element_count(std::span(weight.shape()).subspan(2));
  return finish(
      function,
      detail::input_gradient(convolution, batched(lowered(input, terms), rank), lowered(weight, terms)),
      options.bias, input);
}

/// Checks and prints the options that both kinds of layer have, and draws the parameters.
template <class Options>
void initialise(const Module& layer, int64_t rank, int64_t in_channels, int64_t out_channels,
                const Sizes& kernel_size, const Options& options, const std::string& padding) {
  const std::string& kind = layer.state().kind;
  if (in_channels < 1 || out_channels < 1) {
    fail<ValueError>("{}: the numbers of channels must be positive, but they are {} and {}.", kind,
                     in_channels, out_channels);
  }
  check_groups(kind, in_channels, options.groups);
  check_groups(kind, out_channels, options.groups);
  per_axis(kind, "stride", options.stride, rank, 1);
  per_axis(kind, "dilation", options.dilation, rank, 1);
  layer.state().details =
      fmt::format("{}, {}, kernel_size={}, stride={}, padding={}, dilation={}, groups={}, bias={}",
                  in_channels, out_channels, sizes_text(kernel_size), sizes_text(options.stride), padding,
                  sizes_text(options.dilation), options.groups, options.bias);

  constexpr bool transposed = std::is_same_v<Options, ConvTransposeOptions>;
  Shape shape = per_axis(kind, "kernel_size", kernel_size, rank, 1);
  shape.insert(shape.begin(), (transposed ? out_channels : in_channels) / options.groups);
  const double bound = 1 / std::sqrt(static_cast<double>(element_count(shape)));
  shape.insert(shape.begin(), transposed ? in_channels : out_channels);
  const random::UniformOptions range{-bound, bound, options.dtype, options.device};
  layer.add("weight", Parameter(random::uniform(shape, range)));
  if (options.bias) layer.add("bias", Parameter(random::uniform({out_channels}, range)));
}

}  // namespace

namespace functional {

Tensor conv1d(const Tensor& input, const Tensor& weight, const ConvOptions& options) {
  return conv("conv1d", 1, input, weight, options);
}
Tensor conv2d(const Tensor& input, const Tensor& weight, const ConvOptions& options) {
  return conv("conv2d", 2, input, weight, options);
}
Tensor conv3d(const Tensor& input, const Tensor& weight, const ConvOptions& options) {
  return conv("conv3d", 3, input, weight, options);
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose1d", 1, input, weight, options);
}
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose2d", 2, input, weight, options);
}
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose3d", 3, input, weight, options);
}

}  // namespace functional

template <int Rank>
Conv<Rank>::Conv(int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
                 const ConvOptions& options)
    : detail::Layer<Conv>(fmt::format("Conv{}d", Rank)), options_(options) {
  padding_amounts(this->state().kind, options.padding, options.stride, Rank);
  pad_mode(this->state().kind, options.padding_mode);
  initialise(*this, Rank, in_channels, out_channels, kernel_size, options,
             options.padding.rule.value_or(sizes_text(options.padding.amounts)));
}

template <int Rank>
Parameter Conv<Rank>::weight() const {
  return detail::required_parameter(*this, "weight");
}

template <int Rank>
Tensor Conv<Rank>::operator()(const Tensor& input) const {
  const detail::InLayer layer_name(*this);
  return conv(this->state().kind, Rank, input, weight(),
              {detail::optional_parameter(*this, "bias"), options_.stride, options_.padding,
               options_.dilation, options_.groups},
              options_.padding_mode);
}

template <int Rank>
ConvTranspose<Rank>::ConvTranspose(int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
                                   const ConvTransposeOptions& options)
    : detail::Layer<ConvTranspose>(fmt::format("ConvTranspose{}d", Rank)), options_(options) {
  initialise(*this, Rank, in_channels, out_channels, kernel_size, options, sizes_text(options.padding));
}

template <int Rank>
Parameter ConvTranspose<Rank>::weight() const {
  return detail::required_parameter(*this, "weight");
}

template <int Rank>
Tensor ConvTranspose<Rank>::operator()(const Tensor& input) const {
  const detail::InLayer layer_name(*this);
  return conv_transpose(this->state().kind, Rank, input, weight(),
                        {detail::optional_parameter(*this, "bias"), options_.stride, options_.padding,
                         options_.output_padding, options_.groups, options_.dilation});
}

template class Conv<1>;
template class Conv<2>;
template class Conv<3>;
template class ConvTranspose<1>;
template class ConvTranspose<2>;
template class ConvTranspose<3>;

}  // namespace weft::nn
