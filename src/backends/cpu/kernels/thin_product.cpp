#include "backends/cpu/kernels/thin_product.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/kernels/tiled.hpp"
#include "backends/cpu/simd/product_kernels.hpp"
#include "backends/cpu/simd/thin_kernels.hpp"

namespace weft::cpu {
namespace {

// Summing a slice at a time keeps long sums accurate.
constexpr int64_t thin_slice_depth = 4096;

class ThinProduct final : public Tiled {
 public:
  ThinProduct(const PlacedNest& placed, ProductShape product, Resources& resources)
      : Tiled(std::move(product), resources),
        sweeps_(shape().columns.b == 1),
        multiply_(sweeps_ ? thin_kernels(shape().b.dtype).sweep : thin_kernels(shape().b.dtype).dots),
        pack_a_(product_kernels(shape().a.dtype).pack) {
    const int64_t lanes = resources.simd.lanes(shape().dtype), size = itemsize(shape().dtype);
    const int64_t column_unit = max_width * lanes, block_bytes = resources.target.cache(0.125);
    a_row_ = (ceil_div(std::min(shape().depth.extent, thin_slice_depth), lanes) | 1) * lanes;
    sums_at_ = shape().rows.extent * a_row_ * size;
    // A block's width is rounded up to whole units.
    const int64_t sums_bytes = sweeps_ ? block_bytes + shape().rows.extent * column_unit * size : 0;
    prepare(placed,
            {.column_unit = column_unit,
             .block_bytes = block_bytes,
             .rows_of_overhead = 100,
             .own_bytes = sums_at_ + sums_bytes},
            resources);
  }

  std::string describe() const override {
    return fmt::format("thin product: {} x ({} x {} x {}) {}", shape().batch_count(), shape().rows.extent,
                       shape().columns.extent, shape().depth.extent, describe_blocks());
  }

 private:
  void fill(const Block& block, Table /*table*/, std::byte* memory) const override {
    const ir::Contraction::Axis& axis = shape().depth;
    for (int64_t k = 0; k < axis.extent; k += thin_slice_depth) {
      const int64_t depth = std::min(thin_slice_depth, axis.extent - k);
      pack_a_(block.a + k * axis.a * itemsize(shape().a.dtype), shape().rows.a, axis.a, block.rows, depth,
              memory, a_row_);
      multiply_({.a = memory,
                 .a_row = a_row_,
                 .b = block.b + k * axis.b * itemsize(shape().b.dtype),
                 .b_pitch = sweeps_ ? axis.b : shape().columns.b,
                 .c = block.values,
                 .c_row = block.values_row,
                 .rows = block.rows,
                 .columns = block.columns,
                 .depth = depth,
                 .accumulate = k > 0,
                 .sums = memory + sums_at_});
    }
  }

  bool sweeps_;
  decltype(ThinKernels::sweep) multiply_;
  decltype(ProductKernels::pack) pack_a_;
  int64_t a_row_ = 0, sums_at_ = 0;
};

}  // namespace

DividedPtr multiply_thin(const PlacedNest& placed, ProductShape shape, Resources& resources) {
  return std::make_unique<ThinProduct>(placed, std::move(shape), resources);
}

}  // namespace weft::cpu
