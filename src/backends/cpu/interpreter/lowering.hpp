// The state of `lower` as it goes through a nest's loops.
#pragma once

#include <optional>

#include "backends/cpu/interpreter/lower.hpp"
#include "backends/cpu/interpreter/streaming.hpp"

namespace weft::cpu {

/// `count` values of a loop's index.
struct Segment {
  int loop;
  int64_t first, count, step;
  bool completes = true;  // false if a later segment adds to the same index
};
using Segments = std::span<const Segment>;

class Lowering {
 public:
  using ExprId = ir::ExprId;

  Lowering(const PlacedNest& placed, const LanePlanner& planner, const LowerOptions& options,
           Resources& resources);
  Code run();

 protected:
  struct State {
    std::vector<std::optional<Value>> known;
    ir::LoopSet bound = 0;
    Block block;
    // Of the current code, made by unrolling. Reductions keep their own count, so that the order of a sum
    // does not depend on how the domain is split.
    int64_t domain_copies = 1, reduction_copies = 1;
  };

  /// Runs `emit` inside a segment: once in a loop, or once for each step.
  template <class Emit>
  void within(const Segment& segment, bool unrolled, Emit&& emit, int range = 0) {
    for (int64_t i = 0; i < (unrolled ? segment.count : 1); ++i) {
      const State outside = state_;
      if (segment.completes) state_.bound |= ir::only_loop(segment.loop);
      if (unrolled) {
        (segment.loop < nest_.rank ? state_.domain_copies : state_.reduction_copies) *= segment.count;
        out_.open_fixed(segment.loop, segment.first + i * segment.step);
      } else {
        out_.open(segment.loop,
                  {segment.first, segment.first + segment.count * segment.step, segment.step, range});
      }
      emit();
      out_.close();
      state_ = outside;
    }
  }

  /// The entry with the loop's range, or 0 if the caller does not restrict it.
  int range_of(int loop) const {
    return (options_.ranged & ir::only_loop(loop)) != 0 ? first_range_entry + 2 * loop : 0;
  }

  /// As in Block, with this loop on the lanes.
  std::span<const int64_t> row_of(int loop) const {
    return nest_.domain().subspan(options_.holds_rows && loop == options_.lane_loop ? loop + 1 : nest_.rank);
  }

  bool should_unroll(const Segment& segment) const;

  /// Puts the loop on the lanes, and calls `emit` with the segment over its whole blocks and that over the
  /// rest.
  template <class Emit>
  void for_blocks(const Segment& steps, int lanes, Emit&& emit) {
    const Block outside = state_.block;
    state_.block = {steps.loop, lanes, row_of(steps.loop)};
    const int64_t each = state_.block.steps(), whole = steps.count / each;
    if (whole > 0) emit(Segment{steps.loop, steps.first, whole, each});
    state_.block.lanes = static_cast<int>(steps.count % each * (lanes / each));
    if (state_.block.lanes > 0) emit(Segment{steps.loop, steps.first + whole * each, 1, each});
    state_.block = outside;
  }
  template <class Emit>
  void for_blocks(int loop, int lanes, Emit&& emit) {
    for_blocks(Segment{loop, 0, nest_.extents[loop], 1}, lanes, emit);
  }

  std::vector<int64_t> cuts_of(int loop) const;
  void visit_domain(std::span<const int> loops);
  void fetch_next_rows(const Segment& segment);

  /// Calls `visit` on the roots and, where it returns true, on the arguments in turn.
  template <class Visit>
  void walk(std::span<const ExprId> roots, Visit&& visit) const {
    std::vector<bool> seen(nest_.code.size(), false);
    std::vector<ExprId> pending(roots.rbegin(), roots.rend());
    while (!pending.empty()) {
      const ExprId id = pending.back();
      pending.pop_back();
      if (seen[id]) continue;
      seen[id] = true;
      if (!visit(id) || id == options_.given) continue;
      const bool is_read = nest_.code[id].op == ir::Op::read;
      ir::for_each_argument(nest_, id, [&](ExprId argument) {
        if (!is_read || nest_.code[argument].op != ir::Op::index) pending.push_back(argument);
      });
    }
  }

  void hoist(std::span<const ExprId> roots);
  bool still_reads(std::span<const ExprId> roots, Operand array) const;
  void store_results();
  Value value(ExprId id);
  Block block_of(ExprId id) const;
  Value compute(ExprId id);
  std::optional<Value> from_indices(ExprId id);
  bool has_wide_mask(ExprId id) const;
  Value wide_mask(ExprId id);
  Value read_block(ExprId id, Block block);
  bool is_fusable_product(ExprId id) const;
  bool has_ready_factors(ExprId product) const;
  Value multiply_add(ExprId product, const Value& addend);

  // In lower_reductions.cpp.
  Value reduce(ExprId id);
  std::vector<Stream> streams_at(ExprId id, const Segment& segment, int moving, int64_t step);
  std::vector<Segment> segments_of(ExprId id) const;
  Value reduce_along(ExprId id, int loop);
  Value combine(ExprId id, const std::optional<Value>& total, const Value& more);
  Value fold(ExprId id, Segments segments, std::optional<Value> total);
  Value fold_in_chunks(ExprId id, Segments segments);

  const PlacedNest& placed_;
  const ir::Nest& nest_;
  const LanePlanner& planner_;
  const LowerOptions& options_;
  Assembler out_;
  Regions regions_;
  std::vector<int> users_;
  State state_;
};

}  // namespace weft::cpu
