#pragma once

#include <optional>
#include <string>

#include "compiler/program/schedule.hpp"

namespace weft::compiler {

/// Names memory that one task writes while another of the same launch, or a replica, uses it.
std::optional<std::string> find_race(const Schedule& schedule);

}  // namespace weft::compiler
