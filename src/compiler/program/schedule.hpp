// What a device's scheduler decides: which nodes share a launch, and which values never reach memory.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/passes/order_updates.hpp"
#include "compiler/program/program.hpp"
#include "core/pool.hpp"

namespace weft::compiler {

/// What becomes a Task.
struct Chain {
  Task::Kind kind;
  std::vector<int> replicas;  // tiny nodes that each block computes for itself first
  std::vector<int> nodes;
  std::vector<int> row_loops;    // for each node; empty if all are 0
  std::set<ir::ValueId> locals;  // of `nodes`; see Operand::local
};

/// What becomes a Fusion, or the launches of a loop.
using Phase = std::vector<Chain>;

struct Schedule {
  OrderedGraph ordered;
  std::vector<Phase> phases;
  std::map<ir::ValueId, ir::ValueId> predecessor;  // whose place a value takes over, within a chain
  int64_t alignment = Pool::alignment;             // of each array in the arena
  std::string reason;                              // why it is persistent, or why not
};

}  // namespace weft::compiler
