#include "backends/gpu/strategies/shared_tiles.hpp"

#include <algorithm>
#include <bit>

#include "backends/gpu/kernel/totals.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

constexpr int run_length = SharedTilePlan::run;

// Each shared tile has two halves. While the threads work on one, the next steps of k travel through their
// registers to the other, so one barrier a turn is enough.
class DoubleBuffering {
 public:
  DoubleBuffering(KernelBuilder& b, const StagePlan& stage, const StageSite& site, const Value& own,
                  const std::array<Value, 2>& first, std::deque<Strip>& strips)
      : b_(b),
        site_(site),
        plan_(*stage.shared_tiles),
        nest_(*stage.operation->nest()),
        first_(first),
        strips_(strips) {
    int64_t offset = site.scratch_offset;
    for (const int side : {0, 1}) {
      for (const ExprId id : plan_.sides[side].tiles) {
        const DType dtype = nest_.code[id].dtype;
        const int64_t bytes = int64_t{2} * plan_.depth * plan_.sides[side].pitch() * itemsize(dtype);
        share_out(
            tiles_.emplace_back(SharedTile{id, side, b.shared("tile", dtype, offset, bytes), reads_of(id)}),
            own);
        offset += bytes;
      }
    }
  }

  void build() {
    const int64_t length = nest_.extents[plan_.k];
    for (Run& run : runs_) fetch(run, 0);
    for (Strip& strip : strips_) strip.values.start(reduction_);
    b_.loop(b_.size(ceil_div(length, plan_.depth)), 1, [&](const Value& turn) {
      const Value first_k = b_.index(turn * plan_.depth), half = b_.index((turn & 1) * plan_.depth);
      const Value left = b_.index(b_.size(length) - first_k);
      for (const Run& run : runs_) fill(run, first_k, half);
      b_.barrier();
      b_.when(plan_.depth < left, [&] {
        for (Run& run : runs_) fetch(run, first_k + plan_.depth);
      });
      const auto take_all = [&] { take_steps(plan_.depth, plan_.unroll, first_k, half); };
      if (!b_.sizes_as_arguments() && length % plan_.depth == 0) return take_all();
      b_.when(left < plan_.depth, [&] { take_steps(left, 1, first_k, half); }, take_all);
    });
    release_totals();
  }

 private:
  struct SharedTile {
    ExprId id;
    int side;
    Buffer buffer;
    std::vector<ExprId> reads;  // that vary along k
  };
  // Neighbouring elements of a shared tile that this thread moves in every turn.
  struct Run {
    const SharedTile& tile;
    TileShape shape;
    Value row, column, condition;
    Values registers;  // for each read, at each of its points
  };

  std::vector<ExprId> reads_of(ExprId tile) const {
    const std::vector<bool> used = used_by(nest_, {tile});
    std::vector<ExprId> reads;
    for (ExprId id = 0; id <= tile; ++id) {
      if (used[id] && nest_.code[id].op == Op::read && (free_[id] & only_loop(plan_.k)) != 0)
        reads.push_back(id);
    }
    return reads;
  }

  // Runs lie as the input does, which transposes it for free.
  void share_out(const SharedTile& tile, const Value& own) {
    const SharedTilePlan::Side& side = plan_.sides[tile.side];
    const bool along_k = std::ranges::none_of(tile.reads, [&](ExprId id) {
      return std::abs(strided_address(nest_, nest_.read_at(id)).strides[side.loop]) == 1;
    });
    const auto tiled = [&](int loop, bool runs) {
      return runs ? Tiled{loop, run_length, nest_.extents[loop] % run_length == 0} : Tiled{loop};
    };
    const int runs = side.span() * plan_.depth / run_length;
    const int abreast = (along_k ? plan_.depth : side.span()) / run_length;
    for (int done = 0; done < runs; done += block_threads) {
      const Value within = b_.index(field(own, 1, abreast) * run_length);
      const Value across =
          b_.index(field(own, abreast, std::min(runs, block_threads) / abreast) + done / abreast);
      runs_.push_back({.tile = tile,
                       .shape = {tiled(side.loop, !along_k), Tiled{}, tiled(plan_.k, along_k)},
                       .row = along_k ? within : across,
                       .column = along_k ? across : within,
                       .condition = runs < block_threads ? own < runs : truth(true)});
    }
  }

  // Indices past the end are clamped, and what they fetch reaches no result.
  void bind(Expressions& values, const Tiled& tiled, Value first, int span) {
    const Value end = b_.size(nest_.extents[tiled.loop]);
    if (b_.sizes_as_arguments() || nest_.extents[tiled.loop] % span != 0)
      first = least(first, end - (tiled.divides ? tiled.steps : 1));
    values.bind(tiled.loop, tile_indices(b_, tiled, b_.index(first), end));
  }

