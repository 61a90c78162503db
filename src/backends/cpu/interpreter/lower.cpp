#include "backends/cpu/interpreter/lower.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "backends/cpu/interpreter/arithmetic.hpp"
#include "backends/cpu/interpreter/plain_steps.hpp"
#include "backends/cpu/interpreter/sweeps.hpp"

namespace weft::cpu {
namespace {

using ir::ExprId;
using ir::LoopSet;
using ir::Op;

constexpr int64_t longest_plain_sum = 64;
constexpr int64_t longest_unrolled_loop = 4;
constexpr int64_t most_copies = 16;
constexpr int64_t most_unrolled_expressions = 400;

/// `count` values of a loop's index.
struct Sweep {
  int loop;
  int64_t first, count, step;
  bool completes = true;  // false if a later sweep adds to the same index
};
using Sweeps = std::span<const Sweep>;

class Lowering {
 public:
  Lowering(const PlacedNest& placed, const LanePlanner& planner, const LowerOptions& options,
           Resources& resources)
      : placed_(placed),
        nest_(placed.nest()),
        planner_(planner),
        options_(options),
        out_(resources),
        users_(nest_.code.size(), 0) {
    state_.known.resize(nest_.code.size());
    for (ExprId id = 0; id < std::ssize(nest_.code); ++id) {
      ir::for_each_argument(nest_, id, [&](ExprId argument) { ++users_[argument]; });
    }
    for (const ExprId result : nest_.results) ++users_[result];
  }

  Code run() {
    std::vector<int> order;
    for (int loop = 0; loop < nest_.rank; ++loop) {
      // A single block is no loop at all, and what depends on it alone can then leave the other loops.
      const bool is_one_block = loop == options_.lane_loop && nest_.extents[loop] <= options_.block_lanes;
      order.insert(is_one_block ? order.begin() : order.end(), loop);
    }
    visit_domain(order);
    return out_.finish();
  }

 private:
  struct State {
    std::vector<std::optional<Value>> known;
    LoopSet bound = 0;
    Block block;
    // Of the current code, made by unrolling. Reductions keep their own count, so that the order of a sum
    // does not depend on how the domain is split.
    int64_t domain_copies = 1, reduction_copies = 1;
  };

  /// Runs `emit` inside a sweep: once in a loop, or once for each step.
  template <class Emit>
  void within(const Sweep& sweep, bool unrolled, Emit&& emit, int range = 0) {
    for (int64_t i = 0; i < (unrolled ? sweep.count : 1); ++i) {
      const State outside = state_;
      if (sweep.completes) state_.bound |= ir::only_loop(sweep.loop);
      if (unrolled) {
        (sweep.loop < nest_.rank ? state_.domain_copies : state_.reduction_copies) *= sweep.count;
        out_.open_fixed(sweep.loop, sweep.first + i * sweep.step);
      } else {
        out_.open(sweep.loop, {sweep.first, sweep.first + sweep.count * sweep.step, sweep.step, range});
      }
      emit();
      out_.close();
      state_ = outside;
    }
  }

  bool should_unroll(const Sweep& sweep) const {
    const bool in_domain = sweep.loop < nest_.rank;
    const int64_t copies = sweep.count * (in_domain ? state_.domain_copies : state_.reduction_copies);
    return sweep.count == 1 || (sweep.count <= longest_unrolled_loop && copies <= most_copies &&
                                copies * std::ssize(nest_.code) <= most_unrolled_expressions);
  }

  /// Puts the loop on the lanes, and calls `emit` with the sweep over its whole blocks and that over the
  /// rest.
  template <class Emit>
  void for_blocks(int loop, int lanes, Emit&& emit) {
    const Block outside = state_.block;
    const int64_t whole = nest_.extents[loop] / lanes;
    state_.block = {loop, lanes};
    if (whole > 0) emit(Sweep{loop, 0, whole, lanes});
    state_.block.lanes = static_cast<int>(nest_.extents[loop] % lanes);
    if (state_.block.lanes > 0) emit(Sweep{loop, whole * lanes, 1, lanes});
    state_.block = outside;
  }

  void visit_domain(std::span<const int> loops) {
    if (loops.empty()) return store_results();
    const int loop = loops.front();
    const int range = (options_.ranged & ir::only_loop(loop)) != 0 ? first_range_entry + 2 * loop : 0;
    const auto visit = [&](const Sweep& sweep) {
      if (sweep.count > 1) hoist(nest_.results);
      const auto body = [&] {
        fetch_next_rows(sweep);
        visit_domain(loops.subspan(1));
      };
      within(sweep, range == 0 && should_unroll(sweep), body, range);
    };
    if (loop == options_.lane_loop) return for_blocks(loop, options_.block_lanes, visit);
    visit({loop, 0, nest_.extents[loop], 1});
  }

