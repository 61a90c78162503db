// Runs a contraction: register tiles sum each block, a panel of columns and a slice of the depth at a time.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/thin_product.hpp"
#include "backends/cpu/kernels/tiled.hpp"
#include "backends/cpu/onednn/kernels.hpp"
#include "backends/cpu/run/autotune.hpp"
#include "backends/cpu/simd/product_kernels.hpp"

namespace weft::cpu {
namespace {

// A panel of b this deep stays near the core. Summing a slice at a time also keeps long sums accurate.
constexpr int64_t most_slice_depth = 256;

// Equal pieces of at most `most`, in multiples of `unit`.
int64_t even_piece(int64_t extent, int64_t most, int64_t unit) {
  return round_up(ceil_div(extent, ceil_div(extent, most)), unit);
}

class Product final : public Tiled {
 public:
  Product(const PlacedNest& placed, ProductShape product, Resources& resources)
      : Tiled(std::move(product), resources),
        kernels_(product_kernels(shape().b.dtype)),
        pack_a_(product_kernels(shape().a.dtype).pack),
        size_(itemsize(shape().dtype)),
        lanes_(resources.simd.lanes(shape().dtype)),
        slice_depth_(even_piece(shape().depth.extent, most_slice_depth, lanes_)),
        packed_a_at_(slice_depth_ * kernels_.panel_columns * size_) {
    find_streams(placed);
    const int64_t pitch = shape().depth.b * size_;
    fetches_b_ = streams_.empty() && shape().b.dtype == shape().dtype && shape().columns.b == 1 &&
                 pitch > kernels_.panel_columns * size_ &&
                 pitch * shape().depth.extent > resources.target.cache(0.5);
    const bool widens_a = shape().a.dtype != shape().dtype;
    prepare(placed,
            {.column_unit = kernels_.panel_columns,
             .block_bytes = resources.target.cache(streams_.empty() ? 0.5 : 0.25),
             .rows_of_overhead = shape().columns.b == 1 ? 3.0 : 10.0,
             .own_bytes =
                 packed_a_at_ + (widens_a ? round_up(most_block_rows, lanes_) * slice_depth_ * size_ : 0)},
            resources);
  }

  std::string describe() const override {
    return fmt::format("product: {} x ({} x {} x {}) {}", shape().batch_count(), shape().rows.extent,
                       shape().columns.extent, shape().depth.extent, describe_blocks());
  }

 private:
  struct Aids {
    std::byte* memory;  // for the packed b, and then for a widened a
    const intptr_t* lines;
  };

  // The large arrays that the epilogue reads element by element, such as an optimiser's state. They are
  // fetched while the sums are formed.
  void find_streams(const PlacedNest& placed) {
    const ir::Nest& nest = placed.nest();
    for (const ir::Read& read : nest.reads) {
      const bool has_sums_size = itemsize(placed.operation->inputs[read.input].dtype) == size_;
      if (has_sums_size && ir::is_aligned(nest, read)) streams_.push_back(placed.inputs[read.input]);
    }
    const int64_t bytes = element_count(nest.domain()) * size_ * std::ssize(streams_);
    if (bytes < resources().target.cache(0.5) || shape().columns.out != 1) streams_.clear();
  }

  // The cache lines of the streams under the block's first tile, one for each step of a slice.
  void list_lines(Table table, int64_t out, std::span<intptr_t> lines) const {
    size_t count = 0;
    for (const Operand stream : streams_) {
      for (int row = 0; row < kernels_.tile_rows; ++row) {
        const intptr_t first = stream.value(table) + (out + row * shape().rows.out) * size_;
        for (int64_t byte = 0; byte < kernels_.panel_columns * size_ && count < lines.size(); byte += 64) {
          lines[count++] = first + byte;
        }
      }
    }
    std::fill(lines.begin() + count, lines.end(), lines[count - 1]);
  }

