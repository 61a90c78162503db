#include "backends/gpu/panels.hpp"

#include <algorithm>
#include <deque>

namespace weft::gpu {
namespace {

using namespace ir;

constexpr int panel_run = PanelPlan::run;

// Each panel has two halves. While the threads work on one, the next steps of k travel through their
// registers to the other, so one barrier a turn is enough.
class PanelWriter {
 public:
  PanelWriter(Writer& out, const StagePlan& stage, const PanelPlan& plan,
              const std::array<std::string, 2>& first, const std::vector<Strip>& strips)
      : out_(out),
        stage_(stage),
        plan_(plan),
        nest_(*stage.operation->nest()),
        first_(first),
        strips_(strips) {
    int64_t offset = stage.scratch_offset;
    for (const int side : {0, 1}) {
      for (const ExprId id : plan.sides[side].panels) {
        const DType dtype = nest_.code[id].dtype;
        const Storage storage{.pointer = out.new_name("panel"), .dtype = dtype, .shared = true};
        out.place_in_shared(storage, offset);
        offset += int64_t{2} * plan.depth * plan.sides[side].pitch() * itemsize(dtype);
        share_out(panels_.emplace_back(Panel{id, side, storage, reads_of(id)}));
      }
    }
  }

  void write() {
    const int64_t length = nest_.extents[plan_.k];
    for (Parcel& parcel : parcels_) fetch(parcel, "0");
    for (const Strip& strip : strips_) strip.values->start(reduction_);
    const std::string turn = out_.open_loop(out_.size(ceil_div(length, plan_.depth)), 1);
    const std::string first_k = out_.let("Index", fmt::format("{} * {}", turn, plan_.depth));
    const std::string half = out_.let("Index", fmt::format("({} & 1) * {}", turn, plan_.depth));
    const std::string left = out_.let("Index", fmt::format("{} - {}", out_.size(length), first_k));
    for (const Parcel& parcel : parcels_) fill(parcel, first_k, half);
    out_.barrier();
    out_.open("if ({} > {})", left, plan_.depth);
    for (Parcel& parcel : parcels_) fetch(parcel, fmt::format("{} + {}", first_k, plan_.depth));
    out_.close();

    const bool ends_early = out_.sizes_as_arguments() || length % plan_.depth != 0;
    if (ends_early) {
      out_.open("if ({} < {})", left, plan_.depth);
      take_steps(left, 1, first_k, half);
      out_.close();
      out_.open("else");
    }
    take_steps(std::to_string(plan_.depth), plan_.unroll, first_k, half);
    if (ends_early) out_.close();
    out_.close();
    release_totals();
  }

 private:
  struct Panel {
    ExprId id;
    int side;
    Storage storage;
    std::vector<ExprId> reads;  // that vary along k

    int width() const { return static_cast<int>(16 / itemsize(storage.dtype)); }
  };
  // A run of a panel's elements that this thread moves in every turn.
  struct Parcel {
    const Panel& panel;
    Tile tile;
    std::string row, column, condition;
    std::vector<std::string> registers;  // for each read, at each of its points
  };

  std::vector<ExprId> reads_of(ExprId panel) const {
    const std::vector<bool> used = used_by(nest_, {panel});
    std::vector<ExprId> reads;
    for (ExprId id = 0; id <= panel; ++id) {
      if (used[id] && nest_.code[id].op == Op::read && (free_[id] & only_loop(plan_.k)) != 0)
        reads.push_back(id);
    }
    return reads;
  }

  // Runs lie as the input does, which transposes it for free.
  void share_out(const Panel& panel) {
    const PanelPlan::Side& side = plan_.sides[panel.side];
    const bool along_k = std::ranges::none_of(panel.reads, [&](ExprId id) {
      return std::abs(strided_address(nest_, nest_.read_at(id)).strides[side.loop]) == 1;
    });
    const auto tiled = [&](int loop, bool runs) {
      return runs ? Tiled{loop, panel_run, nest_.extents[loop] % panel_run == 0} : Tiled{loop};
    };
    const int runs = side.span() * plan_.depth / panel_run;
    const int abreast = (along_k ? plan_.depth : side.span()) / panel_run;
    for (int done = 0; done < runs; done += block_threads) {
      const std::string within = out_.let("Index", fmt::format("(t & {}) * {}", abreast - 1, panel_run));
      const std::string across =
          out_.let("Index", fmt::format("((t & {}) >> {}) + {}", std::min(runs, block_threads) - 1,
                                        std::countr_zero(static_cast<unsigned>(abreast)), done / abreast));
      parcels_.push_back({.panel = panel,
                          .tile = {tiled(side.loop, !along_k), Tiled{}, tiled(plan_.k, along_k)},
                          .row = along_k ? within : across,
                          .column = along_k ? across : within,
                          .condition = runs < block_threads ? fmt::format("t < {}", runs) : ""});
    }
  }

  // Indices past the end are clamped, and what they fetch reaches no result.
  void bind(Expressions& values, const Tiled& tiled, std::string first, int span) {
    const std::string end = out_.size(nest_.extents[tiled.loop]);
    if (out_.sizes_as_arguments() || nest_.extents[tiled.loop] % span != 0)
      first = fmt::format("least({}, {} - {})", first, end, tiled.divides ? tiled.steps : 1);
    std::vector<std::string> indices{out_.let("Index", first)};
    for (int i = 1; i < tiled.steps; ++i) {
      const std::string next = fmt::format("({} + {})", indices[0], i);
      indices.push_back(tiled.divides ? next
                                      : out_.let("Index", fmt::format("least({}, {} - 1)", next, end)));
    }
    values.bind(tiled.loop, std::move(indices));
  }

