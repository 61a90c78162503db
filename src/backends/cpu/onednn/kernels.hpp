// oneDNN's kernels. The library is optional, and is opened when one of these is first called.
//
// It always runs on the calling thread alone. Our pool deals out fixed pieces, so its own threads never
// start.
#pragma once

#include "backends/cpu/kernels/convolution/shape.hpp"
#include "backends/cpu/kernels/product_shape.hpp"
#include "backends/cpu/kernels/tiled.hpp"

namespace weft::cpu::onednn {

/// Empty if there is no library that we can use.
std::string version();

/// Each is null if the library has no fast kernel for it.
ConvolverPtr convolve(const ConvolutionShape& shape, int threads);
std::unique_ptr<Tiled> multiply(const PlacedNest& placed, const ProductShape& shape, Resources& resources);

}  // namespace weft::cpu::onednn
