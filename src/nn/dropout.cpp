#include "core/check.hpp"
#include "nn/checks.hpp"
#include "ops/arguments.hpp"
#include "tensor/state.hpp"
#include "weft/elementwise.hpp"
#include "weft/nn/layers.hpp"
#include "weft/random.hpp"

namespace weft::nn {

Tensor functional::dropout(const Tensor& input, const DropoutOptions& options) {
  detail::check_floating("dropout", "the input", input);
  detail::check_probability("dropout", "p", options.p);
  if (!options.training || options.p == 0) return input;
  const detail::Placement placement = detail::placement_of(input);
  const Tensor draws = random::uniform(
      input.shape(), {.device = placement.placed ? std::optional(placement.device) : std::nullopt});
  return where(draws >= options.p, input * (options.p < 1 ? 1 / (1 - options.p) : 0), 0);
}

Dropout::Dropout(const DropoutOptions& options)
    : Layer("Dropout", fmt::format("p={}", options.p)), p_(options.p) {
  detail::check_probability("Dropout", "p", p_);
}

Tensor Dropout::operator()(const Tensor& input) const { return functional::dropout(input, {p_, training()}); }

}  // namespace weft::nn
