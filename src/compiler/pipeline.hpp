// From a Graph to a Program. Each kind of device lists its own passes, and has its own schedule.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "compiler/bidder.hpp"
#include "compiler/program/schedule.hpp"

namespace weft::compiler {

struct Options {
  /// The graph's last updates.size() outputs are new values for these of its inputs, which the program
  /// overwrites. They are not among the Program's outputs.
  std::vector<int> updates;
  /// See Program::eager.
  bool eager = false;
  Numerics numerics;
  /// If set, it is asked once about each fusion. See Fusion::sizes_vary.
  std::function<bool(const Fusion&)> sizes_vary;
};

struct Pass {
  std::string_view name;
  /// It is told how many of the last outputs are new values of Variables.
  std::function<ir::Graph(ir::Graph, size_t updates)> run;
  bool then_simplify = false;
};

/// The function of a Pass, from one that takes these further arguments, and treats all outputs alike.
template <class Function, class... Arguments>
auto with(Function function, const Arguments&... arguments) {
  return [=](ir::Graph&& graph, size_t) { return function(std::move(graph), arguments...); };
}

struct Pipeline {
  Bidder bidder;
  std::vector<Pass> passes;
  /// A program that `may_persist` is run as a whole, and perhaps many times in a row.
  std::function<Schedule(const ir::Graph&, const Updates& updates, bool may_persist)> schedule;
  bool has_persistent_tasks = false;
  int64_t largest_block = INT64_MAX;   // of the device's memory; see Arena
  int64_t persistent_steps = 1 << 14;  // of a dynamic loop, in one launch
};

using AfterPass = std::function<void(std::string_view pass, const ir::Graph& result)>;

/// Runs the passes. With WEFT_VERIFY=1, it checks what each one leaves.
[[nodiscard]] ir::Graph optimise(ir::Graph graph, const Pipeline& pipeline, size_t updates = 0,
                                 const AfterPass& after = {});

/// `optimise`, then schedule into launches and plan memory.
[[nodiscard]] Program compile(ir::Graph graph, const Pipeline& pipeline, const Options& options = {});

}  // namespace weft::compiler
