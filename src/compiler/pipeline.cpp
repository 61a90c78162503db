#include "compiler/pipeline.hpp"

#include "compiler/assign_layouts.hpp"
#include "compiler/exchanges.hpp"
#include "compiler/lower.hpp"
#include "compiler/passes.hpp"

namespace weft::compiler {
namespace {

Program compile_graph(ir::Graph graph, const Target& target, const Options& options, bool may_be_resident) {
  graph = optimise(std::move(graph), target);
  OrderedGraph ordered = order_updates(graph, options.updates, target);
  Schedule scheduled = schedule(ordered, target, may_be_resident);
  // Other rows read the inputs with strides, so they must save several launches.
  constexpr size_t least_saved = 3;
  if (target.blocks > 0 && scheduled.groups.size() > least_saved) {
    for (const int64_t rows : other_row_counts(graph)) {
      OrderedGraph turned = order_updates(lead_with_rows(graph, rows, target), options.updates, target);
      Schedule fewer = schedule(turned, target, may_be_resident);
      if (fewer.groups.size() + least_saved > scheduled.groups.size()) continue;
      ordered = std::move(turned);
      scheduled = std::move(fewer);
    }
  }
  const auto compile_body = [&](const ir::Graph& body) { return compile_graph(body, target, {}, false); };
  Program program = lower(ordered, scheduled.groups, target, compile_body);
  program.reason = scheduled.reason;
  return program;
}

}  // namespace

ir::Graph optimise(ir::Graph graph, const Target& target) {
  const bool is_gpu = target.blocks > 0;
  graph = simplify(expand_calls(graph, target));
  if (is_gpu) graph = simplify(hoist_offsets(sort_scatters(defer_sums(std::move(graph), target)), target));
  graph = simplify(absorb_views(std::move(graph), target));
  graph = simplify(hoist_reductions(std::move(graph), target));
  graph = follow_demands(simplify(inline_producers(std::move(graph), target)), target);
  // Inlining a broadcast can leave a reduction with nothing that varies.
  graph = simplify(hoist_reductions(std::move(graph), target));
  if (!is_gpu) graph = simplify(share_expressions(std::move(graph)));
  if (is_gpu) graph = align_products(std::move(graph), target);
  graph = block_reductions(std::move(graph), target);
  if (is_gpu) graph = simplify(transpose_inputs(recompute_large(std::move(graph), target), target));
  graph = split_reductions(std::move(graph), target);
  if (is_gpu) graph = recompute_large(pair_reductions(std::move(graph), target), target);
  graph = merge_nests(std::move(graph), target);
  if (target.vector_lanes == 0) return join_epilogues(std::move(graph), target);
  graph = hoist_reductions(assign_layouts(std::move(graph), target), target);
  return pack_operands(std::move(graph), target);
}

Program compile(ir::Graph graph, const Target& device, const Options& options) {
  Target target = device;
  target.numerics = options.numerics;
  prepare_exchanges(graph, target);
  const bool is_loop = graph.nodes.size() == 1 && graph.nodes[0].operation->loop() != nullptr;
  Program program = compile_graph(std::move(graph), target, options, !options.eager);
  program.eager = options.eager && !is_loop;
  program.numerics = options.numerics;
  return program;
}

}  // namespace weft::compiler