  void fill(const Block& block, Table table, std::byte* memory) const override {
    std::array<intptr_t, most_slice_depth> lines;
    if (!streams_.empty()) list_lines(table, block.position, std::span(lines).first(slice_depth_));
    const int64_t turns = fetching_tiles(block.rows);
    for (int64_t k = 0; fetches_b_ && k < slice_depth_; ++k)
      lines[k] = k / turns * turns * shape().depth.b * size_;
    sum_block(block, shape().outer_depth, false,
              {memory, streams_.empty() && !fetches_b_ ? nullptr : lines.data()});
  }

  void sum_block(Block block, std::span<const ir::Contraction::Axis> outer, bool accumulate,
                 const Aids& aids) const {
    const ir::Contraction::Axis& axis = outer.empty() ? shape().depth : outer.front();
    const int64_t step = outer.empty() ? slice_depth_ : 1;
    for (int64_t k = 0; k < axis.extent; k += step, accumulate = true) {
      if (outer.empty()) {
        sum_slice(block, std::min(step, axis.extent - k), accumulate, aids);
      } else {
        sum_block(block, outer.subspan(1), accumulate, aids);
      }
      block.a += step * axis.a * itemsize(shape().a.dtype);
      block.b += step * axis.b * itemsize(shape().b.dtype);
    }
  }

  void sum_slice(const Block& block, int64_t depth, bool accumulate, const Aids& aids) const {
    Panel panel{.a = block.a,
                .a_row = shape().rows.a,
                .a_depth = shape().depth.a,
                .c_row = block.values_row,
                .rows = block.rows,
                .depth = depth,
                .accumulate = accumulate,
                .lines = accumulate || fetches_b_ ? nullptr : aids.lines,
                .lines_row = shape().rows.out * size_};
    if (shape().a.dtype != shape().dtype) {
      // The copy keeps the order of the original, so that it needs no transposing.
      const bool is_by_rows = panel.a_row != 1;
      const int64_t pitch = round_up(is_by_rows ? depth : block.rows, lanes_);
      if (is_by_rows)
        pack_a_(block.a, panel.a_row, panel.a_depth, block.rows, depth, aids.memory + packed_a_at_, pitch);
      if (!is_by_rows)
        pack_a_(block.a, panel.a_depth, 1, depth, block.rows, aids.memory + packed_a_at_, pitch);
      panel.a = aids.memory + packed_a_at_;
      panel.a_row = is_by_rows ? pitch : 1;
      panel.a_depth = is_by_rows ? 1 : pitch;
    }
    for (int64_t column = 0; column < block.columns; column += kernels_.panel_columns) {
      panel.columns = std::min<int64_t>(kernels_.panel_columns, block.columns - column);
      panel.c = block.values + column * size_;
      panel.lines_offset = column * size_;
      prepare_b(panel, block.b + column * shape().columns.b * itemsize(shape().b.dtype), aids.memory);
      const int64_t next =
          column + panel.columns < block.columns ? column + panel.columns : depth * shape().depth.b;
      fetches_b_ ? multiply_fetching(panel, aids.lines, reinterpret_cast<intptr_t>(block.b) + next * size_)
                 : kernels_.multiply(panel);
    }
  }

  // How many tiles share the fetching of one cache line from each row of a panel.
  int64_t fetching_tiles(int64_t rows) const {
    const int64_t lines = ceil_div(kernels_.panel_columns * size_, 64);
    return std::clamp<int64_t>((rows / kernels_.tile_rows - 1) / lines, 1, 8);
  }

