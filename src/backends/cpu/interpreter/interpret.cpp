#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/run/routine.hpp"
#include "backends/cpu/run/threads.hpp"

namespace weft::cpu {
namespace {

// Where steps make no tail calls, as under a sanitizer, each takes room on the stack.
constexpr size_t most_joined_steps = 400;

// Parts are ranges of one loop of the domain, so each result is computed just as on one thread.
class Interpreted final : public Divided {
 public:
  Interpreted(const PlacedNest& placed, const LanePlanner& planner, bool stores, Resources& resources)
      : Divided(resources), is_in_rows_(placed.split.loop >= 0) {
    const LanePlanner::Choice choice = planner.for_domain();
    // The loop that is split cannot lie within a row.
    const int lane_loop = choice.holds_rows ? std::max(choice.loop, placed.split.loop) : choice.loop;
    if (choice.holds_rows)
      row_ = static_cast<int>(element_count(placed.nest().domain().subspan(lane_loop + 1)));
    LowerOptions options{.lane_loop = lane_loop,
                         .holds_rows = choice.holds_rows,
                         .block_lanes = planner.block_lanes() / row_ * row_,
                         .stores = stores};
    const int wanted = resources.plan_parts(choice.cycles, placed.split.most_parts);
    if (is_in_rows_) {
      split_loop_ = placed.split.loop;
      step_ = placed.split.step;
      steps_ = ceil_div(placed.nest().extents[split_loop_], step_);
      set_parts(steps_);
    } else if (wanted > 1) {
      split(placed.nest(), planner, wanted, options);
    }
    if (parts() > 1) options.ranged = ir::only_loop(split_loop_);
    if (parts() > 1 && split_loop_ == options.lane_loop)
      options.block_lanes = block_lanes_within(step_, planner.block_lanes(), row_);
    code_ = lower(placed, planner, options, resources);
    description_ = fmt::format(
        "interpreter: {} steps{}{}", code_.size(),
        lane_loop < 0 ? ""
                      : fmt::format(", axis {}{} on the lanes", lane_loop, row_ > 1 ? " and its rows" : ""),
        is_in_rows_ ? "" : fmt::format(", {} thread(s)", parts()));
  }

  void run_part(Table table, int64_t part) const override {
    if (is_in_rows_) {
      set_range(table, split_loop_, part * step_, (part + 1) * step_);
    } else if (parts() > 1) {
      set_range(table, split_loop_, part_start(steps_, parts(), part) * step_,
                part_start(steps_, parts(), part + 1) * step_);
    }
    resources().simd.enter(code_.data(), table);
  }

  std::string describe() const override { return description_; }

  DividedPtr joined(const Routine& next) const override {
    const auto* other = dynamic_cast<const Interpreted*>(&next);
    if (other == nullptr || parts() > 1 || other->parts() > 1 || code_.size() > most_joined_steps)
      return nullptr;
    auto both = std::make_unique<Interpreted>(*this);
    both->code_.pop_back();
    both->code_.insert(both->code_.end(), other->code_.begin(), other->code_.end());
    both->description_ += "\n" + other->description_;
    return both;
  }

 private:
  // Takes the outermost loop that splits evenly enough, or else the longest.
  void split(const ir::Nest& nest, const LanePlanner& planner, int wanted, const LowerOptions& options) {
    // A block whose lanes are reduced one after another loses nothing by being short.
    const auto is_lane_by_lane = [&](ir::ExprId id) {
      return planner.for_reduction(id, options.lane_loop).loop != options.lane_loop;
    };
    const int shortest = std::ranges::any_of(ir::outer_reductions(nest), is_lane_by_lane)
                             ? 1
                             : std::max(1, options.block_lanes / row_ / max_width);
    const int loops = options.holds_rows ? options.lane_loop + 1 : nest.rank;
    for (int loop = 0; loop < loops && steps_ < 4 * wanted; ++loop) {
      int64_t step = loop == options.lane_loop ? options.block_lanes / row_ : 1;
      while (step > shortest && nest.extents[loop] / step < wanted) step /= 2;
      if (const int64_t steps = ceil_div(nest.extents[loop], step); steps > steps_) {
        split_loop_ = loop;
        step_ = step;
        steps_ = steps;
      }
    }
    set_parts(std::min<int64_t>(wanted, steps_));
  }

  bool is_in_rows_;
  Code code_;
  std::string description_;
  int row_ = 1;  // the lanes for each step of their loop
  int split_loop_ = 0;
  int64_t step_ = 1, steps_ = 1;
};

}  // namespace

DividedPtr interpret(const PlacedNest& placed, const LanePlanner& planner, bool stores,
                     Resources& resources) {
  return std::make_unique<Interpreted>(placed, planner, stores, resources);
}

}  // namespace weft::cpu
