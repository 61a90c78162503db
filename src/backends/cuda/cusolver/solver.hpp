// Factorisations and triangular solves of large matrices.
#pragma once

#include "backends/cuda/driver/context.hpp"
#include "backends/cuda/driver/search.hpp"
#include "backends/cuda/run/supplier.hpp"

namespace weft::cuda {

/// Without loading it.
Found find_cusolver(const Card& card);

std::unique_ptr<Supplier> make_matrix_supplier(const Context& context);

}  // namespace weft::cuda
