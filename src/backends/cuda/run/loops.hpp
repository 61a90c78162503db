// Loops that one kernel holds, with their weights on the chip: see gpu/strategies/recurrent.
#pragma once

#include "backends/cuda/run/supplier.hpp"

namespace weft::cuda {

std::unique_ptr<Supplier> make_loop_supplier(Runtime& runtime);

}  // namespace weft::cuda
