#include "backends/gpu/tiles/rows.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace weft::gpu {
namespace {

using namespace ir;

// Shared memory is given out in tiles of 64 by 64.
constexpr int64_t slot_bytes = 8192;

class RowsPlanner {
 public:
  explicit RowsPlanner(const Graph& definition) : graph_(definition) {
    plan_.rows = graph_.nodes[0].operation->outputs[0].shape[0];
    for (const Node& node : graph_.nodes) add_step(node);
    for (RowsPlan::Step& step : plan_.steps) {
      if (step.kind != RowsPlan::Step::column_sum || graph_.values[step.reads[0]].dtype != plan_.dtype ||
          plan_.values.at(step.reads[0]).width == 1)
        continue;
      step.kind = RowsPlan::Step::outer_sum;
      plan_.values.at(step.reads[0]).is_shared = true;
    }
    plan_.ones_start = plan_.common_bytes;
    plan_.common_bytes += 1024;
    place_copies();
  }

  std::optional<RowsPlan> fitted(const Target& target) && {
    constexpr int64_t most_registers = 255, other_registers = 32;
    const int64_t registers = other_registers + held_registers() + passing_registers();
    const auto at_once = [&](int groups) {
      return std::min(target.shared_bytes / (plan_.common_bytes + groups * plan_.group_bytes + 1024),
                      65536 / (registers * groups * group_threads));
    };
    // Warpgroups that share a block also share its barriers.
    plan_.groups = at_once(1) < 2 && at_once(2) > 0 ? 2 : 1;
    plan_.blocks_at_once = static_cast<int>(std::min<int64_t>(at_once(plan_.groups), 4));
    if (registers > most_registers || plan_.blocks_at_once == 0) return std::nullopt;
    return std::move(plan_);
  }

 private:
  void add_step(const Node& node) {
    const Nest& nest = *node.operation->nest();
    const Type& type = node.operation->outputs[0];
    RowsPlan::Step step{.node = &node, .stage = stage_};
    for (const Read& read : nest.reads) {
      if (plan_.values.contains(node.inputs[read.input])) step.reads.push_back(node.inputs[read.input]);
    }
    for (const ValueId value : step.reads) {
      plan_.values.at(value).last_use = plan_.steps.size();
      ++plan_.values.at(value).readers;
    }
    if (type.shape[0] != plan_.rows) {
      step.kind = type.shape.size() == 2 ? RowsPlan::Step::column_sum : RowsPlan::Step::outer_sum;
      if (step.kind == RowsPlan::Step::outer_sum) {
        for (const ValueId value : step.reads) plan_.values.at(value).is_shared = true;
        step.turns =
            outer_registers(type.shape[2], type.shape[1]) < outer_registers(type.shape[1], type.shape[2]);
      }
      return plan_.steps.push_back(step);
    }
    const ExprId sum = nest.reductions.empty() ? no_expr : outer_reductions(nest)[0];
    const std::vector<bool> is_inside =
        used_by(nest, sum == no_expr ? std::vector<ExprId>() : std::vector{sum});
    for (ExprId id = 0; id < std::ssize(is_inside); ++id) {
      if (is_inside[id] && nest.code[id].op == Op::read &&
          plan_.values.contains(node.inputs[nest.read_at(id).input]))
        step.kind = nest.rank == 2 ? RowsPlan::Step::layer : RowsPlan::Step::reduction;
    }
    if (step.kind == RowsPlan::Step::layer)
      add_weights(step, Factor(node, nest.code[nest.code[sum].args[0]].args[1], {}, 1, 2), type.shape[1]);
    plan_.values[node.outputs[0]] = {.width = type.shape[1], .stage = stage_, .last_use = plan_.steps.size()};
    plan_.steps.push_back(step);
  }

  // The backward pass takes the same weights, turned.
  void add_weights(RowsPlan::Step& step, const Factor& factor, int64_t count) {
    ++stage_;
    plan_.dtype = factor.dtype;
    Factor turned = factor;
    std::swap(turned.stride, turned.depth_stride);
    turned.depth = count;
    for (step.weights = 0; step.weights < std::ssize(plan_.weights); ++step.weights) {
      const RowsPlan::Weights& known = plan_.weights[step.weights];
      step.turns = known.factor == turned && known.count == factor.depth;
      if (step.turns || (known.factor == factor && known.count == count)) return;
    }
    SharedMatrix matrix = factor.tile(static_cast<int>(round_up(count, 16)));
    matrix.start = std::exchange(plan_.common_bytes, plan_.common_bytes + matrix.bytes());
    plan_.weights.push_back({factor, count, matrix});
  }

