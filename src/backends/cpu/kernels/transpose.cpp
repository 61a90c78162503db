// Runs an elementwise nest that reads an array across its rows: blocks of it are transposed in registers.
#include "backends/cpu/kernels/tiled.hpp"
#include "backends/cpu/simd/product_kernels.hpp"

namespace weft::cpu {
namespace {

class Transposition final : public Tiled {
 public:
  Transposition(const PlacedNest& placed, ProductShape shape, Resources& resources)
      : Tiled(std::move(shape), resources), kernels_(product_kernels(this->shape().b.dtype)) {
    prepare(placed, {.column_unit = 64, .block_bytes = resources.target.cache(0.25)}, resources);
  }

  std::string describe() const override { return "transposition: " + describe_blocks(); }

 private:
  void fill(const Block& block, Table /*table*/, std::byte* /*own_memory*/) const override {
    kernels_.pack(block.b, 1, shape().columns.b, block.rows, block.columns, block.values, block.values_row);
  }

  ProductKernels kernels_;
};

std::optional<ProductShape> shape_transposition(const PlacedNest& placed, ir::ExprId id,
                                                const Target& target) {
  const ir::Nest& nest = placed.nest();
  const ir::Read& read = nest.read_at(id);
  const DType dtype = placed.operation->inputs[read.input].dtype;
  const ir::Strided address = ir::strided_address(nest, read);
  if (read.padded || !address.indirect.empty() || !is_floating(dtype)) return std::nullopt;
  const ProductShape::Matrix matrix{placed.inputs[read.input] + address.offset * itemsize(dtype), dtype};
  ProductShape shape{.sum = id, .dtype = compute_type(dtype), .a = matrix, .b = matrix, .has_epilogue = true};
  const Shape out = row_major_strides(nest.domain());
  for (int loop = 0; loop < nest.rank; ++loop) {
    const ProductShape::Axis axis{{nest.extents[loop], 0, address.strides[loop], out[loop]}, loop};
    if (loop == nest.rank - 1) {
      shape.columns = axis;
    } else if (axis.b == 1 && shape.rows.loop < 0) {
      shape.rows = axis;
    } else {
      shape.batches.push_back(axis);
    }
  }
  if (shape.rows.loop < 0 || std::abs(shape.columns.b) < 2) return std::nullopt;
  const int lanes = target.lanes(dtype);
  const int64_t squares = ceil_div(shape.rows.extent, lanes) * ceil_div(shape.columns.extent, lanes);
  const double block =
      target.costs.block_start + static_cast<double>(squares * lanes) * target.costs.transpose;
  shape.cycles = static_cast<double>(shape.batch_count()) * block +
                 LanePlanner(*placed.operation, target, id).cycles_with(shape.columns.loop);
  return shape;
}

}  // namespace

DividedPtr transpose(const PlacedNest& placed, double cycles_to_beat, Resources& resources) {
  const ir::Nest& nest = placed.nest();
  if (nest.rank < 2 || !nest.reductions.empty()) return nullptr;
  for (ir::ExprId id = 0; id < std::ssize(nest.code); ++id) {
    if (nest.code[id].op != ir::Op::read) continue;
    std::optional<ProductShape> shape = shape_transposition(placed, id, resources.target);
    if (shape && shape->cycles < cycles_to_beat)
      return std::make_unique<Transposition>(placed, std::move(*shape), resources);
  }
  return nullptr;
}

}  // namespace weft::cpu
