#pragma once

#include <memory>

#include "runtime/backend.hpp"

namespace weft::cpu {

/// Chooses and prepares a routine for each of the program's launches.
std::unique_ptr<runtime::Executable> make_plan(const compiler::Program& program);

}  // namespace weft::cpu
