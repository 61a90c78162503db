// Fourier transforms.
#pragma once

#include "backends/cuda/driver/context.hpp"
#include "backends/cuda/driver/search.hpp"
#include "backends/cuda/run/supplier.hpp"

namespace weft::cuda {

/// Without loading it.
Found find_cufft(const Card& card);

std::unique_ptr<Supplier> make_fourier_supplier(const Context& context);

}  // namespace weft::cuda
