// What a profile says of a launch, beside its time.
#pragma once

#include "compiler/program/program.hpp"

namespace weft::compiler {

/// The origin of each node. One that a pass has made takes that of a node that reads it, or that it reads.
std::vector<ir::Origin> node_origins(const ir::Graph& graph);

/// The distinct ones in one name, which is cut short if they are many. Null if all are.
ir::Origin joined_origins(const std::vector<ir::Origin>& origins);

struct LaunchCost {
  ir::Origin name;
  int64_t bytes = 0;
  double operations = 0;
};
/// For each fusion.
std::vector<LaunchCost> launch_costs(const Program& program);

}  // namespace weft::compiler
