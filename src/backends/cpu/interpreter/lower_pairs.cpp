#include <bit>
#include <map>
#include <utility>

#include "backends/cpu/interpreter/arithmetic.hpp"
#include "backends/cpu/interpreter/lowering.hpp"
#include "backends/cpu/interpreter/pairs.hpp"

namespace weft::cpu {
namespace {

class PairLowering : Lowering {
 public:
  PairLowering(const PlacedNest& placed, const LanePlanner& planner, const PairPacking& packing,
               const LowerOptions& options, Resources& resources)
      : Lowering(placed, planner, options, resources), packing_(packing), id_(options.given) {}

  Code run() {
    visit_batches(0);
    return out_.finish();
  }

 private:
  // Where a packed expression lies. The strides are in bytes.
  struct Packed {
    Operand first;
    Shape strides;
  };

  void visit_batches(int loop) {
    if (loop == packing_.rows || loop == packing_.columns) return visit_batches(loop + 1);
    if (loop < nest_.rank) return for_range(loop, [&] { visit_batches(loop + 1); });
    const int64_t depth = nest_.extents[packing_.depth], slice = packing_.slice;
    visit_slices(0, 1, std::min(slice, depth));
    if (depth >= 2 * slice) visit_slices(slice, depth / slice - 1, slice);
    if (depth > slice && depth % slice != 0) visit_slices(depth / slice * slice, 1, depth % slice);
  }

  template <class Emit>
  void for_range(int loop, const Emit& emit) {
    within({loop, 0, nest_.extents[loop], 1}, false, emit, range_of(loop));
  }

  void visit_slices(int64_t first, int64_t count, int64_t length) {
    within({packing_.depth, first, count, length, false}, count == 1, [&] {
      place_packed();
      state_.block = {packing_.depth, static_cast<int>(length)};
      for_range(packing_.rows, [&] { pack(packing_.sides, 1); });
      state_.block = {};
      for_blocks(packing_.columns, options_.block_lanes, [&](const Segment& blocks) {
        within(blocks, false, [&] { visit_panel(length, first > 0); }, range_of(packing_.columns));
      });
    });
  }

  // Inside the loop over slices, whose index each place leaves out.
  void place_packed() {
    const auto place = [&](ExprId id, Operand first, int64_t depth_stride, int64_t row_stride) {
      packed_[id] = {out_.address_in_last(first, -depth_stride), Shape(nest_.extents.size(), 0)};
      packed_[id].strides[packing_.depth] = depth_stride;
      packed_[id].strides[packing_.rows] = row_stride;
    };
    Operand side(packed_entry, 0);
    for (const ExprId id : packing_.sides) {
      place(id, side, lane_bytes(nest_.code[id].dtype), packing_.row_bytes);
      side = side + packing_.slice * lane_bytes(nest_.code[id].dtype);
    }
    for (const ExprId id : packing_.panels) {
      const DType dtype = nest_.code[id].dtype;
      const int lanes = planner_.block_lanes();
      const Value panel = panels_.contains(id)
                              ? panels_[id]
                              : panels_[id] = out_.temporary(dtype, static_cast<int>(packing_.slice) * lanes);
      place(id, panel.at, int64_t{lanes} * lane_bytes(dtype), 0);
    }
  }

  Value packed_value(ExprId id) {
    return {.dtype = nest_.code[id].dtype,
            .lanes = block_of(id).lanes,
            .at = out_.address(packed_[id].first, packed_[id].strides)};
  }

  void pack(std::span<const ExprId> ids, int64_t steps) {
    hoist(ids);
    within({packing_.depth, 0, steps, 1}, steps == 1, [&] {
      for (const ExprId id : ids) emit_copy(out_, value(id), packed_value(id));
    });
  }

  void read_packed() {
    for (const auto& [id, place] : packed_) state_.known[id] = packed_value(id);
  }

  void visit_panel(int64_t length, bool accumulates) {
    pack(packing_.panels, length);
    for_range(packing_.rows, [&] {
      read_packed();
      Value total = packing_.short_term ? stream_slice(length) : fold_slice(length);
      if (accumulates) total = combine(id_, emit_read(out_, options_.given_at, state_.block), total);
      emit_write(out_, total, options_.given_at, state_.block);
    });
  }

  Value stream_slice(int64_t length) {
    const DType dtype = nest_.code[id_].dtype;
    std::vector<int64_t> streams;
    for (const ExprId id : packing_.operands) {
      Value first = id != ir::no_expr ? value(id) : out_.constant(real_number(0), dtype);
      if (first.lanes > 0 && !packed_.contains(id)) {
        Value padded = out_.temporary(dtype, planner_.block_lanes());
        padded.lanes = first.lanes;
        emit_copy(out_, std::exchange(first, padded), padded);
      }
      streams.push_back(std::bit_cast<int64_t>(out_.locate(first)));
      streams.push_back(packed_.contains(id) ? packed_[id].strides[packing_.depth] / lane_bytes(dtype) : 0);
    }
    const Jump jump =
        term_step(*packing_.short_term, dtype == float64, out_.width(dtype, state_.block.lanes));
    return out_.fill_registers(
        {.jump = jump, .a = out_.constants(streams), .count = static_cast<int32_t>(length)}, dtype,
        state_.block.lanes);
  }

  Value fold_slice(int64_t length) {
    constexpr int64_t unrolled = 4;
    const DType dtype = nest_.code[id_].dtype;
    hoist({nest_.code[id_].args.data(), 1});
    const Value running = out_.temporary(dtype, state_.block.lanes);
    emit_copy(out_, out_.constant(ir::identity(nest_.reduction_at(id_).combine, dtype), dtype), running);
    const auto add_terms = [&](int64_t first, int64_t count) {
      within({packing_.depth, first, count, 1}, true, [&] {
        read_packed();
        emit_copy(out_, fold(id_, {}, running), running);
      });
    };
    within({packing_.depth, 0, length / unrolled, unrolled, false}, false, [&] { add_terms(0, unrolled); });
    add_terms(length / unrolled * unrolled, length % unrolled);
    return running;
  }

  const PairPacking& packing_;
  ExprId id_;
  std::map<ExprId, Packed> packed_;
  std::map<ExprId, Value> panels_;
};

}  // namespace

Code lower_pairs(const PlacedNest& placed, const PairPacking& packing, const LowerOptions& options,
                 Resources& resources) {
  const LanePlanner planner(*placed.operation, resources.target);
  return PairLowering(placed, planner, packing, options, resources).run();
}

}  // namespace weft::cpu
