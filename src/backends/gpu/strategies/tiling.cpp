#include "backends/gpu/strategies/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "backends/gpu/strategies/tiling_rules.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

constexpr int line_bytes = 128, sector_bytes = 32;
// The stride of a loop that only reaches an address through data.
constexpr int64_t scattered = 4096;

int power_above(int64_t value, int limit) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(value, limit))));
}

// Dividing would take most of the search's time.
int64_t spans(int64_t extent, int power_of_two) {
  return (extent + power_of_two - 1) >> std::countr_zero(static_cast<unsigned>(power_of_two));
}

// Copies of something, so many bytes apart.
struct Spread {
  int64_t count, stride;
};

// How many pieces of `unit` bytes are touched. In shared memory, pieces only count if their banks collide.
template <size_t N>
double touched(std::array<Spread, N> spreads, int64_t bytes, int64_t unit, bool banked) {
  std::ranges::sort(spreads, {}, &Spread::stride);
  double runs = 1;
  for (const auto& [count, stride] : spreads) {
    if (count == 1 || stride == 0) continue;
    if (stride <= std::max(bytes, unit)) {
      bytes += stride * (count - 1);
    } else if (banked) {
      bytes = count * std::max(bytes, std::gcd(stride, unit));
    } else {
      runs *= static_cast<double>(count);
    }
  }
  return runs * static_cast<double>(ceil_div(bytes, unit));
}

double least_lines(int64_t bytes) { return bytes >= 16 ? 2 : 1; }

// Of the memories that a thread reads.
enum Farthest : uint8_t { no_memory, shared_memory, device_memory };

struct Access {
  const Read* read;  // null for a store
  Buffer buffer;
  bool in_reduction;
  double repeats;                 // by nested reductions
  double copies;                  // by every reduction loop but k
  std::array<int64_t, 5> stride;  // in bytes, along m, n, k, the rest and the groups' loop
};

class Tiler {
 public:
  Tiler(const Workload& workload, int group_loop)
      : workload_(workload),
        group_loop_(group_loop),
        nest_(*workload.operation.nest()),
        free_(free_loops(nest_)),
        extents_(nest_.extents) {
    if (workload.rows_per_block > 0) extents_[0] = workload.rows_per_block;
    choose_loops();
    for (size_t id = 0; id < nest_.code.size(); ++id) study(id);
    Shape strides = row_major_strides(nest_.domain());
    strides.resize(extents_.size());
    for (const Type& type : workload.operation.outputs)
      add_access(nullptr, {{.dtype = type.dtype}}, strides, 0);
  }

  Tiling best() {
    best_.cycles = INFINITY;
    const auto sizes = [&](int slot, int limit) {
      std::vector<Tiled> found{{loops_[slot], 1}};
      // A tile that overhangs a short loop spares it from repeating an inner reduction.
      const int64_t most = nest_.reductions.size() > 1 ? 2 * extent(slot) - 2 : extent(slot);
      for (int steps = 2; steps <= std::min<int64_t>(limit, most); steps *= 2) {
        const bool divides = nest_.extents[loops_[slot]] % steps == 0;
        if (divides || slot < 2) found.push_back({loops_[slot], steps, divides});
      }
      return found;
    };
    // Long formulas gain little from a tile, and take long to compile.
    const auto most_points = static_cast<int>(std::clamp<size_t>(4096 / nest_.code.size(), 1, 256));
    std::vector<TileShape> tiles;
    for (const Tiled& m : sizes(0, loops_[2] < 0 ? 1 : 8)) {
      for (const Tiled& n : sizes(1, 4)) {
        for (const Tiled& k : sizes(2, 4)) {
          if (m.steps * n.steps * k.steps <= most_points) tiles.push_back({m, n, k});
        }
      }
    }
    // A large tile tends to win, and its time rules out most of the others at a glance.
    try_tile(tiles.back());
    best_.cycles = std::nextafter(best_.cycles, INFINITY);
    for (const TileShape& tile : tiles) try_tile(tile);
    return best_;
  }

