#include "backends/gpu/schedule/shared_tile_plan.hpp"

#include <algorithm>
#include <cmath>

#include "ir/tabulate.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

// With fewer terms for a multiprocessor, filling the shared tiles takes longer than reading them saves.
constexpr double least_terms = 1e6;
// With more instructions in a term, loads hardly matter and a tile takes long to compile.
constexpr double most_term_cost = 48;
// Of the steps that are written out, so that they stay in the cache of instructions.
constexpr double most_unrolled_cost = 3072;
// Of the terms that the card has room for, the share that lies within the nest.
constexpr double least_filling = 0.7;
// A thread's registers: for its totals and what stays beside them, and for the next steps on their way.
constexpr int tile_registers = 64, fetch_registers = 12;
// A cheap term leaves more of them free, and needs more steps to outweigh a barrier.
constexpr int cheap_term_cost = 4, cheap_fetch_registers = 20;

int words(DType dtype) { return itemsize(dtype) == 8 ? 2 : 1; }

// The shared tiles of a nest for one choice of m, and what a term takes besides.
struct Pairing {
  SharedTilePlan plan;
  std::array<int, 2> tile_words{};
  int result_words = 0;
  double term_cost = 0;
};

std::optional<Pairing> pair_up(const Nest& nest, ExprId reduction, int m) {
  const std::vector<LoopSet> free = free_loops(nest);
  Pairing found{.result_words = words(nest.code[reduction].dtype)};
  auto& sides = found.plan.sides;
  sides[0].loop = m;
  sides[1].loop = nest.rank - 1;
  found.plan.k = nest.reduction_at(reduction).loops[0];
  std::vector<bool> in_term(nest.code.size());
  in_term[nest.code[reduction].args[0]] = true;
  for (ExprId id = reduction; id-- > 0;) {
    if (!in_term[id]) continue;
    const auto uses = [&](int loop) { return (free[id] & only_loop(loop)) != 0; };
    const Instruction& instruction = nest.code[id];
    const bool both = uses(m) && uses(sides[1].loop);
    // Instructions change the signs of their arguments at no cost.
    const bool is_free = instruction.op == Op::neg || instruction.op == Op::abs;
    if (!uses(found.plan.k)) {
      found.result_words += both ? words(instruction.dtype) : 0;
    } else if (uses(m) != uses(sides[1].loop) && is_floating(instruction.dtype) && !is_free) {
      const int side = uses(m) ? 0 : 1;
      sides[side].tiles.push_back(id);
      found.tile_words[side] += words(instruction.dtype);
    } else if (both && instruction.op == Op::read) {
      return std::nullopt;
    } else {
      found.term_cost += both ? cost(instruction.op) : 0;
      for_each_argument(nest, id, [&](ExprId argument) { in_term[argument] = true; });
    }
  }
  if (sides[0].tiles.empty() || sides[1].tiles.empty() || found.term_cost > most_term_cost)
    return std::nullopt;
  return found;
}

class SharedTilePlanner {
 public:
  SharedTilePlanner(const Operation& operation, const Target& target, const Pairing& pairing, bool may_split)
      : nest_(*operation.nest()),
        target_(target),
        pairing_(pairing),
        results_(element_count(nest_.domain())),
        length_(nest_.extents[pairing.plan.k]) {
    constexpr int64_t least_length = 64;
    if (may_split) {
      most_parts_ = std::min(
          {largest_table(operation) / results_, length_ / least_length, int64_t{4} * target.processors});
    }
  }

  std::optional<SharedTilePlan> best() {
    // Of two tiles that the model cannot tell apart, the one with fewer threads along n comes first.
    for (const int threads_n : {8, 16}) {
      for (const int steps_m : {8, 4}) {
        for (const int steps_n : {4, 8}) {
          SharedTilePlan plan = pairing_.plan;
          plan.sides[0].threads = block_threads / threads_n;
          plan.sides[0].steps = steps_m;
          plan.sides[1].threads = threads_n;
          plan.sides[1].steps = steps_n;
          if (steps_m * steps_n * pairing_.result_words <= tile_registers) try_tile(std::move(plan));
        }
      }
    }
    return best_;
  }

