#pragma once

#include "backends/conveyor.hpp"

namespace weft::cuda {

struct Runtime;

std::unique_ptr<Conveyor> make_conveyor(Runtime& runtime);

}  // namespace weft::cuda