  // The rows of a large b lie too far apart for the processor to foresee. So the first tiles take turns to
  // fetch the next panel, slowly enough that they need not wait for memory.
  void multiply_fetching(Panel panel, const intptr_t* rows_of_b, intptr_t next) const {
    const int64_t turns = fetching_tiles(panel.rows), tile = kernels_.tile_rows;
    for (int64_t byte = 0; byte < kernels_.panel_columns * size_; byte += 64) {
      for (int64_t turn = 0; turn < turns && panel.rows >= tile; ++turn) {
        Panel first = panel;
        first.rows = tile;
        first.lines = rows_of_b;
        first.lines_offset = next + byte + turn * shape().depth.b * size_;
        kernels_.multiply(first);
        panel.rows -= tile;
        panel.a = static_cast<const std::byte*>(panel.a) + tile * panel.a_row * size_;
        panel.c = static_cast<std::byte*>(panel.c) + tile * panel.c_row * size_;
      }
    }
    kernels_.multiply(panel);
  }

  void prepare_b(Panel& panel, const std::byte* b, std::byte* packed) const {
    const int64_t width = (panel.columns + lanes_ - 1) & -lanes_;
    panel.b = packed;
    panel.b_depth = width;
    // Rows that lie far apart evict each other, which matters once several tiles read them.
    const bool is_scattered = std::abs(shape().depth.b) > width && panel.rows > 4 * kernels_.tile_rows;
    if (shape().b.dtype != shape().dtype || shape().columns.b != 1 || width != panel.columns ||
        is_scattered) {
      return kernels_.pack(b, shape().depth.b, shape().columns.b, panel.depth, panel.columns, packed, width);
    }
    panel.b = b;
    panel.b_depth = shape().depth.b;
  }

  ProductKernels kernels_;
  decltype(ProductKernels::pack) pack_a_;
  int64_t size_, lanes_, slice_depth_, packed_a_at_;
  std::vector<Operand> streams_;
  bool fetches_b_ = false;
};

// Whether one axis is contiguous, and the other's steps do not overlap.
bool is_plain_matrix(int64_t rows, int64_t row_stride, int64_t columns, int64_t column_stride) {
  return (column_stride == 1 && row_stride >= columns) || (row_stride == 1 && column_stride >= rows);
}

bool suits_library(const ProductShape& shape) {
  return shape.outer_depth.empty() && shape.dtype == float32 && shape.a.dtype == shape.b.dtype &&
         is_plain_matrix(shape.rows.extent, shape.rows.a, shape.depth.extent, shape.depth.a) &&
         is_plain_matrix(shape.depth.extent, shape.depth.b, shape.columns.extent, shape.columns.b);
}

}  // namespace

DividedPtr multiply(const PlacedNest& placed, double cycles_to_beat, Resources& resources) {
  std::optional<ProductShape> shape = shape_product(placed, resources.target);
  // The interpreter's count of cycles leaves out memory and widening, which are most of a thin product.
  if (shape && shape->is_thin) return multiply_thin(placed, std::move(*shape), resources);
  if (!shape || shape->cycles > cycles_to_beat) return nullptr;
  if (placed.split.loop >= 0 || !suits_library(*shape))
    return std::make_unique<Product>(placed, std::move(*shape), resources);

  std::unique_ptr<Tiled> product;
  const auto prepare = [&](bool from_library) {
    product = from_library ? onednn::multiply(placed, *shape, resources)
                           : std::make_unique<Product>(placed, *shape, resources);
    return product != nullptr;
  };
  const ir::Contraction::Axis &rows = shape->rows, &columns = shape->columns, &depth = shape->depth;
  const auto title = [&] {
    return fmt::format("{} product(s) of {} and {}", shape->batch_count(),
                       to_string(Type{shape->a.dtype, {rows.extent, depth.extent}}),
                       to_string(Type{shape->b.dtype, {depth.extent, columns.extent}}));
  };
  const auto results = static_cast<double>(shape->batch_count() * rows.extent * columns.extent);
  choose_kernel({title, fmt::format("{}", Shape{rows.a, depth.a, depth.b, columns.b}),
                 results * static_cast<double>(depth.extent), prepare, [&] { return product->seconds(); }},
                resources);
  return product;
}

}  // namespace weft::cpu
