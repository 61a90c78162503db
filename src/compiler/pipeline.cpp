#include "compiler/pipeline.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "compiler/passes/passes.hpp"
#include "compiler/program/lower.hpp"
#include "compiler/program/races.hpp"
#include "core/check.hpp"
#include "core/environment.hpp"
#include "ir/composite.hpp"
#include "ir/print.hpp"
#include "ir/verify.hpp"

namespace weft::compiler {
namespace {

void verify_after(std::string_view pass, const ir::Graph& graph, const Schedule* schedule = nullptr) {
  static const bool is_wanted = environment_switch("WEFT_VERIFY", false);
  if (!is_wanted) return;
  std::optional<std::string> fault = ir::verify(graph);
  if (!fault && schedule != nullptr) fault = find_race(*schedule);
  if (fault) internal_error(fmt::format("after {}, {}\n{}", pass, *fault, to_string(graph)));
}

Program compile_body(const ir::Loop& loop, const Pipeline& pipeline, bool may_persist);

Program lower_schedule(const Schedule& schedule, const Pipeline& pipeline, bool may_persist) {
  verify_after("the schedule", schedule.ordered.graph, &schedule);
  return lower(schedule, pipeline,
               [&](const ir::Loop& loop) { return compile_body(loop, pipeline, may_persist); });
}

bool is_unchanged(const ir::Graph& body, int carry) { return body.outputs[carry] == body.inputs[carry]; }

// Those carries become the state that the body updates.
Schedule schedule_in_place(ir::Graph body, const std::vector<int>& carries, const Pipeline& pipeline,
                           bool may_persist) {
  std::vector<int> updates;
  for (const int carry : carries) {
    if (!is_unchanged(body, carry)) body.outputs.push_back(body.outputs[updates.emplace_back(carry)]);
  }
  for (const int carry : std::views::reverse(carries)) body.outputs.erase(body.outputs.begin() + carry);
  return pipeline.schedule(body, {.inputs = updates, .are_carries = true}, may_persist);
}

// A loop's body is a program like any other. It updates all its carries in place if it can then persist or is
// dynamic, and otherwise those of which it changes only some rows, or none.
Program compile_body(const ir::Loop& loop, const Pipeline& pipeline, bool may_persist) {
  const ir::Graph body = optimise(*loop.body, pipeline);
  std::vector<int> carries(loop.carries);
  std::iota(carries.begin(), carries.end(), 0);
  Schedule schedule;
  if (may_persist && (loop.length > 1 || loop.is_dynamic))
    schedule = schedule_in_place(body, carries, pipeline, true);
  if (schedule.phases.size() != 1 || !std::holds_alternative<Task::Persistent>(schedule.phases[0][0].kind)) {
    std::erase_if(carries, [&](int carry) {
      if (loop.is_dynamic || is_unchanged(body, carry)) return false;
      return std::ranges::none_of(body.nodes, [&](const ir::Node& node) {
        return node.operation->call_to<ir::calls::UpdateRows>() != nullptr &&
               node.inputs[0] == body.inputs[carry];
      });
    });
    schedule = schedule_in_place(body, carries, pipeline, false);
  }
  Program program = lower_schedule(schedule, pipeline, may_persist);
  program.updates = std::move(carries);
  return program;
}

}  // namespace

ir::Graph optimise(ir::Graph graph, const Pipeline& pipeline, size_t updates, const AfterPass& after) {
  if (ir::has_composite_types(graph)) graph = ir::with_stored_types(std::move(graph));
  verify_after("tracing", graph);
  for (const Pass& pass : pipeline.passes) {
    graph = pass.run(std::move(graph), updates);
    if (pass.then_simplify) graph = simplify(std::move(graph));
    verify_after(pass.name, graph);
    if (after) after(pass.name, graph);
  }
  return graph;
}

Program compile(ir::Graph graph, const Pipeline& pipeline, const Options& options) {
  const bool is_loop = graph.nodes.size() == 1 && graph.nodes[0].operation->loop() != nullptr;
  const bool eager = options.eager && !is_loop;
  const Schedule schedule = pipeline.schedule(optimise(std::move(graph), pipeline, options.updates.size()),
                                              {options.updates}, !options.eager);
  Program program = lower_schedule(schedule, pipeline, pipeline.has_persistent_tasks && !eager);
  program.updates = options.updates;
  program.eager = eager;
  program.numerics = pipeline.bidder.numerics;
  for (Fusion& fusion : program.fusions) fusion.sizes_vary = options.sizes_vary && options.sizes_vary(fusion);
  return program;
}

}  // namespace weft::compiler
