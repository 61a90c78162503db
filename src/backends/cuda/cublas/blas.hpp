// Large matrix products, by cuBLASLt.
#pragma once

#include "backends/cuda/driver/search.hpp"
#include "backends/cuda/run/supplier.hpp"

namespace weft::cuda {

/// Goes by the file's name and loads nothing, since loading this library is slow.
Found find_cublaslt(const Card& card);

/// Loads the library when it first bids.
std::unique_ptr<Supplier> make_product_supplier(const Context& context);

}  // namespace weft::cuda
