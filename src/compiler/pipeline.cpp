#include "compiler/pipeline.hpp"

#include "compiler/passes/passes.hpp"
#include "compiler/program/lower.hpp"
#include "core/check.hpp"
#include "core/environment.hpp"
#include "ir/print.hpp"
#include "ir/verify.hpp"

namespace weft::compiler {
namespace {

void verify_after(std::string_view pass, const ir::Graph& graph) {
  static const bool is_wanted = environment_switch("WEFT_VERIFY", false);
  if (!is_wanted) return;
  if (const std::optional<std::string> fault = ir::verify(graph))
    internal_error(fmt::format("after {}, {}\n{}", pass, *fault, to_string(graph)));
}

Program compile_graph(ir::Graph graph, const Pipeline& pipeline, const std::vector<int>& updates,
                      bool may_persist) {
  const Schedule schedule = pipeline.schedule(optimise(std::move(graph), pipeline), updates, may_persist);
  verify_after("the schedule", schedule.ordered.graph);
  return lower(schedule, pipeline.bidder,
               [&](const ir::Graph& body) { return compile_graph(body, pipeline, {}, false); });
}

}  // namespace

ir::Graph optimise(ir::Graph graph, const Pipeline& pipeline, const AfterPass& after) {
  verify_after("tracing", graph);
  for (const Pass& pass : pipeline.passes) {
    graph = pass.run(std::move(graph));
    if (pass.then_simplify) graph = simplify(std::move(graph));
    verify_after(pass.name, graph);
    if (after) after(pass.name, graph);
  }
  return graph;
}

Program compile(ir::Graph graph, const Pipeline& pipeline, const Options& options) {
  const bool is_loop = graph.nodes.size() == 1 && graph.nodes[0].operation->loop() != nullptr;
  Program program = compile_graph(std::move(graph), pipeline, options.updates, !options.eager);
  program.eager = options.eager && !is_loop;
  program.numerics = pipeline.bidder.numerics;
  return program;
}

}  // namespace weft::compiler
