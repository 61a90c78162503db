// Groups nodes into launches.
//
// On a GPU a launch that waits for another costs about 2 us, more than most of a small model's nodes. So a
// node joins the phase of those that it reads from when it only needs its own row of them, or when they are
// so tiny that every block can compute them again. Nodes of one phase share a launch. A program that one
// block gets through sooner than that is resident: a single kernel, which also repeats by itself.
//
// The members of a sweep join each other in the same way, but no other nodes.
#pragma once

#include <string>
#include <vector>

#include "compiler/order_updates.hpp"

namespace weft::compiler {

/// What becomes a Task.
struct Chain {
  int64_t rows = 0;
  std::vector<int> replicas;  // tiny nodes that each block computes for itself first
  std::vector<int> nodes;
  std::optional<RowFrame> frame;
  // On a CPU, if there are rows:
  std::vector<int> row_loops;  // for each node
  int64_t block_rows = 0;
};

/// What becomes a Kernel, or the launches of a loop.
struct Group {
  std::vector<Chain> chains;
  bool resident = false;
};

struct Schedule {
  std::vector<Group> groups;
  std::string reason;  // why it is resident, or why not
};

[[nodiscard]] Schedule schedule(const OrderedGraph& ordered, const Target& target, bool may_be_resident);

}  // namespace weft::compiler