 private:
  void try_tile(SharedTilePlan plan) {
    const int points = plan.sides[0].steps * plan.sides[1].steps;
    int fetched = 0, loaded = 0, held = 0;  // words in a step of k
    int64_t blocks = results_;
    for (const int i : {0, 1}) {
      const SharedTilePlan::Side& side = plan.sides[i];
      fetched += pairing_.tile_words[i] * side.span();
      loaded += pairing_.tile_words[i] * side.steps;
      held += pairing_.tile_words[i] * side.pitch();
      blocks = blocks / nest_.extents[side.loop] * ceil_div(nest_.extents[side.loop], side.span());
    }
    const auto bytes = [&](int depth) { return int64_t{2} * 4 * held * depth; };
    const int registers = pairing_.term_cost <= cheap_term_cost ? cheap_fetch_registers : fetch_registers;
    const auto fits = [&](int depth) {
      return fetched * depth <= registers * block_threads && bytes(depth) <= target_.shared_bytes / 2;
    };
    plan.depth = fits(16) && points < tile_registers ? 16 : 8;
    if (!fits(plan.depth)) return;
    plan.shared_bytes = bytes(plan.depth);
    plan.unroll = plan.depth;
    while (plan.unroll * points * pairing_.term_cost > most_unrolled_cost) plan.unroll /= 2;
    const double step = points * (pairing_.term_cost + 1) + costs_.tile_load * loaded / SharedTilePlan::run +
                        costs_.tile_fetch * fetched / block_threads;
    for (plan.parts = 1; plan.parts <= std::max<int64_t>(most_parts_, 1); ++plan.parts)
      consider(plan, blocks * plan.parts, points, step);
  }

  void consider(const SharedTilePlan& plan, int64_t blocks, int points, double step) {
    const auto in_turn = static_cast<double>(ceil_div(blocks, target_.processors));
    const double room = in_turn * target_.processors * block_threads * points;
    // Nothing would hide the barriers of a lone block.
    if (in_turn == 1 || static_cast<double>(results_ * plan.parts) < least_filling * room) return;
    const auto length = static_cast<double>(round_up(ceil_div(length_, plan.parts), SharedTilePlan::run));
    double time = in_turn * (length * step + costs_.tile_block + costs_.tile_result * points);
    // Uneven parts are fetched an element at a time.
    if (length_ % SharedTilePlan::run == 0 && length_ % (plan.parts * SharedTilePlan::run) != 0) time *= 1.15;
    if (plan.parts > 1)
      time += costs_.tile_launch + costs_.tile_partial_byte * static_cast<double>(4 * results_ * plan.parts);
    if (time >= best_time_) return;
    best_time_ = time;
    best_ = plan;
  }

  const Nest& nest_;
  const Target& target_;
  const Costs& costs_ = target_.costs;
  const Pairing& pairing_;
  int64_t results_, length_, most_parts_ = 1;
  double best_time_ = INFINITY;
  std::optional<SharedTilePlan> best_;
};

}  // namespace

std::optional<SharedTilePlan> plan_shared_tiles(const Operation& operation, const Target& target,
                                                bool may_split) {
  const Nest* nest = operation.nest();
  if (nest == nullptr || nest->reductions.size() != 1 || nest->reductions[0].loops.size() != 1 ||
      nest->reductions[0].rule || has_checks(operation)) {
    return std::nullopt;
  }
  double terms = 1;
  for (const int64_t extent : nest->extents) terms *= static_cast<double>(extent);
  if (terms < least_terms * target.processors) return std::nullopt;
  for (int m = nest->rank - 2; m >= 0; --m) {
    const std::optional<Pairing> pairing = pair_up(*nest, outer_reductions(*nest).at(0), m);
    if (!pairing) continue;
    if (auto plan = SharedTilePlanner(operation, target, *pairing, may_split).best()) return plan;
  }
  return std::nullopt;
}

}  // namespace weft::gpu
