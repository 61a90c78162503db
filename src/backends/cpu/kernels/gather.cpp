// Runs an elementwise nest that reads rows which an array names: a block's rows are copied in one loop.
#include <cstring>

#include "backends/cpu/kernels/tiled.hpp"

namespace weft::cpu {
namespace {

/// Where a row's number comes from.
struct Lookup {
  Operand numbers;      // of int64
  int64_t step;         // between those of two rows
  int64_t pitch;        // of the table's rows, in bytes
  int64_t checked = 0;  // the table's height, or 0 if the numbers are known to be in range
};

class Gathering final : public Tiled {
 public:
  Gathering(const PlacedNest& placed, ProductShape shape, const Lookup& lookup, Resources& resources)
      : Tiled(std::move(shape), resources), lookup_(lookup) {
    prepare(placed, {.column_unit = 64, .block_bytes = resources.target.cache(0.25)}, resources);
  }

  std::string describe() const override { return "gather: " + describe_blocks(); }

 private:
  void fill(const Block& block, Table table, std::byte* /*own_memory*/) const override {
    // A call of memcpy would take longer than a short row.
    switch (block.columns * itemsize(shape().dtype)) {
      case 6: return copy_rows<6>(block, table);
      case 8: return copy_rows<8>(block, table);
      case 12: return copy_rows<12>(block, table);
      case 16: return copy_rows<16>(block, table);
      case 24: return copy_rows<24>(block, table);
      case 32: return copy_rows<32>(block, table);
      case 64: return copy_rows<64>(block, table);
      default: return copy_rows<0>(block, table);
    }
  }

  template <int64_t Bytes>
  void copy_rows(const Block& block, Table table) const {
    constexpr int64_t ahead = Bytes > 0 ? 32 : 8;
    const auto [first, step, pitch, height] = lookup_;
    const int64_t* numbers = first.as<int64_t>(table) + block.first_row * step;
    const int64_t size = itemsize(shape().dtype), bytes = Bytes > 0 ? Bytes : block.columns * size,
                  rows = block.rows;
    const int64_t last = shape().rows.extent - 1 - block.first_row;
    const int64_t spacing = block.values_row * size;
    const std::byte* from = block.b;
    std::byte* to = block.values;
    for (int64_t i = 0; i < rows; ++i, to += spacing) {
      const auto later = static_cast<uintptr_t>(numbers[std::min(i + ahead, last) * step]);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): that number is not checked yet
      __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + later * pitch));
      const int64_t given = numbers[i * step], row = given < 0 ? given + height : given;
      if (height > 0 && (row < 0 || row >= height)) ir::raise({.raised = 1, .value = given, .size = height});
      std::memcpy(to, from + row * pitch, bytes);
    }
  }

  Lookup lookup_;
};

std::optional<Lookup> find_lookup(const PlacedNest& placed, const ir::Affine::Term& term, int64_t size) {
  const ir::Nest& nest = placed.nest();
  ir::ExprId id = term.expr;
  int64_t checked = 0;
  if (const ir::Instruction& check = nest.code[id]; check.op == ir::Op::check_index) {
    const ir::Instruction& height = nest.code[check.args[1]];
    checked = height.op == ir::Op::constant ? height.number().integer : 0;
    if (checked == 0) return std::nullopt;
    id = check.args[0];
  }
  if (nest.code[id].op != ir::Op::read) return std::nullopt;
  const ir::Read& read = nest.read_at(id);
  const ir::Strided address = ir::strided_address(nest, read);
  if (read.padded || !address.indirect.empty() || address.strides[1] != 0 ||
      placed.operation->inputs[read.input].dtype != int64)
    return std::nullopt;
  return Lookup{placed.inputs[read.input] + address.offset * itemsize(int64), address.strides[0],
                term.coefficient * size, checked};
}

}  // namespace

DividedPtr gather(const PlacedNest& placed, double cycles_to_beat, Resources& resources) {
  const ir::Nest& nest = placed.nest();
  if (nest.rank != 2 || !nest.reductions.empty()) return nullptr;
  const Target& target = resources.target;
  for (ir::ExprId id = 0; id < std::ssize(nest.code); ++id) {
    if (nest.code[id].op != ir::Op::read) continue;
    const ir::Read& read = nest.read_at(id);
    const DType dtype = placed.operation->inputs[read.input].dtype;
    const ir::Strided address = ir::strided_address(nest, read);
    if (read.padded || address.indirect.size() != 1 || address.strides != Shape{0, 1}) continue;
    const std::optional<Lookup> lookup = find_lookup(placed, address.indirect[0], itemsize(dtype));
    if (!lookup) continue;
    const int64_t rows = nest.extents[0], columns = nest.extents[1];
    const ProductShape::Matrix table{placed.inputs[read.input] + address.offset * itemsize(dtype), dtype};
    const bool is_all =
        nest.results.size() == 1 && nest.results[0] == id && placed.operation->outputs[0].dtype == dtype;
    ProductShape shape{.sum = id,
                       .dtype = dtype,
                       .a = table,
                       .b = table,
                       .rows = {{rows, 0, 0, columns}, 0},
                       .columns = {{columns, 0, 1, 1}, 1},
                       .has_epilogue = !is_all};
    const auto vectors = static_cast<double>(ceil_div(columns, target.lanes(dtype)));
    shape.cycles = target.costs.block_start +
                   static_cast<double>(rows) * (2 * target.costs.dispatch + vectors * target.costs.store) +
                   (is_all ? 0 : LanePlanner(*placed.operation, target, id).cycles_with(1));
    if (shape.cycles < cycles_to_beat)
      return std::make_unique<Gathering>(placed, std::move(shape), *lookup, resources);
  }
  return nullptr;
}

}  // namespace weft::cpu