 private:
  int64_t extent(int slot) const { return loops_[slot] < 0 ? 1 : extents_[loops_[slot]]; }
  bool uses(LoopSet loops, int slot) const {
    return loops_[slot] >= 0 && (loops & only_loop(loops_[slot])) != 0;
  }

  void choose_loops() {
    loops_ = {nest_.rank >= 2 ? nest_.rank - 2 : -1, nest_.rank - 1, -1};
    if (!nest_.reductions.empty()) {
      const ExprId id = outer_reductions(nest_).at(0);
      const Reduction& reduction = nest_.reduction_at(id);
      reduced_ = loops_of(reduction);
      total_bytes_ = total_bytes(nest_);
      merging_ = static_cast<double>(terms_of(nest_, id).size()) + cost(nest_, id);
      const int longest = std::ranges::max(reduction.loops, {}, [&](int loop) { return extents_[loop]; });
      const int last = reduction.loops.back();
      loops_[2] = extents_[last] >= 2 * warp_threads || group_loop_ >= 0 ? last : longest;
      outer_steps_ = static_cast<double>(points(nest_, reduced_ & ~only_loop(loops_[2])));
    }
    // A tile pays along a loop that some read which varies along n can ignore.
    for (int loop = 0; loop < nest_.rank - 1; ++loop) {
      for (size_t id = 0; id < free_.size(); ++id) {
        if (nest_.code[id].op != Op::read || (free_[id] & reduced_) == 0) continue;
        if (uses(free_[id], 1) && (free_[id] & only_loop(loop)) == 0) loops_[0] = loop;
      }
    }
    for (int loop = 0; loop < nest_.rank - 1; ++loop) {
      if (loop == loops_[0]) continue;
      rest_ *= extents_[loop];
      innermost_rest_ = loop;
    }
  }

  void study(ExprId id) {
    const Instruction& instruction = nest_.code[id];
    const LoopSet loops = free_[id] | (instruction.op == Op::reduce ? loops_of(nest_.reduction_at(id)) : 0);
    if (instruction.op == Op::read) {
      const Read& read = nest_.read_at(id);
      // Those of fixed places mostly share a load.
      if (loops == 0 && !fixed_inputs_.insert(read.input).second) return;
      Strided address = strided_address(nest_, read);
      for (const Affine::Term& term : address.indirect) {
        for (LoopSet used = free_[term.expr]; used != 0; used &= used - 1)
          address.strides[std::countr_zero(used)] = scattered;
      }
      return add_access(&read, workload_.inputs[read.input], address.strides, loops);
    }
    // A product that is summed costs nothing more.
    const bool is_fused = instruction.op == Op::reduce && !nest_.reduction_at(id).rule &&
                          nest_.code[instruction.args[0]].op == Op::mul;
    const int mask = (uses(loops, 0) ? 1 : 0) + (uses(loops, 1) ? 2 : 0) + (uses(loops, 2) ? 4 : 0);
    const double weight = (is_fused ? 0 : cost(nest_, id)) * (itemsize(instruction.dtype) == 8 ? 2 : 1);
    arithmetic_[(loops & reduced_) != 0 ? 1 : 0][mask] += weight * nested_steps(loops);
  }

  double nested_steps(LoopSet loops) const {
    return static_cast<double>(points(nest_, loops & ~reduced_ & ~domain_loops(nest_)));
  }

  void add_access(const Read* read, const Buffer& buffer, const Shape& strides, LoopSet loops) {
    const auto along = [&](int loop) {
      return loop < 0 ? 0 : std::abs(strides[loop]) * itemsize(buffer.dtype());
    };
    const LoopSet others = loops & ~domain_loops(nest_) & ~(loops_[2] < 0 ? 0 : only_loop(loops_[2]));
    accesses_.push_back(
        {read,
         buffer,
         (loops & reduced_) != 0,
         nested_steps(loops),
         static_cast<double>(points(nest_, others)),
         {along(loops_[0]), along(loops_[1]), along(loops_[2]), along(innermost_rest_), along(group_loop_)}});
  }

  // What one thread does for a tile: outside the reduction [0], and in each of its steps [1].
  struct TileCost {
    std::array<double, 2> instructions{}, registers{}, least_requests{};
    std::array<Farthest, 2> farthest{};
    std::vector<std::pair<double, int64_t>> moves;  // for each access: how many, and of how many bytes
  };

