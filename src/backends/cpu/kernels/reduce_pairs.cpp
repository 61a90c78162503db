// Runs a reduction over pairs: the operands of each block are copied to suit the register tiles, a slice of
// the depth at a time.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/pair_shape.hpp"
#include "backends/cpu/kernels/tiled.hpp"
#include "backends/cpu/simd/product_kernels.hpp"

namespace weft::cpu {
namespace {

constexpr int64_t most_depth = PairBlock::most_depth;
constexpr int64_t most_columns = PairBlock::most_columns;

class Pairs final : public Tiled {
 public:
  Pairs(const PlacedNest& placed, PairShape pairs, Resources& resources)
      : Tiled(pairs.frame, resources),
        pairs_(std::move(pairs)),
        kernels_(pair_kernels(pairs_.term, pairs_.turned, shape().dtype)),
        pack_(product_kernels(shape().dtype).pack),
        size_(itemsize(shape().dtype)) {
    const int64_t rows = round_up(std::min(most_block_rows, shape().rows.extent), kernels_.tile_rows);
    int64_t own_bytes = 0;
    for (const PairOperand& operand : pairs_.operands) {
      const Plane plane = pairs_.plane(operand);
      copies_at_[operand.place] = own_bytes;
      own_bytes +=
          (plane == Plane::kj ? most_depth : rows) * (plane == Plane::ik ? most_depth : most_columns) * size_;
    }
    prepare(placed,
            {.column_unit = kernels_.tile_columns,
             .block_bytes = most_block_rows * most_columns * itemsize(float32),
             .rows_of_overhead = 4,
             .own_bytes = own_bytes},
            resources);
  }

  std::string describe() const override {
    return fmt::format("pairs: {} x ({} x {} x {}) {}{}", shape().batch_count(), shape().rows.extent,
                       shape().columns.extent, shape().depth.extent, pairs_.turned ? "turned, " : "",
                       describe_blocks());
  }

 private:
  // A stretch of a loop, counted from the block's first element.
  struct Stretch {
    int loop;
    int64_t first, count;
  };
  struct Origin {
    Table table;
    int64_t position;
  };

  int64_t offset_of(const PairOperand& operand, int64_t position) const {
    const auto along = [&](const ProductShape::Axis& axis) {
      return position / axis.out % axis.extent * operand.strides[axis.loop];
    };
    int64_t offset = along(shape().rows) + along(shape().columns);
    for (const ProductShape::Axis& axis : shape().batches) offset += along(axis);
    return offset;
  }

  void copy(const PairOperand& operand, const Origin& origin, Stretch down, Stretch across, std::byte* to,
            int64_t to_row) const {
    const int64_t down_stride = operand.strides[down.loop];
    const int64_t across_stride = operand.strides[across.loop];
    const auto single = static_cast<float>(operand.constant);
    const void* from = shape().dtype == float32 ? static_cast<const void*>(&single) : &operand.constant;
    if (operand.first) {
      from = operand.first->as<std::byte>(origin.table) +
             (offset_of(operand, origin.position) + down.first * down_stride + across.first * across_stride) *
                 size_;
    }
    pack_(from, down_stride, across_stride, down.count, across.count, to, to_row);
    if (operand.negated) kernels_.negate(to, to_row, down.count, across.count);
  }

  // One strip for each column of tiles. Memory is quickest if a few of its rows are read from end to end.
  void copy_strips(const PairOperand& operand, const Origin& origin, Stretch slice, Stretch columns,
                   std::byte* to) const {
    const int64_t width = kernels_.tile_columns;
    const int64_t band = operand.strides[columns.loop] == 1 ? 16 : slice.count;
    for (int64_t k = 0; k < slice.count; k += band) {
      for (int64_t j = 0; j < columns.count; j += width) {
        copy(operand, origin, {slice.loop, slice.first + k, std::min(band, slice.count - k)},
             {columns.loop, columns.first + j, std::min(width, columns.count - j)},
             to + (j * most_depth + k * width) * size_, width);
      }
    }
  }

  void fill(const Block& block, Table table, std::byte* memory) const override {
    for (int64_t column = 0; column < block.columns; column += most_columns) {
      fill_columns(block, {table, block.position},
                   {shape().columns.loop, column, std::min(most_columns, block.columns - column)}, memory);
    }
  }

  void fill_columns(const Block& block, const Origin& origin, Stretch columns, std::byte* memory) const {
    const Stretch rows{shape().rows.loop, 0, block.rows};
    PairBlock work{.results = block.values + columns.first * size_,
                   .results_row = block.values_row,
                   .rows = block.rows,
                   .columns = columns.count};
    for (size_t place = 0; place < copies_at_.size(); ++place)
      work.operands[place] = memory + copies_at_[place];
    for (int64_t k = 0; k < shape().depth.extent; k += most_depth) {
      const Stretch slice{pairs_.depth_loop, k, std::min(most_depth, shape().depth.extent - k)};
      for (const PairOperand& operand : pairs_.operands) {
        const Plane plane = pairs_.plane(operand);
        std::byte* to = memory + copies_at_[operand.place];
        if (plane == Plane::ij && k == 0) copy(operand, origin, rows, columns, to, most_columns);
        if (plane == Plane::ik) copy(operand, origin, rows, slice, to, most_depth);
        if (plane == Plane::kj) copy_strips(operand, origin, slice, columns, to);
      }
      work.depth = slice.count;
      work.accumulate = k > 0;
      kernels_.reduce(work);
    }
  }

  PairShape pairs_;
  PairKernels kernels_;
  decltype(ProductKernels::pack) pack_;
  int64_t size_;
  std::array<int64_t, 4> copies_at_{};
};

}  // namespace

DividedPtr reduce_pairs(const PlacedNest& placed, double cycles_to_beat, Resources& resources) {
  std::optional<PairShape> shape = shape_pairs(placed, resources.simd);
  if (!shape || shape->frame.cycles > cycles_to_beat) return nullptr;
  return std::make_unique<Pairs>(placed, std::move(*shape), resources);
}

}  // namespace weft::cpu