  /// A processor does not foresee reads that jump between the parts of a row, as those of a cell's gates do.
  void fetch_next_rows(const Sweep& sweep) {
    constexpr int64_t shortest = 512, longest = 8192, least_array_bytes = 64 << 10;
    const bool steps_through_rows = nest_.rank == 2 && sweep.loop == 0 && sweep.loop != options_.lane_loop;
    if (!steps_through_rows || !nest_.reductions.empty() || sweep.count <= longest_unrolled_loop) return;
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
      const bool is_read = nest_.code[id].op == Op::read;
      ir::for_each_argument(nest_, id, [&](ExprId argument) {
        if (!is_read || nest_.code[argument].op != Op::index) pending.push_back(argument);
      });
    }
  }

  /// Computes the parts of the roots that no loop still to be opened changes.
  void hoist(std::span<const ExprId> roots) {
    walk(roots, [&](ExprId id) {
      if ((planner_.free_loops(id) & ~state_.bound) != 0) return true;
      value(id);
      return false;
    });
  }

  bool still_reads(std::span<const ExprId> roots, Operand array) const {
    bool found = false;
    walk(roots, [&](ExprId id) {
      if (state_.known[id] && !state_.known[id]->in_array) return false;
      found |= nest_.code[id].op == Op::read && placed_.inputs[nest_.read_at(id).input] == array;
      return !found;
    });
    return found;
  }

  void store_results() {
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
  }

  Value value(ExprId id) {
    if (!state_.known[id]) {
      const Value computed = compute(id);
      state_.known[id] = computed;
    }
    return *state_.known[id];
  }

  /// The lanes as an expression sees them.
  Block block_of(ExprId id) const {
    const bool varies =
        state_.block.loop >= 0 && (planner_.free_loops(id) & ir::only_loop(state_.block.loop)) != 0;
    return varies ? state_.block : Block{};
  }

  Value compute(ExprId id) {
    const ir::Instruction& instruction = nest_.code[id];
    if (id == options_.given) return emit_read(out_, options_.given_at, state_.block);
    switch (instruction.op) {
      case Op::constant: return out_.constant(instruction.number(), instruction.dtype);
      case Op::index: return emit_index(out_, nest_, static_cast<int>(instruction.payload), block_of(id));
      case Op::reduce: return reduce(id);
      case Op::read: return read_block(id, block_of(id));
      default: break;
    }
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
    for (int i = 0; i < arity; ++i) arguments[i] = value(instruction.args[i]);
    return emit_operation(out_, instruction.op, instruction.dtype, std::span(arguments).first(arity));
  }

  Value read_block(ExprId id, Block block) {
    const ir::Read& read = nest_.read_at(id);
    return emit_read(out_, nest_, read, placed_.operation->inputs[read.input].dtype,
                     placed_.inputs[read.input], block, [&](ExprId term) { return value(term); });
  }

  bool is_fusable_product(ExprId id) const {
    const ir::Instruction& instruction = nest_.code[id];
    return instruction.op == Op::mul && is_floating(instruction.dtype) && users_[id] == 1 &&
           !state_.known[id];
  }

  bool has_ready_factors(ExprId product) const {
    const auto is_ready = [&](ExprId id) { return nest_.code[id].op <= Op::read || users_[id] > 1; };
    return is_ready(nest_.code[product].args[0]) && is_ready(nest_.code[product].args[1]);
  }

  Value multiply_add(ExprId product, const Value& addend) {
    const Value a = value(nest_.code[product].args[0]);
    return emit_multiply_add(out_, a, value(nest_.code[product].args[1]), addend);
  }