  static int64_t outer_registers(int64_t rows, int64_t columns) {
    return ceil_div(rows, group_rows) * round_up(columns, 8) / 2;
  }

  bool needs_copy(ValueId value) const {
    const RowsPlan::Row& row = plan_.values.at(value);
    const bool is_stored = std::ranges::count(graph_.outputs, value) > 0 && row.width % 8 == 0;
    return graph_.values[value].dtype == plan_.dtype && row.width > 1 &&
           (row.is_shared || is_stored || plan_.steps[row.last_use].stage > row.stage + 1);
  }

  // What other warps have read is free only after the next barrier.
  void place_copies() {
    std::vector<ValueId> slots;
    std::set<ValueId> unseen, retired;
    const auto release = [&](ValueId value) { std::ranges::replace(slots, value, no_value); };
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      RowsPlan::Step& step = plan_.steps[i];
      step.synchronises =
          step.kind == RowsPlan::Step::outer_sum &&
          std::ranges::any_of(step.reads, [&](ValueId value) { return unseen.contains(value); });
      if (step.synchronises) {
        unseen.clear();
        std::ranges::for_each(std::exchange(retired, {}), release);
      }
      const ValueId result = step.node->outputs[0];
      if (plan_.values.contains(result) && needs_copy(result)) {
        const int64_t count = ceil_div(plan_.values.at(result).width, 64);
        auto first = std::search_n(slots.begin(), slots.end(), count, no_value) - slots.begin();
        slots.resize(std::max<size_t>(slots.size(), first + count));
        std::fill_n(slots.begin() + first, count, result);
        plan_.values.at(result).start = first * slot_bytes;
        unseen.insert(result);
      }
      for (const auto& [value, row] : plan_.values) {
        if (row.last_use == i) row.is_shared ? void(retired.insert(value)) : release(value);
      }
    }
    plan_.group_bytes = std::ssize(slots) * slot_bytes;
  }

  int64_t held_registers() const {
    int64_t total = 0;
    for (const RowsPlan::Step& step : plan_.steps) {
      const Shape& shape = step.node->operation->outputs[0].shape;
      if (step.kind == RowsPlan::Step::column_sum) total += round_up(shape[1], 8) / 4;
      if (step.kind == RowsPlan::Step::outer_sum)
        total += shape.size() == 2 ? outer_registers(shape[1], 1)
                                   : outer_registers(shape[step.turns ? 2 : 1], shape[step.turns ? 1 : 2]);
    }
    return total;
  }

  int64_t passing_registers() const {
    std::map<ValueId, size_t> last_held;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      for (const ValueId value : plan_.steps[i].reads) {
        if (plan_.steps[i].kind != RowsPlan::Step::outer_sum &&
            !plan_.values.at(value).is_reloaded(plan_.steps[i]))
          last_held[value] = i;
      }
    }
    int64_t most = 0;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const ValueId result = plan_.steps[i].node->outputs[0];
      int64_t total = plan_.values.contains(result) ? plan_.values.at(result).columns() / 2 : 0;
      for (const auto& [value, last] : last_held) {
        const RowsPlan::Row& row = plan_.values.at(value);
        if (value < result && last >= i)
          total += row.width == 1 ? 2 : row.columns() / (graph_.values[value].dtype == plan_.dtype ? 4 : 2);
      }
      most = std::max(most, total);
    }
    return most;
  }

  const Graph& graph_;
  RowsPlan plan_;
  int stage_ = 0;
};

}  // namespace

std::optional<ColumnRead> column_read(const Nest& nest, ExprId id, int64_t width) {
  const Read& read = nest.read_at(id);
  const auto [offset, strides, indirect] = strided_address(nest, read);
  const ColumnRead found{offset, strides.size() > 1 && strides[1] == 1};
  Shape wanted(strides.size());
  wanted[0] = width;
  if (found.moves) wanted[1] = 1;
  if (strides != wanted || !indirect.empty()) return std::nullopt;
  if (!read.padded)
    return offset >= 0 && offset + (found.moves ? nest.extents[1] : 1) <= width ? std::optional(found)
                                                                                : std::nullopt;
  bool pads_columns = found.moves && read.view.back() == width && read.subscripts.back().constant == offset &&
                      read.subscripts.back().terms.size() == 1;
  for (size_t axis = 0; axis + 1 < read.view.size(); ++axis)
    pads_columns = pads_columns && stays_within(nest, read.subscripts[axis], read.view[axis]);
  return pads_columns ? std::optional(found) : std::nullopt;
}

std::optional<RowsPlan> plan_rows(const Graph& definition, const Target& target) {
  return RowsPlanner(definition).fitted(target);
}

}  // namespace weft::gpu
