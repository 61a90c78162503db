// What every strategy does with the running totals of a reduction.
#pragma once

#include "backends/gpu/kernel/builder.hpp"

namespace weft::gpu {

/// So many totals of nothing.
Totals start_totals(KernelBuilder& b, ir::Op combine, DType dtype, size_t count);

/// Combines each total with a term, or with another thread's total.
void merge(KernelBuilder& b, const Totals& totals, const Values& others);

}  // namespace weft::gpu
