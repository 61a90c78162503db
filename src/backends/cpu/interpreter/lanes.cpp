#include "backends/cpu/interpreter/lanes.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "backends/cpu/interpreter/shuffle.hpp"

namespace weft::cpu {
namespace {

using ir::ExprId;
using ir::LoopSet;
using ir::Op;

constexpr int64_t longest_dot = 128;  // in vectors; a longer one is summed in chunks
constexpr double never = std::numeric_limits<double>::infinity();

bool contains(LoopSet loops, int loop) { return loop >= 0 && (loops & ir::only_loop(loop)) != 0; }

bool is_function(Op op) {
  return (op >= Op::sqrt && op <= Op::gelu_slope) || op == Op::pow || op == Op::atan2;
}

}  // namespace

LanePlanner::LanePlanner(const ir::Operation& operation, const Target& target, ExprId given)
    : operation_(operation),
      nest_(*operation.nest()),
      costs_(target.costs),
      given_(given),
      free_(ir::free_loops(nest_)),
      vector_words_(target.vector_lanes) {
  const ir::Nest& nest = nest_;
  for (const ir::Read& read : nest.reads) addresses_.push_back(ir::strided_address(nest, read));
  const bool has_doubles =
      std::ranges::any_of(nest.code, [](const auto& step) { return step.dtype == float64; });
  vector_lanes_ = target.lanes(has_doubles ? float64 : float32);
  block_lanes_ = max_width * vector_lanes_;
}

std::vector<ExprId> LanePlanner::streams(ExprId id) const {
  const ir::Instruction& body = nest_.code[nest_.code[id].args[0]];
  const Op combine = nest_.reduction_at(id).combine;
  if (combine == Op::mul || !is_floating(body.dtype)) return {};
  std::vector<ExprId> reads{nest_.code[id].args[0]};
  if ((body.op == Op::mul || body.op == Op::scale) && combine == Op::add)
    reads = {body.args[0], body.args[1]};
  const auto is_plain = [&](ExprId factor) {
    if (nest_.code[factor].op != Op::read) return false;
    const ir::Read& read = nest_.read_at(factor);
    return !read.padded && operation_.inputs[read.input].dtype == body.dtype;
  };
  return std::ranges::all_of(reads, is_plain) ? reads : std::vector<ExprId>{};
}

bool LanePlanner::has_plain_streams(ExprId id) const {
  const std::vector<ExprId> reads = streams(id);
  return !reads.empty() && nest_.code[nest_.code[id].args[0]].op != Op::scale &&
         std::ranges::all_of(
             reads, [&](ExprId read) { return addresses_[nest_.code[read].payload].indirect.empty(); });
}

bool LanePlanner::streams_rows(ExprId id, int loop) const {
  if (!has_plain_streams(id)) return false;
  bool has_row = false;
  for (const ExprId read : streams(id)) {
    if (stride(read, loop) != 0 && stride(read, loop) != 1) return false;
    has_row |= stride(read, loop) == 1;
  }
  return has_row;
}

bool LanePlanner::streams_dots(ExprId id, int outer) const {
  const std::vector<int>& loops = nest_.reduction_at(id).loops;
  const std::vector<ExprId> reads = streams(id);
  return loops.size() == 1 && nest_.extents[loops[0]] <= longest_dot * vector_lanes_ && !reads.empty() &&
         std::ranges::all_of(reads, [&](ExprId read) {
           const auto varies = [&](const ir::Affine::Term& term) {
             return contains(free_[term.expr], loops[0]) || contains(free_[term.expr], outer);
           };
           return stride(read, loops[0]) == 1 &&
                  std::ranges::none_of(addresses_[nest_.code[read].payload].indirect, varies);
         });
}

double LanePlanner::step_cycles(LoopSet loops, int loop, double per_vector, double per_element) const {
  const auto points = static_cast<double>(ir::points(nest_, loops));
  if (!contains(loops, loop)) return points * (costs_.dispatch + per_vector);
  const int64_t extent = nest_.extents[loop];
  return points / extent *
         (ceil_div(extent, block_lanes_) * costs_.dispatch + ceil_div(extent, vector_lanes_) * per_vector +
          extent * per_element);
}

double LanePlanner::element_cycles(int64_t stride) const {
  if (stride == 0 || stride == 1) return 0;
  if (stride % 1024 == 0) return 3 * costs_.far_element;  // all the lanes fall into one set of the cache
  return std::abs(stride) < 16 ? costs_.near_element : costs_.far_element;
}

double LanePlanner::own_cycles(ExprId id, int loop) const {
  const ir::Instruction& instruction = nest_.code[id];
  if (instruction.op == Op::constant) return 0;
  if (instruction.op == Op::read) {
    const ir::Strided& address = addresses_[instruction.payload];
    double per_element = loop < 0 ? 0 : element_cycles(address.strides[loop]);
    for (const ir::Affine::Term& term : address.indirect)
      per_element += contains(free_[term.expr], loop) ? costs_.far_element : 0;
    // The ends of a padded row are pieces of their own, or else take steps to find.
    const bool has_ends = nest_.reads[instruction.payload].padded && contains(free_[id], loop);
    const auto rows = has_ends ? static_cast<double>(ir::points(nest_, free_[id] & ~ir::only_loop(loop))) : 0;
    return step_cycles(free_[id], loop, costs_.arithmetic, per_element) + 3 * rows * costs_.dispatch;
  }
  return step_cycles(free_[id], loop, is_function(instruction.op) ? costs_.function : costs_.arithmetic);
}

double LanePlanner::cycles(std::span<const ExprId> roots, int loop, LoopSet inner, LoopSet required) const {
  std::vector<bool> needed(nest_.code.size(), false);
  for (const ExprId root : roots) needed[root] = true;
  double total = 0;
  for (ExprId id = *std::ranges::max_element(roots); id >= 0; --id) {
    if (!needed[id] || id == given_ || (inner != 0 && (free_[id] & inner) == 0)) continue;
    if ((free_[id] & required) != required) continue;
    if (nest_.code[id].op == Op::reduce) {
      total += for_reduction(id, loop).cycles;
      continue;
    }
    total += own_cycles(id, loop);
    if (nest_.code[id].op == Op::read) {
      for (const ir::Affine::Term& term : addresses_[nest_.code[id].payload].indirect)
        needed[term.expr] = true;
    } else {
      ir::for_each_argument(nest_, id, [&](ExprId argument) { needed[argument] = true; });
    }
  }
  return total;
}

LanePlanner::Choice LanePlanner::for_reduction(ExprId id, int outer) const {
  const std::span<const ExprId> body(nest_.code[id].args.data(), 1);
  const std::vector<int>& own = nest_.reduction_at(id).loops;
  LoopSet inner = 0;
  for (const int loop : own) inner |= ir::only_loop(loop);
  const bool is_streamed = has_plain_streams(id);
  const auto cost = [&](int loop) {
    if (streams_rows(id, loop)) return step_cycles(free_[id] | inner, loop, costs_.streamed);
    // A strided read is made again for each result, also along the loops that it does not depend on.
    double repeated = 0;
    const std::vector<bool> used = ir::used_by(nest_, {body[0]});
    for (ExprId read = 0; read < id && loop >= 0 && !is_streamed; ++read) {
      if (!used[read] || nest_.code[read].op != Op::read || (free_[read] & inner) == 0) continue;
      repeated +=
          element_cycles(stride(read, loop)) *
          static_cast<double>(ir::points(nest_, free_[read] | free_[id]) - ir::points(nest_, free_[read]));
    }
    return repeated + cycles(body, loop, inner) + 2 * step_cycles(free_[id] | inner, loop, costs_.store);
  };
  Choice best{outer, contains(free_[id], outer) ? cost(outer) : never};
  const auto results = static_cast<double>(ir::points(nest_, free_[id]));
  for (const int loop : own) {
    const auto vectors = static_cast<double>(ceil_div(nest_.extents[loop], vector_lanes_));
    const double total = contains(free_[id], outer) && streams_dots(id, outer)
                             ? results * (2 * costs_.arithmetic * vectors + costs_.dot_fold) +
                                   step_cycles(free_[id], outer, costs_.dot_fold)
                             : cost(loop) + results * costs_.lane_fold;
    if (total < best.cycles) best = {loop, total};
  }
  return best;
}

double LanePlanner::cycles_with(int domain_loop) const {
  const LoopSet domain = ~LoopSet{0} >> (64 - nest_.rank);
  const int64_t stride = element_count(nest_.domain().subspan(domain_loop + 1));
  const double stores = step_cycles(domain, domain_loop, costs_.store, 1.5 * element_cycles(stride));
  return cycles(nest_.results, domain_loop, 0) + static_cast<double>(nest_.results.size()) * stores;
}

// Of one block, beyond a load from consecutive elements.
double LanePlanner::read_cycles(const ir::Instruction& instruction, Block block) const {
  const ir::Strided& address = addresses_[instruction.payload];
  const ir::Read& read = nest_.reads[instruction.payload];
  const double singly = block.lanes * costs_.far_element;
  for (const ir::Affine::Term& term : address.indirect) {
    if ((free_[term.expr] & block.loops()) != 0) return 2 * singly;
  }
  bool is_masked = false;
  for (size_t axis = 0; read.padded && axis < read.view.size(); ++axis) {
    if (ir::stays_within(nest_, read.subscripts[axis], read.view[axis])) continue;
    // The lanes inside are known beforehand, once short loops are unrolled and one other is cut.
    int unknown = 0, in_row = 0;
    for (const ir::Affine::Term& term : read.subscripts[axis].terms) {
      if (nest_.code[term.expr].op != Op::index) return 3 * singly;
      const int64_t loop = nest_.code[term.expr].payload;
      if (loop >= nest_.rank && nest_.extents[loop] > longest_unrolled_loop) return 3 * singly;
      if (loop < nest_.rank) ++(loop <= block.loop ? unknown : in_row);
    }
    if (unknown + std::min(in_row, 1) > 1) return 3 * singly;
    is_masked |= in_row > 0;
  }
  const std::vector<int64_t> offsets = block.offsets(address.strides);
  const auto jumps = [](int64_t a, int64_t b) { return b != a + 1; };
  if (!is_masked && std::ranges::adjacent_find(offsets, jumps) == offsets.end()) return 0;
  const std::optional<int> loads = shuffle_loads(offsets, operation_.inputs[read.input].dtype, vector_words_);
  if (!loads) return is_masked ? 3 * singly : singly;
  return static_cast<double>(*loads * ceil_div(block.lanes, vector_lanes_)) * costs_.shuffle;
}

double LanePlanner::cycles_in_rows(int domain_loop, double limit) const {
  const std::span<const int64_t> row = nest_.domain().subspan(domain_loop + 1);
  const int64_t extent = nest_.extents[domain_loop],
                steps = std::min(extent, block_lanes_ / element_count(row));
  const Block block{domain_loop, static_cast<int>(steps * element_count(row)), row};
  const auto vectors = static_cast<double>(std::bit_ceil<uint64_t>(ceil_div(block.lanes, vector_lanes_)));
  const auto runs = [&](LoopSet loops) {
    return static_cast<double>(ir::points(nest_, loops & ~block.loops()) *
                               (contains(loops, domain_loop) ? ceil_div(extent, steps) : 1));
  };
  const auto step = [&](LoopSet loops, double per_vector) {
    return runs(loops) * (costs_.dispatch + ((loops & block.loops()) != 0 ? vectors : 1) * per_vector);
  };
  double total = static_cast<double>(nest_.results.size()) * step(ir::domain_loops(nest_), costs_.store);
  for (ExprId id = 0; id < std::ssize(nest_.code); ++id) {
    const ir::Instruction& instruction = nest_.code[id];
    if (instruction.op == Op::reduce) {
      LoopSet loops = free_[id] | block.loops();
      for (const int own : nest_.reduction_at(id).loops) loops |= ir::only_loop(own);
      total += 2 * step(loops, costs_.store);
    } else if (instruction.op != Op::constant && instruction.op != Op::index) {
      total += step(free_[id], is_function(instruction.op) ? costs_.function : costs_.arithmetic);
    }
  }
  for (ExprId id = 0; id < std::ssize(nest_.code) && total < limit; ++id) {
    if (nest_.code[id].op == Op::read && (free_[id] & block.loops()) != 0)
      total += runs(free_[id]) * read_cycles(nest_.code[id], block);
  }
  return total;
}

LanePlanner::Choice LanePlanner::for_domain() const {
  if (nest_.rank == 0) return {-1, cycles(nest_.results, -1, 0)};
  Choice best{-1, never};
  for (int loop = nest_.rank - 1; loop >= 0; --loop) {
    if (const double total = cycles_with(loop); total < best.cycles) best = {loop, total};
  }
  int64_t row = nest_.domain().back();
  for (int loop = nest_.rank - 2; loop >= 0 && row > 0 && row <= block_lanes_; row *= nest_.extents[loop--]) {
    if (nest_.extents[loop] == 0) break;
    if (const double total = cycles_in_rows(loop, best.cycles); total < best.cycles)
      best = {loop, total, true};
  }
  return best;
}

}  // namespace weft::cpu
