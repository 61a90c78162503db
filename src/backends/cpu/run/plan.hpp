#pragma once

#include <memory>

#include "runtime/backend.hpp"

namespace weft::cpu {

/// About how long a nest takes on one thread.
double estimate_cycles(const ir::OperationPtr& operation);

/// Chooses and prepares a routine for each of the program's launches.
std::unique_ptr<runtime::Executable> make_plan(const compiler::Program& program);

}  // namespace weft::cpu