  TileCost cost_of(const TileShape& tile) const {
    TileCost found;
    for (int inside = 0; inside < 2; ++inside) {
      for (int mask = 0; mask < 8; ++mask) {
        double count = arithmetic_[inside][mask];
        for (int slot = 0; slot < 3; ++slot) count *= (mask >> slot & 1) != 0 ? tile[slot].steps : 1;
        found.instructions[inside] += count;
      }
    }
    for (const Access& access : accesses_) {
      const int64_t item = itemsize(access.buffer.dtype());
      double elements = 1;
      int64_t width =
          access.read == nullptr && tile[1].divides ? std::min<int64_t>(tile[1].steps, 16 / item) : 1;
      for (int slot = 0; slot < 3; ++slot) {
        elements *= access.stride[slot] != 0 ? tile[slot].steps : 1;
        if (access.read != nullptr)
          width =
              std::max<int64_t>(width, vector_width(nest_, free_, *access.read, access.buffer, tile[slot]));
      }
      const int inside = access.in_reduction ? 1 : 0;
      found.moves.emplace_back(access.repeats * elements / static_cast<double>(width), width * item);
      found.instructions[inside] += 1.5 * found.moves.back().first;
      found.least_requests[inside] += found.moves.back().first * least_lines(width * item);
      found.registers[inside] += elements * (item == 8 ? 2 : 1);
      if (access.read != nullptr)
        found.farthest[inside] =
            std::max(found.farthest[inside], access.buffer.pointer.shared ? shared_memory : device_memory);
    }
    return found;
  }

  void try_tile(const TileShape& tile) {
    const TileCost cost = cost_of(tile);
    const int64_t steps_k = extent(2) / tile[2].steps;
    const int most_n = power_above(ceil_div(extent(1), tile[1].steps), block_threads);
    const int most_m = power_above(ceil_div(extent(0), tile[0].steps), block_threads);
    Tiling t{.tile = tile, .group_loop = group_loop_};
    t.unroll = static_cast<int>(
        std::clamp(std::min(56 / (cost.registers[1] + 1e-9), 512 / (cost.instructions[1] + 1)), 1.0, 16.0));
    for (t.lanes_k = 1; t.lanes_k <= power_above(steps_k, warp_threads); t.lanes_k *= 2) {
      const int most_along =
          power_above(group_loop_ < 0 ? steps_k : t.lanes_k * extents_[group_loop_], block_threads);
      for (t.groups_k = 1; t.groups_k * t.lanes_k <= most_along; t.groups_k *= 2) {
        const int room = block_threads / (t.lanes_k * t.groups_k);
        if (least_cycles(t, cost) > best_.cycles) continue;
        for (t.threads_n = 1; t.threads_n <= std::min(most_n, room); t.threads_n *= 2) {
          for (t.threads_m = 1; t.threads_m <= std::min(most_m, room / t.threads_n); t.threads_m *= 2) {
            t.threads_rest = 1;
            t.threads_rest =
                std::max(power_above(rest_, room / (t.threads_n * t.threads_m)), warp_threads / t.threads());
            consider(t, cost);
          }
        }
      }
    }
  }

  // A thread's way through the reduction.
  struct Walk {
    double steps, batches;  // of loads that are in flight together
    bool is_guarded;
  };

  Walk walk_of(const Tiling& t) const {
    const int stride = t.threads_along_k() * t.tile[2].steps;
    const int64_t inner = spans(extent(2), stride), whole = group_loop_ < 0 ? 1 : extents_[group_loop_];
    const int64_t own = spans(whole, t.groups_k),
                  batches = ceil_div(own, std::max<int64_t>(t.unroll / inner, 1)) * ceil_div(inner, t.unroll);
    const double others = outer_steps_ / static_cast<double>(whole);
    return {others * static_cast<double>(own * inner), others * static_cast<double>(batches),
            inner * stride != extent(2) || (group_loop_ >= 0 && own * t.groups_k != whole)};
  }

