#include <algorithm>
#include <array>

#include "backends/cpu/interpreter/arithmetic.hpp"
#include "backends/cpu/interpreter/lowering.hpp"

namespace weft::cpu {
namespace {

using ir::Op;

constexpr int64_t longest_plain_sum = 64;

}  // namespace

Value Lowering::reduce(ExprId id) {
  if (options_.holds_rows) return fold(id, segments_of(id), {});
  const Block outer = block_of(id);
  const int loop = planner_.for_reduction(id, outer.loop).loop;
  if (loop == outer.loop) return fold(id, segments_of(id), {});
  if (outer.loop < 0) return reduce_along(id, loop);

  if (planner_.streams_dots(id, outer.loop)) {
    return emit_dots(out_, nest_.reduction_at(id).combine, streams_at(id, {loop, 0, 1, 1}, outer.loop, 1),
                     nest_.extents[loop], outer.lanes, nest_.code[nest_.code[id].args[0]].op);
  }

  // One lane after another, each as a single element.
  const DType dtype = nest_.code[id].dtype;
  const Value results = out_.temporary(dtype, outer.lanes);
  const State outside = state_;
  state_.bound &= ~ir::only_loop(outer.loop);
  hoist({nest_.code[id].args.data(), 1});
  for (ExprId other = 0; other < std::ssize(nest_.code); ++other) {
    if (block_of(other).loop >= 0) state_.known[other].reset();
  }
  state_.block = {};
  within({outer.loop, 0, outer.lanes, 1}, outer.lanes == 1, [&] {
    const Operand at = out_.address_in_last(results.at, lane_bytes(dtype));
    out_.store(reduce_along(id, loop), {.dtype = dtype, .at = at});
  });
  state_ = outside;
  return results;
}

// The reduction's streams at the start of a segment, each moving by `step` along the loop `moving`.
std::vector<Stream> Lowering::streams_at(ExprId id, const Segment& segment, int moving, int64_t step) {
  std::vector<Stream> streams;
  out_.open_fixed(segment.loop, segment.first);
  for (const ExprId read : planner_.streams(id)) {
    // Dots only need to know where the first lane's row starts.
    const Block block = moving == segment.loop ? block_of(read) : Block{};
    streams.push_back({read_block(read, block), planner_.stride(read, moving) * step});
  }
  out_.close();
  return streams;
}

std::vector<Segment> Lowering::segments_of(ExprId id) const {
  std::vector<Segment> segments;
  for (const int loop : nest_.reduction_at(id).loops) segments.push_back({loop, 0, nest_.extents[loop], 1});
  return segments;
}

// With one of its own loops on the lanes.
Value Lowering::reduce_along(ExprId id, int loop) {
  hoist({nest_.code[id].args.data(), 1});
  std::optional<Value> total;
  for_blocks(loop, planner_.block_lanes(), [&](const Segment& blocks) {
    std::vector<Segment> segments = segments_of(id);
    *std::ranges::find(segments, loop, &Segment::loop) = blocks;
    const Value lanes = emit_spread(out_, fold(id, segments, {}), state_.block.lanes);
    total = combine(id, total, emit_lane_fold(out_, nest_.reduction_at(id).combine, lanes));
  });
  return *total;
}

Value Lowering::combine(ExprId id, const std::optional<Value>& total, const Value& more) {
  if (!total) return more;
  return emit_operation(out_, nest_.reduction_at(id).combine, more.dtype, std::array{*total, more});
}

// `total`, if there is one, combined with the reduction's body at every step of the segments.
Value Lowering::fold(ExprId id, Segments segments, std::optional<Value> total) {
  const ir::Instruction& instruction = nest_.code[id];
  const ExprId body = instruction.args[0];
  const Op op = nest_.reduction_at(id).combine;
  if (segments.empty()) {
    if (total && op == Op::add && is_fusable_product(body)) return multiply_add(body, *total);
    return combine(id, total, value(body));
  }
  const Segment segment = segments.front();
  if (segments.size() == 1 && segment.count > 1 && (op != Op::add || segment.count <= longest_plain_sum) &&
      !options_.holds_rows && planner_.streams_rows(id, state_.block.loop)) {
    return combine(id, total,
                   emit_rows(out_, op, streams_at(id, segment, segment.loop, segment.step), segment.count));
  }
  if (segment.count > 1) hoist({&body, 1});
  if (should_unroll(segment)) {
    within(segment, true, [&] { total = fold(id, segments.subspan(1), total); });
    return *total;
  }
  if (op == Op::add && is_floating(instruction.dtype) && segment.count > longest_plain_sum) {
    return combine(id, total, fold_in_chunks(id, segments));
  }
  const Value running = out_.temporary(instruction.dtype, state_.block.lanes);
  emit_copy(out_, out_.constant(ir::identity(op, instruction.dtype), instruction.dtype), running);
  within(segment, false, [&] { emit_copy(out_, fold(id, segments.subspan(1), running), running); });
  return combine(id, total, running);
}

Value Lowering::fold_in_chunks(ExprId id, Segments segments) {
  const Segment segment = segments.front();
  int64_t chunk = longest_plain_sum;
  while (chunk * longest_plain_sum < segment.count) chunk *= longest_plain_sum;
  const int64_t chunks = segment.count / chunk;
  std::vector<Segment> parts(segments.begin(), segments.end());
  parts.front() = {segment.loop, 0, chunk, segment.step, segment.completes};
  parts.insert(parts.begin(), {segment.loop, segment.first, chunks, chunk * segment.step, false});
  const Value total = fold(id, parts, {});
  if (segment.count % chunk == 0) return total;
  parts[1].first = segment.first + chunks * chunk * segment.step;
  parts[1].count = segment.count % chunk;
  return fold(id, Segments(parts).subspan(1), total);
}

}  // namespace weft::cpu
