#pragma once

#include "backends/cuda/run/supplier.hpp"

namespace weft::cuda {

/// For the products and row networks that the passes offer: our kernels on tensor cores, against its
/// definition.
std::unique_ptr<Supplier> make_tile_supplier(Runtime& runtime);

}  // namespace weft::cuda
