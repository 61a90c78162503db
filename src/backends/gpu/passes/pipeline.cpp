#include "backends/gpu/passes/pipeline.hpp"

#include "backends/gpu/passes/passes.hpp"
#include "backends/gpu/passes/sorts.hpp"
#include "backends/gpu/schedule/schedule.hpp"
#include "backends/gpu/tiles/passes.hpp"
#include "compiler/passes/collectives.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"

namespace weft::gpu {

compiler::Pipeline pipeline(const Target& target, const compiler::Bidder& bidder) {
  using namespace compiler;
  constexpr bool simplified = true;
  const KeepsRule keeps_rule = [=](const ir::OperationPtr& nest) {
    return gains_from_one_pass(nest, target);
  };
  Bidder keeping = bidder;
  keeping.has_kernel = [=](const ir::Operation& call) {
    return has_strategy(call, target) || bidder.bids(call);
  };
  return {bidder,
          {
              {"start_collectives_early", with(start_collectives_early)},
              {"restate_attention", with(restate_attention, target, bidder)},
              {"expand_calls", with(expand_calls, keeping, keeps_rule), simplified},
              {"save_reads", with(save_reads)},
              {"stream_tables", with(stream_tables, target, bidder), simplified},
              {"defer_sums", with(defer_sums, bidder)},
              {"hoist_offsets", with(hoist_offsets), simplified},
              {"absorb_views", with(absorb_views_and_gathers, bidder), simplified},
              {"add_in_place", with(add_in_place), simplified},
              {"plan_sorts", with(plan_sorts, target), simplified},
              {"hoist_reductions", with(hoist_reductions, bidder), simplified},
              {"inline_producers", with(inline_producers, bidder), simplified},
              {"inline_parts", with(inline_parts), simplified},
              {"block_tables", with(block_tables, static_cast<int64_t>(target.costs.table_block))},
              {"sum_segments", with(sum_segments, target, bidder.numerics), simplified},
              {"propagate_layouts", with(propagate_layouts, bidder)},
              // Inlining a broadcast can leave a reduction with nothing that varies.
              {"hoist_reductions", with(hoist_reductions, bidder), simplified},
              {"offer_row_networks", with(offer_row_networks, target, bidder)},
              {"align_products", with(align_products, bidder)},
              {"join_pair_sums", with(join_pair_sums, target, bidder)},
              {"block_reductions", with(block_reductions, BlockPolicy{1 << 21})},
              {"recompute_large", with(recompute_large, bidder)},
              {"offer_products",
               [=](ir::Graph graph, size_t updates) {
                 return offer_products(std::move(graph), updates, target, bidder);
               }},
              {"transpose_inputs", with(transpose_inputs, target, bidder), simplified},
              {"split_reductions", with(split_reductions, target, bidder)},
              {"join_reductions", with(join_reductions, target, bidder)},
              {"recompute_large", with(recompute_large, bidder)},
              {"inline_entries", with(inline_entries)},
              {"merge_nests", with(merge_nests, bidder)},
              {"hoist_picks", with(hoist_picks)},
          },
          [=](const ir::Graph& graph, const Updates& updates, bool may_persist) {
            return schedule(graph, updates, target, bidder, may_persist);
          },
          true};
}

}  // namespace weft::gpu
