// What the losses share.
#pragma once

#include <cstdint>
#include <string_view>

#include "weft/tensor.hpp"

namespace weft::detail {

enum class Reduction : uint8_t { none, sum, mean };

Reduction parse_reduction(std::string_view function, std::string_view name);
/// The terms themselves, or their sum or mean.
Tensor reduce_terms(const Tensor& terms, Reduction reduction);

/// How an input of shape (C,) or (N, C, ...) divides into rows of scores.
struct ClassLayout {
  Shape view;       // (batch, classes, positions)
  Shape row_shape;  // the input's own shape, without the classes
};
/// Also checks the classes' weights, if there are any.
ClassLayout class_layout(std::string_view function, const Tensor& input, const Tensor& weight);

}  // namespace weft::detail
