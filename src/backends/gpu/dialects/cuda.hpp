// Kernels in CUDA's C++. The text includes no header and defines
//
//   extern "C" __global__ void weft_kernel(IndexFault* fault, long long repeats, operands..., scalars...)
//
// where every parameter takes 8 bytes.
#pragma once

#include "backends/gpu/dialects/dialect.hpp"

namespace weft::gpu {

const Dialect& cuda_dialect();

}  // namespace weft::gpu
