#include "backends/gpu/strategies/choices.hpp"

#include <fmt/format.h>

namespace weft::gpu {

std::string to_string(const StagePlan& plan) {
  const Tiling& t = plan.tiling;
  if (plan.thread_per_row) return "a thread for each row";
  std::string text =
      fmt::format("tiles of {} by {} by {} on {} by {} threads, with {} along k{}", t.tile[0].steps,
                  t.tile[1].steps, t.tile[2].steps, t.threads_m * t.threads_rest, t.threads_n,
                  t.threads_along_k(), plan.shared_tiles ? ", through shared memory" : "");
  if (t.group_loop >= 0) text += fmt::format(" and {} along an outer loop", t.groups_k);
  if (t.cycles == 0) return text;
  text += fmt::format("; {:.0f} cycles from", t.cycles);
  for (const TileCosts::Term& term : TileCosts::terms) {
    if (t.counts.*term.member > 0) text += fmt::format(" {}={:g}", term.name, t.counts.*term.member);
  }
  return text;
}

std::string to_string(const RowTiling& t) {
  return fmt::format("{} threads for a row, each with {} packs of {}{}", t.cluster_threads(), t.column_steps,
                     t.lanes, t.turns > 1 ? fmt::format(" in each of {} turns", t.turns) : "");
}

std::string to_string(const LoopPlan& plan) {
  return fmt::format("a recurrent loop, with {} rows and {} units in a block", plan.rows, plan.share);
}

std::string radix_choice(int64_t low_bit, int64_t high_bit, int64_t keys) {
  return fmt::format("bits {} to {} of {} keys a thread", low_bit, high_bit, keys);
}

std::string pair_sums_choice(int64_t held_rows, int64_t row_parts, int64_t column_parts) {
  return fmt::format("pairs in {} by {} parts, with {} rows a thread", row_parts, column_parts, held_rows);
}

std::string running_sum_choice(int64_t along, int64_t across) {
  return fmt::format("a running sum, with {} threads along each line and {} across", along, across);
}

}  // namespace weft::gpu
