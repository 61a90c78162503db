// Checks that convolution, pooling and resampling share. `function` is the user's call, for messages.
#pragma once

#include <string>
#include <string_view>

#include "ops/window.hpp"
#include "weft/nn/spatial.hpp"

namespace weft::detail {

/// `rank` numbers, each at least `least`.
Shape per_axis(std::string_view function, std::string_view argument, const nn::Sizes& given, int64_t rank,
               int64_t least);
/// "3" or "(3, 5)".
std::string sizes_text(const nn::Sizes& sizes);

/// Checks that the input is floating, with channels, `rank` axes that are not empty, and perhaps a batch.
void check_spatial(std::string_view function, const Tensor& input, int64_t rank);
/// Checks that a window fits the axis once `padding` elements are added in all.
void check_fits(std::string_view function, const Tensor& input, const Window& window, int64_t padding);

}  // namespace weft::detail
