#include "backends/cpu/passes/pipeline.hpp"

#include "backends/cpu/passes/passes.hpp"
#include "backends/cpu/passes/schedule.hpp"
#include "compiler/passes/collectives.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"

namespace weft::cpu {

compiler::Pipeline pipeline(const Target& target, const compiler::Bidder& bidder) {
  using namespace compiler;
  constexpr bool simplified = true;
  return {bidder,
          {
              {"start_collectives_early", with(start_collectives_early)},
              {"expand_calls", with(expand_calls, bidder, KeepsRule()), simplified},
              {"save_reads", with(save_reads)},
              {"absorb_views", with(absorb_views, bidder, InlinePolicy()), simplified},
              {"add_in_place", with(add_in_place), simplified},
              {"sum_gathered", with(sum_gathered), simplified},
              {"hoist_reductions", with(hoist_reductions, bidder)},
              {"flatten_epilogues", with(flatten_epilogues, target), simplified},
              {"inline_producers", with(inline_producers, bidder), simplified},
              {"block_tables", with(block_tables, static_cast<int64_t>(target.costs.table_block))},
              // Inlining a broadcast can leave a reduction with nothing that varies.
              {"hoist_reductions", with(hoist_reductions, bidder)},
              {"flatten_epilogues", with(flatten_epilogues, target), simplified},
              {"share_expressions", with(share_expressions, target), simplified},
              {"block_reductions",
               with(block_reductions, BlockPolicy{target.cache(1) / itemsize(float32), true})},
              {"split_reductions", with(split_reductions, bidder)},
              {"merge_nests", with(merge_nests, bidder)},
              {"cut_divided_loops", with(cut_divided_loops)},
              {"tabulate_indices", with(tabulate_indices), simplified},
              {"assign_layouts", with(assign_layouts, target, bidder)},
              {"hoist_reductions", with(hoist_reductions, bidder)},
              {"flatten_epilogues", with(flatten_epilogues, target)},
              {"pack_operands", with(pack_operands, target, bidder)},
              {"widen_rows", with(widen_rows, target)},
              {"read_matrices_in_place", with(read_matrices_in_place, target)},
          },
          [=](const ir::Graph& graph, const Updates& updates, bool /*may_persist*/) {
            return schedule(graph, updates, target, bidder);
          }};
}

}  // namespace weft::cpu
