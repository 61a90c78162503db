// The one place where a kernel's statements become text.
#pragma once

#include "backends/gpu/dialects/dialect.hpp"

namespace weft::gpu {

/// Only a kernel that is lowered to threads can be compiled. The statements that it then lacks are for
/// reading.
std::string print(const Statements& statements, const Dialect& dialect);

}  // namespace weft::gpu
