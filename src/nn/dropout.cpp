#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "ops/arguments.hpp"
#include "tensor/state.hpp"
#include "weft/elementwise.hpp"
#include "weft/nn/activations.hpp"
#include "weft/nn/layers.hpp"
#include "weft/random.hpp"

namespace weft::nn {
namespace {

Tensor is_kept(const Tensor& input, const Shape& shape, double p) {
  const detail::Placement placement = detail::placement_of(input);
  return random::uniform(shape,
                         {.dtype = float32,
                          .device = placement.placed ? std::optional(placement.device) : std::nullopt}) >= p;
}

/// The elements along the last `shared_axes` axes are kept or dropped together.
Tensor drop(std::string_view function, const Tensor& input, int shared_axes,
            const functional::DropoutOptions& options) {
  detail::check_floating(function, "the input", input);
  detail::check_probability(function, "p", options.p);
  if (!options.training || options.p == 0) return input;
  Shape shape = input.shape();
  std::fill(shape.end() - shared_axes, shape.end(), 1);
  return where(is_kept(input, shape, options.p), input * (options.p < 1 ? 1 / (1 - options.p) : 0), 0);
}

Tensor drop_channels(std::string_view function, const Tensor& input, int rank,
                     const functional::DropoutOptions& options) {
  // PyTorch's dropout2d reads three axes as (N, C, L), and warns that it will come to read (C, H, W).
  const bool is_one_sample = rank != 2 && input.ndim() == rank + 1;
  if (input.ndim() != rank + 2 && !is_one_sample) {
    constexpr std::array shapes{"(N, C, L) or (C, L)", "(N, C, H, W)", "(N, C, D, H, W) or (C, D, H, W)"};
    fail<ShapeError>("{}: the input must have shape {}, but it has {}.", function, shapes.at(rank - 1),
                     shape_text(input.shape()));
  }
  return drop(function, input, rank, options);
}

template <int Rank>
constexpr const char* channel_dropout_name = std::array{"Dropout1d", "Dropout2d", "Dropout3d"}[Rank - 1];

}  // namespace

Tensor functional::dropout(const Tensor& input, const DropoutOptions& options) {
  return drop("dropout", input, 0, options);
}

Tensor functional::dropout1d(const Tensor& input, const DropoutOptions& options) {
  return drop_channels("dropout1d", input, 1, options);
}

Tensor functional::dropout2d(const Tensor& input, const DropoutOptions& options) {
  return drop_channels("dropout2d", input, 2, options);
}

Tensor functional::dropout3d(const Tensor& input, const DropoutOptions& options) {
  return drop_channels("dropout3d", input, 3, options);
}

Tensor functional::alpha_dropout(const Tensor& input, const AlphaDropoutOptions& options) {
  const double p = options.p;
  if (!options.training || !(p > 0 && p < 1)) return drop("alpha_dropout", input, 0, {p, options.training});
  detail::check_floating("alpha_dropout", "the input", input);
  constexpr double lowest = -1.7580993408473766;  // of selu
  const double gain = 1 / std::sqrt((1 - p) * (1 + p * lowest * lowest));
  return gain * (where(is_kept(input, input.shape(), p), input, lowest) - p * lowest);
}

AlphaDropout::AlphaDropout(const DropoutOptions& options)
    : Layer("AlphaDropout", fmt::format("p={}", options.p)), p_(options.p) {
  detail::check_probability("AlphaDropout", "p", p_);
}

Dropout::Dropout(const DropoutOptions& options)
    : Layer("Dropout", fmt::format("p={}", options.p)), p_(options.p) {
  detail::check_probability("Dropout", "p", p_);
}

Tensor Dropout::operator()(const Tensor& input) const { return functional::dropout(input, {p_, training()}); }

template <int Rank>
ChannelDropout<Rank>::ChannelDropout(const DropoutOptions& options)
    : detail::Layer<ChannelDropout>(channel_dropout_name<Rank>, fmt::format("p={}", options.p)),
      p_(options.p) {
  detail::check_probability(channel_dropout_name<Rank>, "p", p_);
}

template <int Rank>
Tensor ChannelDropout<Rank>::operator()(const Tensor& input) const {
  return drop_channels(channel_dropout_name<Rank>, input, Rank, {p_, this->training()});
}

template class ChannelDropout<1>;
template class ChannelDropout<2>;
template class ChannelDropout<3>;

}  // namespace weft::nn
