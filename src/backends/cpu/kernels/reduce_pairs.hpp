// Reductions over pairs, such as a distance matrix, a max-plus product or one of their gradients.
#pragma once

#include "backends/cpu/kernels/product_shape.hpp"

namespace weft::cpu {

/// The best choice of rows and columns, if the nest has one reduction, along one loop, and each read of its
/// term depends on at most two of those three loops. The shape's matrices are not used.
std::optional<ProductShape> shape_pairs(const PlacedNest& placed, const Target& target);

}  // namespace weft::cpu
