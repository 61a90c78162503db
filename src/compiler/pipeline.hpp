// From a Graph to a Program: the one place that lists the passes in order.
#pragma once

#include <vector>

#include "compiler/backend.hpp"
#include "compiler/program.hpp"
#include "ir/graph.hpp"

namespace weft::compiler {

struct Options {
  /// The graph's last updates.size() outputs are new values for these of its inputs, which the program
  /// overwrites. They are not among the Program's outputs.
  std::vector<int> updates;
  /// See Program::eager.
  bool eager = false;
  Numerics numerics;
};

/// The Graph-to-Graph passes: simplify, fuse nests, assign layouts.
[[nodiscard]] ir::Graph optimise(ir::Graph graph, const Target& target);

/// `optimise`, then schedule into kernels and plan memory.
[[nodiscard]] Program compile(ir::Graph graph, const Target& device, const Options& options = {});

}  // namespace weft::compiler