  // With this split of k, however the other threads lie.
  double least_cycles(const Tiling& t, const TileCost& cost) const {
    const int splits = t.lanes_k * t.groups_k;
    const auto [steps, batches, is_guarded] = walk_of(t);
    const double threads = static_cast<double>(spans(extent(0), t.tile[0].steps)) *
                           static_cast<double>(spans(extent(1), t.tile[1].steps)) *
                           static_cast<double>(rest_) * splits / std::max(workload_.processors, 1);
    const double warps = std::max(threads / warp_threads, 1.0);
    const double waves =
        std::max(threads / block_threads / (workload_.processors > 0 ? blocks_at_once : 1), 1.0);
    const double instructions = 12 + steps * cost.instructions[1];
    return workload_.target.costs.tiles.cycles(
        {.memory_latency = cost.farthest[1] == device_memory ? waves * batches : 0,
         .step = cost.farthest[1] == device_memory ? waves * steps : 0,
         .issue = warps * instructions,
         .request = warps * steps * cost.least_requests[1],
         .own_instruction = waves * instructions});
  }

  void consider(Tiling t, const TileCost& cost) {
    const int points = t.tile[0].steps * t.tile[1].steps;
    const int rounds = std::countr_zero(static_cast<unsigned>(t.lanes_k));
    t.shuffles = t.lanes_k > 1 && t.lanes_k <= workload_.target.shuffle_lanes && points * rounds <= 12;
    if (t.partials() > 1 &&
        (points > 16 || total_bytes_ * t.partials() * (t.results() + 1) > workload_.scratch_bytes))
      return;
    t.blocks_n = spans(extent(1), t.threads_n * t.tile[1].steps);
    t.blocks_m = spans(extent(0), t.threads_m * t.tile[0].steps);
    t.blocks_rest = spans(rest_, t.threads_rest);
    const Walk walk = walk_of(t);
    const double steps = walk.steps;

    // After partial totals have met, every thread finishes single results.
    const bool meets = t.partials() > 1;
    const double finishes = meets ? std::ceil(t.results() / double{block_threads}) : 0;
    const double ending =
        meets ? finishes * (cost.instructions[0] / points + merging_ * t.partials() + 12) + 2 * points
              : cost.instructions[0];
    const double instructions =
        12 + steps * cost.instructions[1] + ending + (t.shuffles ? merging_ * points * rounds : 0);
    const bool is_grid = workload_.processors > 0;
    const auto in_turn =
        static_cast<double>(is_grid ? ceil_div(t.blocks(), workload_.processors) : t.blocks());
    const double warps = in_turn * t.threads() / warp_threads;
    const double waves = is_grid ? std::ceil(in_turn / blocks_at_once) : in_turn;
    const auto waits_for = [&](Farthest memory) {
      return waves * ((cost.farthest[1] == memory ? walk.batches : 0) + (cost.farthest[0] == memory ? 1 : 0));
    };
    // A guard keeps loads from starting early, which matters a seventh as much in shared memory.
    const double exposed = std::array{0.0, 1.0 / 7, 1.0}.at(cost.farthest[1]);
    t.counts = {.memory_latency = waits_for(device_memory),
                .shared_latency = waits_for(shared_memory) + (meets ? 2 * waves : 0),
                .shuffle_latency = t.shuffles ? waves * rounds : 0,
                .barrier_latency = meets ? waves : 0,
                .block_start = is_grid ? waves : 0,
                .step = cost.farthest[1] == device_memory ? waves * steps : 0,
                .guarded_step = walk.is_guarded ? waves * steps * exposed : 0,
                .issue = warps * instructions,
                .own_instruction = waves * instructions};
    const double own_requests = meets ? 2 * points + finishes * t.partials() / 2 : 0;
    // Most candidates lose even if each move is one request, and following the moves is most of the work.
    t.counts.request =
        warps * (own_requests + steps * cost.least_requests[1] + (meets ? 0 : cost.least_requests[0]));
    if (workload_.target.costs.tiles.cycles(t.counts) > best_.cycles) return;
    double requests = own_requests;
    for (size_t i = 0; i < accesses_.size(); ++i) {
      const Access& access = accesses_[i];
      const auto& [moves, bytes] = cost.moves[i];
      requests += (access.in_reduction ? steps : 1) * moves *
                  (meets && !access.in_reduction ? 1 : lines(t, access, bytes));
      if (!access.buffer.pointer.shared) t.fetched_bytes += footprint(t, access);
    }
    t.counts.request = warps * requests;
    t.counts.fetched_byte = in_turn * t.fetched_bytes;
    t.cycles = workload_.target.costs.tiles.cycles(t.counts);
    if (t.cycles < best_.cycles) best_ = t;
  }

