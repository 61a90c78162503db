// The library sums each block of a product, so the rest of the nest still applies while that is in the cache.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "backends/cpu/onednn/kernels.hpp"
#include "backends/cpu/onednn/primitive.hpp"

namespace weft::cpu::onednn {
namespace {

class LibraryProduct final : public Tiled {
 public:
  LibraryProduct(const PlacedNest& placed, const ProductShape& product, Resources& resources)
      : Tiled(product, resources) {
    // The library's order of summation may follow a block's shape.
    prepare(placed,
            {.column_unit = 64, .block_bytes = 288 << 10, .rows_of_overhead = 30, .has_fixed_blocks = true},
            resources);
    const ProductShape& s = shape();
    const Block whole = first_block();
    for (const int64_t rows : {whole.rows, s.rows.extent % whole.rows}) {
      for (const int64_t columns : {whole.columns, s.columns.extent % whole.columns}) {
        if (rows == 0 || columns == 0) continue;
        primitives_[{rows, columns}] =
            Primitive::product(strided_layout(s.a.dtype, {rows, s.depth.extent}, {s.rows.a, s.depth.a}),
                               strided_layout(s.b.dtype, {s.depth.extent, columns}, {s.depth.b, s.columns.b}),
                               strided_layout(s.dtype, {rows, columns}, {whole.values_row, 1}));
      }
    }
  }

  bool can_run() const {
    return std::ranges::all_of(primitives_, [](const auto& entry) { return entry.second.has_value(); });
  }

  std::string describe() const override {
    return fmt::format("product: {} x ({} x {} x {}) by oneDNN's {} {}", shape().batch_count(),
                       shape().rows.extent, shape().columns.extent, shape().depth.extent,
                       primitives_.rbegin()->second->name(), describe_blocks());
  }

 private:
  void fill(const Block& block, Table /*table*/, std::byte* /*own_memory*/) const override {
    const Primitive& primitive = *primitives_.at({block.rows, block.columns});
    primitive.run({{source, block.a}, {weights, block.b}, {destination, block.values}},
                  scratch_memory(Scratch::own, primitive.scratch_bytes()));
  }

  std::map<std::pair<int64_t, int64_t>, std::optional<Primitive>> primitives_;  // by rows and columns
};

}  // namespace

std::unique_ptr<Tiled> multiply(const PlacedNest& placed, const ProductShape& shape, Resources& resources) {
  auto product = std::make_unique<LibraryProduct>(placed, shape, resources);
  return product->can_run() ? std::move(product) : nullptr;
}

}  // namespace weft::cpu::onednn
