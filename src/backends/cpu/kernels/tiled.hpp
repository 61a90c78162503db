// Runs a nest that has one part which is computed faster a block at a time.
//
// The domain is cut into blocks. The kernel fills a block with that part, and the interpreter applies the
// rest of the nest, the epilogue, while the block is in the cache.
#pragma once

#include "backends/cpu/kernels/product_shape.hpp"
#include "backends/cpu/run/routine.hpp"

namespace weft::cpu {

class Tiled : public Divided {
 public:
  static constexpr int64_t most_block_rows = 264;

  void run_part(Table table, int64_t part) const final;
  /// About how long the kernel takes for all the blocks, on one thread. No stride may be negative.
  double seconds() const;

 protected:
  struct Needs {
    int64_t column_unit;      // blocks start on multiples of it
    int64_t block_bytes;      // at most
    double rows_of_overhead;  // what starting a block's columns costs, in rows
    int64_t own_bytes;        // for the kernel, at the start of the tile memory
    bool has_fixed_blocks;    // whatever the number of threads
  };
  struct Block {
    const std::byte* a;
    const std::byte* b;
    int64_t position;  // of the first element in the domain
    std::byte* values;
    int64_t values_row;  // in elements; a row has room for whole vectors if there is an epilogue
    int64_t rows, columns, first_row;
  };

  Tiled(ProductShape shape, const Resources& resources) : Divided(resources), shape_(std::move(shape)) {}
  /// For the derived constructor to call.
  void prepare(const PlacedNest& placed, const Needs& needs, Resources& resources);
  virtual void fill(const Block& block, Table table, std::byte* own_memory) const = 0;

  const ProductShape& shape() const { return shape_; }
  /// Without its addresses.
  Block first_block() const;
  std::string describe_blocks() const;
  /// For code that goes through one block, with the kernel's part as given.
  LowerOptions block_options(const PlacedNest& placed, const LanePlanner& planner) const;

 private:
  void cut_into_blocks(const Needs& needs, int wanted_parts);
  /// Of the axis, in one of the given stretches or else in all.
  int64_t reach(const ProductShape::Axis& axis) const {
    return axis.loop >= 0 && axis.loop == split_.loop ? split_.step : axis.extent;
  }
  int64_t batches_in_reach() const;
  void run_block(Table table, int64_t number, int64_t origin) const;

  ProductShape shape_;
  Split split_;
  Operand output_;
  int64_t block_rows_ = 0, block_columns_ = 0, blocks_ = 0;
  int64_t values_at_ = 0, values_row_ = 0;
  Code epilogue_;
};

}  // namespace weft::cpu