  Value reduce(ExprId id) {
    const Block outer = block_of(id);
    const int loop = planner_.for_reduction(id, outer.loop).loop;
    if (loop == outer.loop) return fold(id, sweeps_of(id), {});
    if (outer.loop < 0) return reduce_along(id, loop);

    if (planner_.sums_dots(id)) {
      return emit_dots(out_, streams_at(id, {loop, 0, 1, 1}, outer.loop, 1), nest_.extents[loop],
                       outer.lanes);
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

  /// The reduction's streams at the start of a sweep, each moving by `step` along the loop `moving`.
  std::vector<Stream> streams_at(ExprId id, const Sweep& sweep, int moving, int64_t step) {
    std::vector<Stream> streams;
    out_.open_fixed(sweep.loop, sweep.first);
    for (const ExprId read : planner_.streams(id)) {
      // Dots only need to know where the first lane's row starts.
      const Block block = moving == sweep.loop ? block_of(read) : Block{};
      streams.push_back({read_block(read, block), planner_.stride(read, moving) * step});
    }
    out_.close();
    return streams;
  }

  std::vector<Sweep> sweeps_of(ExprId id) const {
    std::vector<Sweep> sweeps;
    for (const int loop : nest_.reduction_at(id).loops) sweeps.push_back({loop, 0, nest_.extents[loop], 1});
    return sweeps;
  }

  /// With one of its own loops on the lanes.
  Value reduce_along(ExprId id, int loop) {
    hoist({nest_.code[id].args.data(), 1});
    std::optional<Value> total;
    for_blocks(loop, planner_.block_lanes(), [&](const Sweep& blocks) {
      std::vector<Sweep> sweeps = sweeps_of(id);
      *std::ranges::find(sweeps, loop, &Sweep::loop) = blocks;
      const Value lanes = emit_spread(out_, fold(id, sweeps, {}), state_.block.lanes);
      total = combine(id, total, emit_lane_fold(out_, nest_.reduction_at(id).combine, lanes));
    });
    return *total;
  }

  Value combine(ExprId id, const std::optional<Value>& total, const Value& more) {
    if (!total) return more;
    return emit_operation(out_, nest_.reduction_at(id).combine, more.dtype, std::array{*total, more});
  }

  /// `total`, if there is one, combined with the reduction's body at every step of the sweeps.
  Value fold(ExprId id, Sweeps sweeps, std::optional<Value> total) {
    const ir::Instruction& instruction = nest_.code[id];
    const ExprId body = instruction.args[0];
    const Op op = nest_.reduction_at(id).combine;
    if (sweeps.empty()) {
      if (total && op == Op::add && is_fusable_product(body)) return multiply_add(body, *total);
      return combine(id, total, value(body));
    }
    const Sweep sweep = sweeps.front();
    if (sweeps.size() == 1 && sweep.count > 1 && sweep.count <= longest_plain_sum &&
        planner_.sums_rows(id, state_.block.loop)) {
      return combine(id, total,
                     emit_row_sum(out_, streams_at(id, sweep, sweep.loop, sweep.step), sweep.count));
    }
    if (sweep.count > 1) hoist({&body, 1});
    if (should_unroll(sweep)) {
      within(sweep, true, [&] { total = fold(id, sweeps.subspan(1), total); });
      return *total;
    }
    if (op == Op::add && is_floating(instruction.dtype) && sweep.count > longest_plain_sum) {
      return combine(id, total, fold_in_chunks(id, sweeps));
    }
    const Value running = out_.temporary(instruction.dtype, state_.block.lanes);
    emit_copy(out_, out_.constant(ir::identity(op, instruction.dtype), instruction.dtype), running);
    within(sweep, false, [&] { emit_copy(out_, fold(id, sweeps.subspan(1), running), running); });
    return combine(id, total, running);
  }

  Value fold_in_chunks(ExprId id, Sweeps sweeps) {
    const Sweep sweep = sweeps.front();
    int64_t chunk = longest_plain_sum;
    while (chunk * longest_plain_sum < sweep.count) chunk *= longest_plain_sum;
    const int64_t chunks = sweep.count / chunk;
    std::vector<Sweep> parts(sweeps.begin(), sweeps.end());
    parts.front() = {sweep.loop, 0, chunk, sweep.step, sweep.completes};
    parts.insert(parts.begin(), {sweep.loop, sweep.first, chunks, chunk * sweep.step, false});
    const Value total = fold(id, parts, {});
    if (sweep.count % chunk == 0) return total;
    parts[1].first = sweep.first + chunks * chunk * sweep.step;
    parts[1].count = sweep.count % chunk;
    return fold(id, Sweeps(parts).subspan(1), total);
  }

  const PlacedNest& placed_;
  const ir::Nest& nest_;
  const LanePlanner& planner_;
  const LowerOptions& options_;
  Assembler out_;
  std::vector<int> users_;
  State state_;
};

}  // namespace

Code lower(const PlacedNest& placed, const LanePlanner& planner, const LowerOptions& options,
           Resources& resources) {
  return Lowering(placed, planner, options, resources).run();
}

}  // namespace weft::cpu
