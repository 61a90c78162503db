#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "backends/cpu/interpreter/arithmetic.hpp"
#include "backends/cpu/interpreter/lowering.hpp"
#include "backends/cpu/interpreter/plain_steps.hpp"

namespace weft::cpu {
namespace {

using ir::Op;

constexpr int64_t most_copies = 16;
constexpr int64_t most_unrolled_expressions = 400;

}  // namespace

Lowering::Lowering(const PlacedNest& placed, const LanePlanner& planner, const LowerOptions& options,
                   Resources& resources)
    : placed_(placed),
      nest_(placed.nest()),
      planner_(planner),
      options_(options),
      out_(resources),
      regions_(*placed.operation, nest_.rank - static_cast<int>(row_of(options.lane_loop).size())),
      users_(nest_.code.size(), 0) {
  state_.known.resize(nest_.code.size());
  for (ExprId id = 0; id < std::ssize(nest_.code); ++id) {
    ir::for_each_argument(nest_, id, [&](ExprId argument) { ++users_[argument]; });
  }
  for (const ExprId result : nest_.results) ++users_[result];
}

Code Lowering::run() {
  std::vector<int> order;
  const Block block{options_.lane_loop, options_.block_lanes, row_of(options_.lane_loop)};
  for (int loop = 0; loop < nest_.rank - std::ssize(block.row); ++loop) {
    // A single block is no loop at all, and what depends on it alone can then leave the other loops.
    const bool is_one_block =
        loop == options_.lane_loop && nest_.extents[loop] <= block.steps() && cuts_of(loop).size() == 2;
    order.insert(is_one_block ? order.begin() : order.end(), loop);
  }
  visit_domain(order);
  return out_.finish();
}

bool Lowering::should_unroll(const Segment& segment) const {
  const bool in_domain = segment.loop < nest_.rank;
  const int64_t copies = segment.count * (in_domain ? state_.domain_copies : state_.reduction_copies);
  return segment.count == 1 || (segment.count <= longest_unrolled_loop && copies <= most_copies &&
                                copies * std::ssize(nest_.code) <= most_unrolled_expressions);
}

std::vector<int64_t> Lowering::cuts_of(int loop) const {
  if (loop != options_.lane_loop) return regions_.cuts(loop);
  const int64_t extent = nest_.extents[loop], steps = options_.block_lanes / element_count(row_of(loop));
  if (!options_.holds_rows && !regions_.cuts_lanes(loop, options_.block_lanes)) return {0, extent};
  if (range_of(loop) == 0) return regions_.cuts(loop);
  // A caller's range starts with a block, so the block that holds a cut is a piece of its own.
  std::set<int64_t> cuts;
  for (const int64_t cut : regions_.cuts(loop))
    cuts.insert({cut / steps * steps, std::min(round_up(cut, steps), extent)});
  return {cuts.begin(), cuts.end()};
}

void Lowering::visit_domain(std::span<const int> loops) {
  if (loops.empty()) return store_results();
  const int loop = loops.front();
  const int range = range_of(loop);
  const auto visit = [&](const Segment& segment) {
    // What depends on the place in a row is the same in all the blocks of one length.
    std::optional<State> outside;
    if (options_.holds_rows && loop == options_.lane_loop) {
      outside = state_;
      state_.bound |= state_.block.loops() & ~ir::only_loop(loop);
    }
    if (segment.count > 1) hoist(nest_.results);
    const auto body = [&] {
      fetch_next_rows(segment);
      visit_domain(loops.subspan(1));
    };
    within(segment, range == 0 && should_unroll(segment), body, range);
    if (outside) state_ = std::move(*outside);
  };
  const std::vector<int64_t> cuts = cuts_of(loop);
  if (cuts.size() > 2) hoist(nest_.results);
  for (size_t i = 1; i < cuts.size(); ++i) {
    const Segment piece{loop, cuts[i - 1], cuts[i] - cuts[i - 1], 1};
    regions_.keep_within(loop, cuts[i - 1], cuts[i]);
    loop == options_.lane_loop ? for_blocks(piece, options_.block_lanes, visit) : visit(piece);
  }
  regions_.keep_within(loop, 0, nest_.extents[loop]);
}

// A processor does not foresee reads that jump between the parts of a row, as those of a cell's gates do.
void Lowering::fetch_next_rows(const Segment& segment) {
  constexpr int64_t shortest = 512, longest = 8192, least_array_bytes = 64 << 10;
  const bool steps_through_rows = nest_.rank == 2 && segment.loop == 0 && segment.loop != options_.lane_loop;
  if (!steps_through_rows || !nest_.reductions.empty() || segment.count <= longest_unrolled_loop) return;
  std::map<int, std::set<int64_t>> starts;  // by input
  for (const ir::Read& read : nest_.reads) {
    const Type& type = placed_.operation->inputs[read.input];
    const ir::Strided address = ir::strided_address(nest_, read);
    const int64_t row = address.strides[0] * itemsize(type.dtype);
    if (address.strides[1] != 1 || row < shortest || row > longest || type.bytes() < least_array_bytes)
      continue;
    // Once for each input, when its second part turns up.
    const bool is_new_part = starts[read.input].insert(address.offset).second;
    if (!is_new_part || starts[read.input].size() != 2) continue;
    const Operand next = out_.address(placed_.inputs[read.input] + 2 * row, std::array<int64_t, 2>{row, 0});
    out_.call(prefetch_bytes, {.a = next, .count = static_cast<int32_t>(row)});
  }
}

// Computes the parts of the roots that no loop still to be opened changes.
void Lowering::hoist(std::span<const ExprId> roots) {
  walk(roots, [&](ExprId id) {
    if (state_.known[id]) return false;
    if ((planner_.free_loops(id) & ~state_.bound) != 0) return true;
    value(id);
    return false;
  });
}

bool Lowering::still_reads(std::span<const ExprId> roots, Operand array) const {
  bool found = false;
  walk(roots, [&](ExprId id) {
    if (state_.known[id] && !state_.known[id]->in_array) return false;
    found |= nest_.code[id].op == Op::read && placed_.inputs[nest_.read_at(id).input] == array;
    return !found;
  });
  return found;
}

void Lowering::store_results() {
  Shape strides = row_major_strides(nest_.domain());
  strides.resize(nest_.extents.size(), 0);
  const auto write = [&](size_t i, const Value& result) {
    emit_write(out_, result, {placed_.operation->outputs[i].dtype, placed_.outputs[i], strides},
               state_.block);
  };
  std::vector<std::pair<size_t, Value>> deferred;
  for (size_t i = 0; i < nest_.results.size(); ++i) {
    Value result = value(nest_.results[i]);
    if (!options_.stores) continue;
    const bool replaces = std::ranges::find(placed_.inputs, placed_.outputs[i]) != placed_.inputs.end();
    if (!replaces || !still_reads(std::span(nest_.results).subspan(i + 1), placed_.outputs[i])) {
      write(i, result);
      continue;
    }
    if (result.in_array) {
      const Value copy = out_.temporary(result.dtype, result.lanes);
      emit_copy(out_, result, copy);
      result = copy;
    }
    deferred.emplace_back(i, result);
  }
  for (const auto& [i, result] : deferred) write(i, result);
  if (state_.block.loop + std::ssize(state_.block.row) != nest_.rank - 1) return;
  if (2 * state_.block.lanes <= planner_.block_lanes()) return;  // the step would cost more than it saves
  const int64_t item = itemsize(placed_.operation->outputs[0].dtype);
  for (size_t first = 0; first < placed_.prefetched.size(); first += 3) {
    std::array<Operand, 3> at;
    for (size_t i = first; i < std::min(first + 3, placed_.prefetched.size()); ++i) {
      Shape bytes = placed_.prefetched[i].strides;
      for (int64_t& stride : bytes) stride *= item;
      at[i - first] = out_.address(placed_.prefetched[i].first, bytes);
    }
    out_.call(prefetch_bytes,
              {.a = at[0], .b = at[1], .c = at[2], .count = static_cast<int32_t>(state_.block.lanes * item)});
  }
}

Value Lowering::value(ExprId id) {
  if (!state_.known[id]) {
    const Value computed = compute(id);
    state_.known[id] = computed;
  }
  return *state_.known[id];
}

// The lanes as an expression sees them.
Block Lowering::block_of(ExprId id) const {
  return (planner_.free_loops(id) & state_.block.loops()) != 0 ? state_.block : Block{};
}

// The value, if what is known of the indices gives a short way to it.
std::optional<Value> Lowering::from_indices(ExprId id) {
  const auto& [op, dtype, arguments, payload] = nest_.code[id];
  if (const std::optional<bool> holds = regions_.holds(op == Op::select ? arguments[0] : id))
    return op == Op::select ? value(arguments[*holds ? 1 : 2])
                            : out_.constant(integer_number(*holds ? 1 : 0), bool_);
  if (op != Op::cast || !is_floating(dtype)) return std::nullopt;
  const std::optional<Regions::Linear>& linear = regions_.linear(arguments[0]);
  if (!linear) return std::nullopt;
  constexpr int64_t exact = 1 << 23;
  const auto [low, high] = regions_.range(*linear);
  if (low < -exact || high > exact) return std::nullopt;
  return emit_ramp(out_, *linear, dtype, block_of(id));
}

Value Lowering::compute(ExprId id) {
  const ir::Instruction& instruction = nest_.code[id];
  if (id == options_.given) return emit_read(out_, options_.given_at, state_.block);
  switch (instruction.op) {
    case Op::constant: return out_.constant(instruction.number(), instruction.dtype);
    case Op::index: return emit_index(out_, nest_, static_cast<int>(instruction.payload), block_of(id));
    case Op::reduce: return reduce(id);
    case Op::read: return read_block(id, block_of(id));
    default: break;
  }
  if (const std::optional<Value> found = from_indices(id)) return *found;
  const auto [a, b, c] = instruction.args;
  // A product that might be hoisted is never fused, or rounding would depend on how loops are split.
  const auto fuses = [&](ExprId term) {
    return is_fusable_product(term) && planner_.free_loops(term) == planner_.free_loops(id);
  };
  if (instruction.op == Op::add && (fuses(a) || fuses(b))) {
    // With the simpler product fused, the registers are free for the other term.
    const auto [product, other] = fuses(b) && !(fuses(a) && has_ready_factors(a) && !has_ready_factors(b))
                                      ? std::pair(b, a)
                                      : std::pair(a, b);
    return multiply_add(product, value(other));
  }
  std::array<Value, 3> arguments;
  const int arity = ir::arity(instruction.op);
  // A select wants its condition in the registers, so that comes last.
  if (instruction.op == Op::select) value(b), value(c);
  if (instruction.dtype == float64 && !state_.known[a] && has_wide_mask(a)) {
    if (instruction.op == Op::select)
      return out_.apply(StepKind::select, float64, wide_mask(a), {value(b), value(c)});
    if (instruction.op == Op::cast)
      return out_.apply(StepKind::bit_and, float64, wide_mask(a), {out_.constant(real_number(1), float64)});
  }
  for (int i = 0; i < arity; ++i) arguments[i] = value(instruction.args[i]);
  return emit_operation(out_, instruction.op, instruction.dtype, std::span(arguments).first(arity));
}

// A condition on float64 stays in the registers, as lanes of 64 bits, where float64 is chosen by it.
bool Lowering::has_wide_mask(ExprId id) const {
  const auto& [op, dtype, arguments, payload] = nest_.code[id];
  if (ir::is_comparison(op)) return nest_.code[arguments[0]].dtype == float64;
  const auto is_part = [&](ExprId part) {
    return ir::is_comparison(nest_.code[part].op) && has_wide_mask(part);
  };
  return (op == Op::bit_and || op == Op::bit_or) && is_part(arguments[0]) && is_part(arguments[1]);
}

Value Lowering::wide_mask(ExprId id) {
  const auto& [op, dtype, arguments, payload] = nest_.code[id];
  const auto part = [&, compares = ir::is_comparison(op)](ExprId own) {
    return compares ? value(own) : wide_mask(own);
  };
  const Value first = part(arguments[0]);
  return emit_wide_mask(out_, op, first, part(arguments[1]));
}

Value Lowering::read_block(ExprId id, Block block) {
  const ir::Read& read = nest_.read_at(id);
  return emit_read(out_, nest_, read, placed_.operation->inputs[read.input].dtype, placed_.inputs[read.input],
                   block, regions_, [&](ExprId term) { return value(term); });
}

bool Lowering::is_fusable_product(ExprId id) const {
  const ir::Instruction& instruction = nest_.code[id];
  return instruction.op == Op::mul && is_floating(instruction.dtype) && users_[id] == 1 && !state_.known[id];
}

bool Lowering::has_ready_factors(ExprId product) const {
  const auto is_ready = [&](ExprId id) { return nest_.code[id].op <= Op::read || users_[id] > 1; };
  return is_ready(nest_.code[product].args[0]) && is_ready(nest_.code[product].args[1]);
}

Value Lowering::multiply_add(ExprId product, const Value& addend) {
  const Value a = value(nest_.code[product].args[0]);
  return emit_multiply_add(out_, a, value(nest_.code[product].args[1]), addend);
}

Code lower(const PlacedNest& placed, const LanePlanner& planner, const LowerOptions& options,
           Resources& resources) {
  return Lowering(placed, planner, options, resources).run();
}

}  // namespace weft::cpu
