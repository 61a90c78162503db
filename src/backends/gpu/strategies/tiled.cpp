#include "backends/gpu/strategies/tiled.hpp"

#include <algorithm>
#include <deque>

#include "backends/gpu/kernel/totals.hpp"
#include "backends/gpu/strategies/shared_tiles.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

// Some of a thread's results. Indices past the domain's end are clamped, so that reading is always safe.
struct Patch {
  TileShape shape;
  std::vector<Values> indices;  // of each loop of the domain
  Value valid = truth(true);
  std::array<Values, 2> step_valid{Values(shape[0].steps, truth(true)), Values(shape[1].steps, truth(true))};
};

class TiledNest {
 public:
  TiledNest(KernelBuilder& b, const StagePlan& plan, const StageSite& site)
      : b_(b),
        plan_(plan),
        site_(site),
        nest_(*plan.operation->nest()),
        t_(plan.tiling),
        m_(t_.tile[0].loop),
        n_(nest_.rank - 1) {
    if (!nest_.reductions.empty()) reduction_ = outer_reductions(nest_).at(0);
  }

  // Only a thread that has a row may come here.
  void build_by_rows() {
    Expressions values(b_, nest_, site_.inputs, {});
    // With the mask, the compiler can tell that a store to one array in shared memory leaves the others
    // alone.
    const auto rows = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(nest_.extents[0])));
    values.bind(0, {convert(Scalar::index, b_.sizes_as_arguments() ? thread() : thread() & (rows - 1))});
    build_row(values, 1);
  }

  void build() {
    const bool has_partials = t_.partials() > 1;
    const int first = has_partials ? 0 : site_.first_thread;
    own_ =
        b_.let(Scalar::int32, first == 0 ? thread() : (thread() + (block_threads - first)) % block_threads);
    const bool repeats = !plan_.on_grid && (t_.blocks() > 1 || b_.sizes_as_arguments());
    const auto build_block = [&](const Value& block) {
      find_block(block);
      if (!has_partials) return plan_.shared_tiles ? build_with_shared_tiles() : build_in_registers();
      build_with_partials();
      if (repeats) b_.barrier();
    };
    repeats ? b_.loop(b_.size(t_.blocks()), 0, build_block) : build_block(plan_.on_grid ? site_.block : 0);
  }

 private:
  Value is_active() const { return t_.threads() < block_threads ? own_ < t_.threads() : truth(true); }
  Value lane() const { return field(own_, 1, t_.lanes_k); }
  Value thread_n() const { return field(own_, t_.lanes_k, t_.threads_n); }
  Value thread_m() const { return field(own_, t_.lanes_k * t_.threads_n, t_.threads_m); }
  Value thread_rest() const { return field(own_, t_.lanes_k * t_.threads_n * t_.threads_m, t_.threads_rest); }
  Value group() const { return field(own_, t_.threads() / t_.groups_k, t_.groups_k); }
  int span_n() const { return t_.threads_n * t_.tile[1].steps; }
  int span_m() const { return t_.threads_m * t_.tile[0].steps; }
  bool is_row(int loop) const { return loop == 0 && plan_.rows_per_block > 0; }
  int64_t extent(int loop) const { return is_row(loop) ? plan_.rows_per_block : nest_.extents[loop]; }

  void build_row(Expressions& values, int loop) {
    if (loop == nest_.rank) return finish(values, {});
    values.write(nest_.results);
    values.within(std::array{loop}, [&] { build_row(values, loop + 1); }, fully);
  }

  // The next digit of `number`, which keeps the higher ones.
  Value take_digit(Value& number, int64_t base) {
    if (base == 1 || number.known() == 0) return 0;
    Value digit = b_.index(convert(Scalar::natural, number) % b_.size(base));
    number = b_.index(convert(Scalar::natural, number) / b_.size(base));
    return digit;
  }

  void find_block(Value number) {
    first_n_ = take_digit(number, t_.blocks_n) * span_n();
    first_m_ = take_digit(number, t_.blocks_m) * span_m();
    first_rest_ = t_.blocks_rest > 1 ? number * t_.threads_rest : 0;
  }

  void place_loop(Patch& patch, int loop, const Value& offset, int axis, int64_t span) {
    const Tiled tiled = axis < 0 ? Tiled{} : patch.shape[axis];
    const bool fits =
        !b_.sizes_as_arguments() && extent(loop) % span == 0 && nest_.extents[loop] % extent(loop) == 0;
    const Value end = is_row(loop) ? site_.row_end : b_.size(extent(loop));
    Value first = b_.index(is_row(loop) ? site_.row_begin + offset : offset);
    if (!fits) {
      patch.valid = patch.valid && first < end;
      first = b_.index(least(first, end - (tiled.divides ? tiled.steps : 1)));
    }
    patch.indices[loop] = tile_indices(b_, tiled, first, end);
    for (int step = 1; step < tiled.steps && !tiled.divides; ++step)
      patch.step_valid[axis][step] = first + step < end;
  }

  // The arguments are offsets within the block's share.
  Patch patch_at(const TileShape& shape, const Value& rest, const Value& m, const Value& n) {
    Patch patch{shape, std::vector<Values>(nest_.rank)};
    if (n_ >= 0) place_loop(patch, n_, first_n_ + n, 1, span_n());
    if (m_ >= 0) place_loop(patch, m_, first_m_ + m, 0, span_m());
    std::vector<int> others;
    int64_t count = 1;
    for (int loop = n_ - 1; loop >= 0; --loop) {
      if (loop == m_) continue;
      others.push_back(loop);
      count *= extent(loop);
    }
    Value number = b_.index(first_rest_ + rest);
    if (count % t_.threads_rest != 0 || (b_.sizes_as_arguments() && t_.threads_rest > 1))
      patch.valid = patch.valid && number < b_.size(count);
    for (const int loop : others) place_loop(patch, loop, take_digit(number, extent(loop)), -1, 1);
    return patch;
  }

  Patch own_patch(const TileShape& shape) {
    return patch_at(shape, thread_rest(), thread_m() * shape[0].steps, thread_n() * shape[1].steps);
  }

  Expressions values_at(const Patch& patch) {
    Expressions values(b_, nest_, site_.inputs, patch.shape);
    for (int loop = 0; loop < nest_.rank; ++loop) values.bind(loop, patch.indices[loop]);
    return values;
  }

  // Starts the loads that the epilogue needs, so that they arrive while the reduction runs. False if none.
  bool load_ahead(Expressions& epilogue, int points) {
    const std::vector<bool> outside = outside_reductions(nest_);
    const std::vector<LoopSet> free = free_loops(nest_);
    std::vector<ExprId> reads;
    for (ExprId id = 0; id < std::ssize(outside); ++id) {
      if (!outside[id] || nest_.code[id].op != Op::read) continue;
      const Read& read = nest_.read_at(id);
      if (!site_.inputs[read.input].pointer.shared && strided_address(nest_, read).indirect.empty())
        reads.push_back(id);
    }
    const auto registers = std::ranges::count_if(reads, [&](ExprId id) { return free[id] != 0; }) * points;
    if (registers > 32) return false;
    epilogue.write(reads);
    return !reads.empty();
  }

  // Runs `body` at each step of the groups' loop, and tells it whether that step exists.
  void along_groups(Expressions& values, uint64_t unroll, const std::function<void(const Value&)>& body) {
    const int64_t steps = extent(t_.group_loop);
    const bool fits = t_.groups_k == 1 || (steps % t_.groups_k == 0 && !b_.sizes_as_arguments());
    b_.loop(b_.size(ceil_div(steps, t_.groups_k)), static_cast<int>(std::bit_floor(unroll)),
            [&](const Value& step) {
              const Value own = b_.index(step * t_.groups_k + group());
              values.bind(t_.group_loop, {fits ? own : b_.index(least(own, b_.size(steps - 1)))});
              body(fits ? truth(true) : own < b_.size(steps));
            });
  }

  // The thread's share of the reduction, and of its lanes' if they shuffle.
  Expressions reduce(const Patch& patch) {
    Expressions body = values_at(patch);
    const Tiled& k = t_.tile[2];
    const int64_t stride = int64_t{t_.threads_along_k()} * k.steps;
    const bool fits = extent(k.loop) % stride == 0 && (!b_.sizes_as_arguments() || stride == k.steps);
    std::vector<int> outer = nest_.reduction_at(reduction_).loops;
    std::erase(outer, k.loop);
    std::erase(outer, t_.group_loop);
    body.start(reduction_);
    Value steps = b_.size(ceil_div(extent(k.loop), stride));
    if (const ExprId bound = bound_of(nest_); bound != no_expr && body.points(bound).size() == 1) {
      const Value length = primitive(Op::min, int64, int64,
                                     {body.at(bound, {}), convert(Scalar::int64, b_.size(extent(k.loop)))});
      steps = b_.index(choose(convert(Scalar::int64, 0) < length,
                              (convert(Scalar::index, length) + (stride - 1)) / stride, 0));
    }
    // Fewer factors give fewer texts.
    const int unroll =
        b_.sizes_as_arguments() ? static_cast<int>(std::bit_floor<unsigned>(t_.unroll)) : t_.unroll;
    const Value own = t_.group_loop < 0 ? group() * t_.lanes_k + lane() : lane();
    const auto along_k = [&](const Value& counts) {
      b_.loop(steps, unroll, [&](const Value& step) {
        const Value first = b_.index(step * stride + own * k.steps);
        const Value end = fits ? Value() : b_.size(extent(k.loop));
        body.bind(k.loop, tile_indices(b_, k, fits ? first : b_.index(least(first, end - k.steps)), end));
        body.accumulate(reduction_, fits ? counts : counts && first < end);
      });
    };
    body.within(outer, [&] {
      if (t_.group_loop < 0) return along_k(truth(true));
      along_groups(body, std::max(unroll / ceil_div(extent(k.loop), stride), int64_t{1}), along_k);
    });
    if (t_.shuffles) b_.add({Reduce{body.totals(reduction_), 1, t_.lanes_k}});
    return body;
  }

  void build_in_registers() {
    const Tiled& along = t_.tile[1];
    if (along.divides || nest_.extents.size() > 1 || !plan_.on_grid) return build_in_registers(t_.tile);
    // The whole tiles of a single line can still move in packs.
    b_.when(
        first_n_ + (thread_n() + 1) * along.steps < b_.size(extent(n_)),
        [&] { build_in_registers({t_.tile[0], Tiled{n_, along.steps}}); },
        [&] { build_in_registers(t_.tile); });
  }

  void build_in_registers(const TileShape& shape) {
    b_.when(is_active(), [&] {
      const Patch patch = own_patch(shape);
      Expressions epilogue = values_at(patch);
      // Lanes that shuffle must all take part, wherever they point.
      b_.when(t_.shuffles ? truth(true) : patch.valid, [&] {
        if (reduction_ != no_expr) {
          const bool loads = load_ahead(epilogue, t_.tile[0].steps * t_.tile[1].steps);
          if (t_.shuffles && loads) b_.barrier(Barrier::warp);
          epilogue.set_totals(reduction_, reduce(patch).totals(reduction_).values);
        }
        b_.when(t_.shuffles ? patch.valid && lane() == 0 : truth(true), [&] { finish(epilogue, patch); });
      });
    });
  }

  void build_with_shared_tiles() {
    TileShape shape = t_.tile;
    shape[1].steps = SharedTilePlan::run;
    std::vector<Patch> patches;
    std::deque<Strip> strips;
    for (int done = 0; done < span_n(); done += t_.threads_n * shape[1].steps) {
      const Value m = thread_m() * shape[0].steps, n = thread_n() * shape[1].steps + done;
      strips.push_back({{m, n}, values_at(patches.emplace_back(patch_at(shape, 0, m, n)))});
    }
    reduce_through_shared_tiles(b_, plan_, site_, own_, {first_m_, first_n_}, strips);
    for (size_t i = 0; i < patches.size(); ++i)
      b_.when(patches[i].valid, [&] { finish(strips[i].values, patches[i]); });
  }

  // The threads leave their totals in shared memory, and then each finishes single results.
  void build_with_partials() {
    const int results = t_.results(), pitch = results + 1;
    const int turns = static_cast<int>(ceil_div(results, block_threads));
    const DType dtype = nest_.code[reduction_].dtype;
    // Each value that the reduction carries has a plane of its own.
    const auto planes = static_cast<int>(terms_of(nest_, reduction_).size());
    const int plane_size = t_.partials() * pitch;
    const Buffer partials = b_.shared("partials", dtype, site_.scratch_offset, plan_.scratch_bytes());
    std::vector<Patch> patches;
    std::deque<Expressions> epilogues;
    for (int turn = 0; turn < turns; ++turn) {
      const Value number = own_ + turn * block_threads;
      Patch& patch =
          patches.emplace_back(patch_at({}, field(number, span_n() * span_m(), t_.threads_rest),
                                        field(number, span_n(), span_m()), field(number, 1, span_n())));
      if (results < block_threads) patch.valid = patch.valid && own_ < results;
      load_ahead(epilogues.emplace_back(values_at(patch)), turns);
    }

    b_.when(is_active(), [&] {
      Expressions body = reduce(own_patch(t_.tile));
      b_.when(t_.shuffles ? lane() == 0 : truth(true), [&] {
        const Value partial = t_.shuffles ? group() : group() * t_.lanes_k + lane();
        const Value row = thread_rest() * span_m() + thread_m() * t_.tile[0].steps;
        const Value first =
            b_.let(Scalar::int32, partial * pitch + row * span_n() + thread_n() * t_.tile[1].steps);
        const Values totals = body.totals(reduction_).values;
        Tile tile = body.tile(reduction_);
        for (int plane = 0; plane < planes; ++plane) {
          std::copy_n(totals.begin() + plane * std::ssize(tile.values), tile.values.size(),
                      tile.values.begin());
          store_tile(b_, tile, partials,
                     {.steps = {t_.tile[0].steps, t_.tile[1].steps, 1}, .address = [&](const Point& point) {
                        return first + (plane * plane_size + point[0] * span_n() + point[1]);
                      }});
        }
      });
    });
    b_.barrier();

    for (int turn = 0; turn < turns; ++turn) {
      b_.when(patches[turn].valid, [&] {
        const Value result = own_ + turn * block_threads;
        Expressions& epilogue = epilogues[turn];
        Values totals(planes);
        for (int plane = 0; plane < planes; ++plane)
          totals[plane] = b_.variable(scalar_of(dtype),
                                      KernelBuilder::element(partials, result + plane * plane_size), "total");
        epilogue.set_totals(reduction_, totals);
        b_.loop(t_.partials() - 1, planes > 1 ? 16 : fully, [&](const Value& i) {
          Values others(planes);
          for (int plane = 0; plane < planes; ++plane)
            others[plane] =
                b_.let(KernelBuilder::element(partials, (i + 1) * pitch + result + plane * plane_size));
          merge(b_, epilogue.totals(reduction_), others);
        });
        finish(epilogue, patches[turn]);
      });
    }
  }

  void finish(Expressions& epilogue, const Patch& patch) {
    std::vector<Output> outputs;
    for (size_t i = 0; i < site_.outputs.size(); ++i) {
      for (const Buffer& buffer : site_.outputs[i]) outputs.push_back({nest_.results[i], buffer});
    }
    const Shape strides = row_major_strides(nest_.domain());
    const auto address = [&](const Point& point) {
      Value sum = 0;
      for (int loop = 0; loop < nest_.rank; ++loop) {
        const int own = (n_ + loop) % nest_.rank;  // the last loop first
        sum = sum + epilogue.index(own, point) * b_.size(strides[own]);
      }
      return sum;
    };
    const Tiled &m = patch.shape[0], &n = patch.shape[1];
    write_epilogue(b_, epilogue, outputs,
                   {.steps = {m.steps, n.steps, 1},
                    .run_axis = 1,
                    .run = n.divides ? n.steps : 1,
                    .address = address,
                    .is_inside = [&](const Point& point) {
                      return patch.step_valid[0][point[0]] && patch.step_valid[1][point[1]];
                    }});
  }

  KernelBuilder& b_;
  const StagePlan& plan_;
  const StageSite& site_;
  const Nest& nest_;
  const Tiling& t_;
  int m_, n_;
  ExprId reduction_ = no_expr;
  Value own_;  // the thread's number within the stage
  Value first_n_, first_m_, first_rest_;
};

}  // namespace

int64_t StagePlan::scratch_bytes() const {
  if (shared_tiles) return shared_tiles->shared_bytes;
  if (tiling.partials() == 1) return 0;
  return round_up(int64_t{tiling.partials()} * (tiling.results() + 1) * total_bytes(*operation->nest()), 16);
}

void build_tiled(KernelBuilder& b, const StagePlan& plan, const StageSite& site) {
  TiledNest nest(b, plan, site);
  plan.thread_per_row ? nest.build_by_rows() : b.scope([&] { nest.build(); });
}

}  // namespace weft::gpu
