// A contraction of a few rows, whose time is that of reading its second operand.
#pragma once

#include "backends/cpu/kernels/product_shape.hpp"
#include "backends/cpu/run/routine.hpp"

namespace weft::cpu {

DividedPtr multiply_thin(const PlacedNest& placed, ProductShape shape, Resources& resources);

}  // namespace weft::cpu