  // How many lines of the cache one load of a warp asks for.
  static double lines(const Tiling& t, const Access& access, int64_t bytes) {
    int left = warp_threads;
    const auto take = [&](int threads, int64_t stride) {
      const int count = std::min(threads, left);
      left /= count;
      return Spread{count, stride};
    };
    const std::array spreads{
        take(t.lanes_k, access.stride[2] * t.tile[2].steps),
        take(t.threads_n, access.stride[1] * t.tile[1].steps),
        take(t.threads_m, access.stride[0] * t.tile[0].steps), take(t.threads_rest, access.stride[3]),
        take(t.groups_k,
             t.group_loop < 0 ? access.stride[2] * t.tile[2].steps * t.lanes_k : access.stride[4])};
    return std::max(touched(spreads, bytes, line_bytes, access.buffer.pointer.shared), least_lines(bytes));
  }

  double footprint(const Tiling& t, const Access& access) const {
    const std::array spreads{
        Spread{std::min(extent(0), int64_t{t.threads_m} * t.tile[0].steps), access.stride[0]},
        Spread{std::min(extent(1), int64_t{t.threads_n} * t.tile[1].steps), access.stride[1]},
        Spread{extent(2), access.stride[2]},
        Spread{std::min<int64_t>(rest_, t.threads_rest), access.stride[3]}};
    return access.copies * sector_bytes *
           touched(spreads, itemsize(access.buffer.dtype()), sector_bytes, false);
  }

  const Workload& workload_;
  int group_loop_;
  const Nest& nest_;
  std::vector<LoopSet> free_;
  Shape extents_;
  std::array<int, 3> loops_{};
  LoopSet reduced_ = 0;
  int64_t total_bytes_ = 0;
  double merging_ = 0;  // the instructions that fetch another partial result and merge it
  double outer_steps_ = 1;
  int64_t rest_ = 1;
  int innermost_rest_ = -1;
  std::array<std::array<double, 8>, 2>
      arithmetic_{};  // outside and inside the reduction, by the tiled loops used
  std::vector<Access> accesses_;
  std::set<int> fixed_inputs_;
  Tiling best_;
};

// Of a reduction whose last loop suits the lanes but is too short for a block. Otherwise -1.
int long_outer_loop(const Nest& nest) {
  if (nest.reductions.empty() || bound_of(nest) != no_expr) return -1;
  const std::span<const int> loops = nest.reduction_at(outer_reductions(nest).at(0)).loops;
  const int64_t last = nest.extents[loops.back()];
  if (loops.size() < 2 || last < 8 || last > 4 * block_threads) return -1;
  const int longest =
      std::ranges::max(loops.first(loops.size() - 1), {}, [&](int loop) { return nest.extents[loop]; });
  return nest.extents[longest] >= warp_threads ? longest : -1;
}

}  // namespace

int64_t total_bytes(const Nest& nest) {
  const ExprId reduction = outer_reductions(nest).at(0);
  return itemsize(nest.code[reduction].dtype) * std::ssize(terms_of(nest, reduction));
}

Tiling choose_tiling(const Workload& workload) {
  for (const auto rule : {segment_tiling, stencil_tiling, streaming_tiling, transposing_tiling}) {
    if (const std::optional<Tiling> tiling = rule(workload)) return *tiling;
  }
  const Tiling plain = Tiler(workload, -1).best();
  const int outer = long_outer_loop(*workload.operation.nest());
  return outer < 0 ? plain : std::ranges::min(plain, Tiler(workload, outer).best(), {}, &Tiling::cycles);
}

}  // namespace weft::gpu
