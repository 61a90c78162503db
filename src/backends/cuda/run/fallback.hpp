// Some libraries accept a job and refuse it only at its launch, which is not tried unless candidates are
// timed.
#pragma once

#include "backends/cuda/run/runtime.hpp"
#include "runtime/backend.hpp"

namespace weft::cuda {

/// If a library refuses the program's first run, the program is planned again without that candidate.
std::unique_ptr<runtime::Executable> make_executable(Runtime& runtime, compiler::Program program);

}  // namespace weft::cuda
