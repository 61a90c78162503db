#pragma once

#include "convert.hpp"
#include "watching.hpp"
#include "weft/optim.hpp"

namespace weft::python {

struct BoundOptimizer {
  optim::Optimizer optimizer;
  nb::list kept;  // the schedules, and the update of a Rule
  Watches watches{kept};
};

}  // namespace weft::python
