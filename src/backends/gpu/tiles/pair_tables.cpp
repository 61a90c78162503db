#include "backends/gpu/tiles/pair_tables.hpp"

#include <algorithm>
#include <utility>

namespace weft::gpu {

using namespace ir;

Expressions PairTable::fresh(const TileShape& shape) const {
  Expressions values(b_, nest_, inputs_, shape);
  values.serve_tensor_cores();
  for (int loop = 0; loop < form_.row_loop(); ++loop) values.bind(loop, {place_.batch[loop]});
  return values;
}

PairTable::PairTable(KernelBuilder& b, const PairsForm& form, const compiler::Stage& stage, size_t step,
                     const PairPlace& place, int tile_columns, int64_t& used)
    : b_(b),
      form_(form),
      step_(step),
      nest_(form.steps[step].nest()),
      place_(place),
      tile_columns_(tile_columns),
      inputs_(buffers_of(b, stage, *form.steps[step].node)),
      of_rows_(fresh({place.rows.tiled})) {
  const std::vector<LoopSet> free = free_loops(nest_);
  const LoopSet row = only_loop(form.row_loop()), column = only_loop(form.column_loop());
  std::vector<bool> is_inner(free.size()), reads_column(free.size()), meets_row(free.size());
  for (ExprId id = 0; id < std::ssize(free); ++id) {
    const bool is_read = nest_.code[id].op == Op::read;
    is_inner[id] = is_read && !form.is_input(form.steps[step].node->inputs[nest_.read_at(id).input]);
    reads_column[id] = is_read && (free[id] & column) != 0;
    for_each_argument(nest_, id, [&](ExprId argument) {
      is_inner[id] = is_inner[id] || is_inner[argument];
      reads_column[id] = reads_column[id] || reads_column[argument];
      meets_row[argument] = meets_row[argument] || (free[id] & row) != 0;
    });
  }
  std::vector<ExprId> fixed, staged;
  for (ExprId id = 0; id < std::ssize(free); ++id) {
    if (is_inner[id]) continue;
    const int64_t bytes = round_up(tile_columns * itemsize(nest_.code[id].dtype), 16);
    if ((free[id] & column) == 0) {
      fixed.push_back(id);
    } else if ((free[id] & row) != 0) {
      if (nest_.code[id].op == Op::read) pair_reads_[id] = {};
    } else if (reads_column[id] && meets_row[id] && used + bytes <= column_value_bytes) {
      staged.push_back(id);
      of_columns_.emplace_back(id, std::exchange(used, used + bytes));
    }
  }
  const std::vector<bool> is_staged = used_by(nest_, staged);
  for (ExprId id = 0; id < std::ssize(free); ++id) {
    if (is_staged[id] && nest_.code[id].op == Op::read) column_reads_.push_back(id);
  }
  of_rows_.bind(form.row_loop(), place.rows.clamped, place.rows.indices);
  of_rows_.write(fixed);
}

std::function<void(const Matrices&, const Value&)> PairTable::load_columns(const Value& first) const {
  Expressions values = fresh({});
  const Value own = field(thread(), 1, tile_columns_);
  if (!of_columns_.empty())
    values.bind(form_.column_loop(), {b_.index(least(first + own, b_.size(form_.columns) - 1))});
  values.write(column_reads_);
  return [this, own, values](const Matrices& matrices, const Value& start) mutable {
    for (const auto& [id, offset] : of_columns_) {
      values.write({id});
      const DType dtype = nest_.code[id].dtype;
      b_.store(matrices.memory(dtype), (start + offset) / itemsize(dtype) + own, {values.at(id, {})},
               thread() < tile_columns_);
    }
  };
}

void PairTable::load_pairs(const FragmentAxis& columns) {
  Expressions values = of_rows_;
  values.retile(1, columns.tiled);
  values.bind(form_.column_loop(), columns.clamped);
  for (auto& [id, tile] : pair_reads_) {
    values.write({id});
    tile = values.tile(id);
  }
}

Expressions PairTable::on_tile(const Matrices& matrices, const FragmentAxis& columns, const Value& start,
                               std::span<const PairMask> masks) const {
  Expressions values = of_rows_;
  values.retile(1, columns.tiled);
  values.bind(form_.column_loop(), columns.clamped, columns.indices);
  for (const auto& [id, tile] : pair_reads_) values.tile(id) = tile;
  for (const auto& [id, offset] : of_columns_) {
    const DType dtype = nest_.code[id].dtype;
    const Buffer memory = matrices.memory(dtype);
    const Value first = b_.index((start + offset) / itemsize(dtype) + field(thread(), 1, 4) * 2);
    for (int step = 0; step < columns.tiled.steps; step += 2)
      std::ranges::copy(b_.load(memory, first + 4 * step, 2), values.tile(id).values.begin() + step);
  }
  for (const PairMask& mask : masks) {
    if (mask.step == step_) values.tile(mask.condition) = {.values = {truth(!mask.hides)}};
  }
  return values;
}

}  // namespace weft::gpu