  Expressions values_of(const Run& run, const Value& first_k) {
    const int side = run.tile.side;
    Expressions values(b_, nest_, site_.inputs, run.shape);
    for (int loop = 0; loop < nest_.rank; ++loop) values.bind(loop, {strips_[0].values.index(loop, {})});
    bind(values, run.shape[0], first_[side] + run.column, plan_.sides[side].span());
    bind(values, run.shape[2], first_k + run.row, plan_.depth);
    return values;
  }

  // Only starts the loads. What is computed from them waits for `fill`.
  void fetch(Run& run, const Value& first_k) {
    Expressions values = values_of(run, first_k);
    values.write(run.tile.reads);
    size_t next = 0;
    for (const ExprId id : run.tile.reads) {
      for (const Value& value : values.tile(id).values) {
        if (next == run.registers.size()) {
          run.registers.push_back(b_.variable(value->type, value, "fetched"));
        } else {
          b_.assign(run.registers[next], value);
        }
        ++next;
      }
    }
  }

  void fill(const Run& run, const Value& first_k, const Value& half) {
    Expressions values = values_of(run, first_k);
    auto fetched = run.registers.begin();
    for (const ExprId id : run.tile.reads) {
      for (Value& value : values.tile(id).values) value = *fetched++;
    }
    const int pitch = plan_.sides[run.tile.side].pitch();
    write_epilogue(b_, values, {{run.tile.id, run.tile.buffer}},
                   {.steps = {run.shape[0].steps, 1, run.shape[2].steps},
                    .run = run.shape[0].steps,
                    .address =
                        [&](const Point& point) {
                          return (half + run.row) * pitch + run.column + (point[2] * pitch + point[0]);
                        },
                    .is_inside = [&](const Point&) { return run.condition; }});
  }

  void take_steps(const Value& count, int unroll, const Value& first_k, const Value& half) {
    b_.loop(count, unroll, [&](const Value& step) {
      for (const Strip& strip : strips_) {
        Expressions values = strip.values;
        for (const SharedTile& tile : tiles_) {
          const Value address = (half + step) * plan_.sides[tile.side].pitch() + strip.offset[tile.side];
          values.tile(tile.id).values =
              b_.load(tile.buffer, address, tile.side == 0 ? plan_.sides[0].steps : run_length);
        }
        values.bind(plan_.k, {first_k + step});
        values.accumulate(reduction_);
      }
    });
  }

  // Totals that go straight into a vector store are tied to neighbouring registers, and ptxas then copies
  // them in every turn. Adding 0 unties them, and changes no sum that began at 0.
  void release_totals() {
    for (const Strip& strip : strips_) {
      const Totals totals = strip.values.totals(reduction_);
      if (totals.combine == Op::add)
        merge(b_, totals, Values(totals.values.size(), b_.constant({}, totals.dtype)));
    }
  }

  KernelBuilder& b_;
  const StageSite& site_;
  const SharedTilePlan& plan_;
  const Nest& nest_;
  const std::vector<LoopSet> free_ = free_loops(nest_);
  ExprId reduction_ = outer_reductions(nest_).at(0);
  const std::array<Value, 2>& first_;
  std::deque<Strip>& strips_;
  std::deque<SharedTile> tiles_;
  std::vector<Run> runs_;
};

}  // namespace

Tiling tiling_of(const Nest& nest, const SharedTilePlan& plan) {
  const auto& [m, n] = plan.sides;
  return {.tile = {Tiled{m.loop, m.steps, nest.extents[m.loop] % m.steps == 0},
                   Tiled{n.loop, n.steps, nest.extents[n.loop] % run_length == 0}, Tiled{plan.k}},
          .threads_n = n.threads,
          .threads_m = m.threads,
          .blocks_n = ceil_div(nest.extents[n.loop], n.span()),
          .blocks_m = ceil_div(nest.extents[m.loop], m.span()),
          .blocks_rest = points(nest, domain_loops(nest) & ~only_loop(m.loop) & ~only_loop(n.loop))};
}

void reduce_through_shared_tiles(KernelBuilder& b, const StagePlan& plan, const StageSite& site,
                                 const Value& own, const std::array<Value, 2>& first,
                                 std::deque<Strip>& strips) {
  DoubleBuffering(b, plan, site, own, first, strips).build();
}

}  // namespace weft::gpu