  Expressions values_of(const Parcel& parcel, const std::string& first_k) {
    const int side = parcel.panel.side;
    Expressions values(out_, nest_, stage_.inputs, parcel.tile);
    for (int loop = 0; loop < nest_.rank; ++loop) values.bind(loop, {strips_[0].values->index(loop, {})});
    bind(values, parcel.tile[0], first_[side] + " + " + parcel.column, plan_.sides[side].span());
    bind(values, parcel.tile[2], first_k + " + " + parcel.row, plan_.depth);
    return values;
  }

  // Only starts the loads. What is computed from them waits for `fill`.
  void fetch(Parcel& parcel, const std::string& first_k) {
    Expressions values = values_of(parcel, first_k);
    values.write(parcel.panel.reads);
    size_t next = 0;
    for (const ExprId id : parcel.panel.reads) {
      for (const Point& point : values.points(id)) {
        if (next == parcel.registers.size()) {
          parcel.registers.push_back(
              out_.variable(value_type(nest_.code[id].dtype), values.at(id, point), "fetched"));
        } else {
          out_.line("{} = {};", parcel.registers[next], values.at(id, point));
        }
        ++next;
      }
    }
  }

  void fill(const Parcel& parcel, const std::string& first_k, const std::string& half) {
    const Panel& panel = parcel.panel;
    Expressions values = values_of(parcel, first_k);
    auto fetched = parcel.registers.begin();
    for (const ExprId id : panel.reads) {
      for (const Point& point : values.points(id)) values.at(id, point) = *fetched++;
    }
    values.write({panel.id});
    const int pitch = plan_.sides[panel.side].pitch();
    const bool along_k = parcel.tile[2].steps > 1;
    const int width = along_k ? 1 : panel.width();
    for (int i = 0; i < panel_run; i += width) {
      std::vector<std::string> pack;
      for (int j = i; j < i + width; ++j) pack.push_back(values.at(panel.id, {j, 0, j}));
      out_.store(panel.storage,
                 fmt::format("({} + {}) * {} + {} + {}", half, parcel.row, pitch, parcel.column,
                             along_k ? i * pitch : i),
                 pack, parcel.condition);
    }
  }

  void take_steps(const std::string& count, int unroll, const std::string& first_k, const std::string& half) {
    const std::string step = out_.open_loop(count, unroll);
    for (const Strip& strip : strips_) {
      Expressions values = *strip.values;
      for (const Panel& panel : panels_) {
        const std::string address = fmt::format("({} + {}) * {} + {}", half, step,
                                                plan_.sides[panel.side].pitch(), strip.offset[panel.side]);
        for (int i = 0; i < (panel.side == 0 ? plan_.sides[0].steps : panel_run);) {
          for (const std::string& value :
               out_.load(panel.storage, fmt::format("{} + {}", address, i), panel.width())) {
            values.at(panel.id, {i, i, 0}) = value;
            ++i;
          }
        }
      }
      values.bind(plan_.k, {fmt::format("({} + {})", first_k, step)});
      values.accumulate(reduction_);
    }
    out_.close();
  }

  // Totals that go straight into a vector store are tied to neighbouring registers, and ptxas then copies
  // them in every turn. Adding 0 unties them, and changes no sum that began at 0.
  void release_totals() {
    const DType dtype = nest_.code[reduction_].dtype;
    if (nest_.reduction_at(reduction_).combine != Op::add) return;
    for (const Strip& strip : strips_) {
      for (const Point& point : strip.values->points(reduction_))
        out_.combine(Op::add, dtype, strip.values->at(reduction_, point), out_.constant({}, dtype));
    }
  }

  Writer& out_;
  const StagePlan& stage_;
  const PanelPlan& plan_;
  const Nest& nest_;
  const std::vector<LoopSet> free_ = free_loops(nest_);
  ExprId reduction_ = outer_reductions(nest_).at(0);
  const std::array<std::string, 2>& first_;
  const std::vector<Strip>& strips_;
  std::deque<Panel> panels_;
  std::vector<Parcel> parcels_;
};

}  // namespace

Tiling panel_tiling(const Nest& nest, const PanelPlan& panels) {
  const auto& [m, n] = panels.sides;
  return {.tile = {Tiled{m.loop, m.steps, nest.extents[m.loop] % m.steps == 0},
                   Tiled{n.loop, n.steps, nest.extents[n.loop] % panel_run == 0}, Tiled{panels.k}},
          .threads_n = n.threads,
          .threads_m = m.threads,
          .blocks_n = ceil_div(nest.extents[n.loop], n.span()),
          .blocks_m = ceil_div(nest.extents[m.loop], m.span()),
          .blocks_rest = points(nest, domain_loops(nest) & ~only_loop(m.loop) & ~only_loop(n.loop))};
}

void reduce_through_panels(Writer& out, const StagePlan& plan, const std::array<std::string, 2>& first,
                           const std::vector<Strip>& strips) {
  if (plan.panels) PanelWriter(out, plan, *plan.panels, first, strips).write();
}

}  // namespace weft::gpu
