// A weight as a direction and a length that are learned apart.
#pragma once

#include <string>

#include "weft/nn/layers.hpp"

namespace weft {
namespace nn {

struct WeightNormOptions {
  std::string name = "weight";
  std::optional<int64_t> axis =
      0;  ///< each slice along it has a length of its own; with none, the whole has one
};

namespace functional {

/// g * v / |v|, with one norm for each slice of `v` along `axis`.
Tensor weight_norm(const Tensor& v, const Tensor& g, std::optional<int64_t> axis = 0);

}  // namespace functional
}  // namespace nn

namespace detail {

/// The norms of the layer's weight, in a shape that broadcasts to it.
nn::Parameter weight_lengths(const nn::Module& layer, const nn::WeightNormOptions& options);
/// The weight that a WeightNorm's layer is called with.
TensorDict normalised_weight(const nn::Module& owner, const nn::Module& layer,
                             const nn::WeightNormOptions& options);

}  // namespace detail

namespace nn {

/// Calls its "layer" with that layer's weight scaled to the lengths "g". At first nothing changes.
template <std::derived_from<Module> M>
class WeightNorm : public detail::Layer<WeightNorm<M>> {
 public:
  explicit WeightNorm(const M& layer, const WeightNormOptions& options = {})
      : detail::Layer<WeightNorm>("WeightNorm", "name=" + options.name),
        layer_(this->add("layer", layer)),
        options_(options) {
    this->add("g", detail::weight_lengths(layer, options));
  }

  template <class... Args>
  auto operator()(const Args&... args) const {
    return functional_call(layer_, detail::normalised_weight(*this, layer_, options_), args...);
  }

 private:
  M layer_;
  WeightNormOptions options_;
};

}  // namespace nn
}  // namespace weft
