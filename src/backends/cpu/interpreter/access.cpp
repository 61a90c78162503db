#include "backends/cpu/interpreter/access.hpp"

#include <algorithm>

#include "backends/cpu/interpreter/arithmetic.hpp"
#include "backends/cpu/interpreter/plain_steps.hpp"
#include "backends/cpu/interpreter/shuffle.hpp"

namespace weft::cpu {
namespace {

using ValueOf = std::function<Value(ir::ExprId)>;

// An address or a subscript at lane i: the operand's own value + offset(i) + the terms.
struct LaneSum {
  struct Term {
    Value value;
    int64_t coefficient;
  };
  Operand start;
  int64_t slope = 0;
  std::vector<int64_t> table;  // of the offsets, if they have no one slope
  std::vector<Term> terms;

  int64_t offset(int64_t lane) const { return table.empty() ? lane * slope : table[lane]; }
  bool is_linear() const { return table.empty() && terms.empty(); }
  bool is_known() const { return start.entry() == zero_entry && terms.empty(); }
  bool varies() const { return slope != 0 || !is_linear(); }
};

LaneSum strided_sum(Assembler& out, Operand base, Shape strides, int64_t unit, Block block) {
  for (int64_t& stride : strides) stride *= unit;
  LaneSum sum{out.address(base, strides), block.loop < 0 ? 0 : strides[block.loop]};
  if (block.row.empty() || block.lanes == 1) return sum;
  std::vector<int64_t> offsets = block.offsets(strides);
  sum.slope = offsets[1];
  for (int lane = 0; lane < block.lanes; ++lane) {
    if (offsets[lane] != sum.offset(lane)) return {.start = sum.start, .table = std::move(offsets)};
  }
  return sum;
}

// first + the sum's offset at each lane, with room for whole vectors.
Value lane_constants(Assembler& out, const LaneSum& sum, int64_t first, DType dtype, int lanes) {
  const int64_t room = int64_t{out.width(dtype, lanes)} * out.simd().lanes(dtype);
  std::vector<int64_t> words(ceil_div(room * itemsize(dtype), 8));
  for (int64_t i = 0; i < lanes; ++i) {
    store(reinterpret_cast<std::byte*>(words.data()), dtype, i,
          convert(integer_number(first + sum.offset(i)), int64, dtype));
  }
  return {.dtype = dtype, .lanes = lanes, .at = out.constants(words)};
}

LaneSum without_table(Assembler& out, LaneSum sum, int lanes) {
  sum.terms.push_back({lane_constants(out, sum, 0, int64, lanes), 1});
  sum.table.clear();
  return sum;
}

// base + unit * affine.
LaneSum lane_sum(Assembler& out, const ir::Nest& nest, Operand base, const ir::Affine& affine, int64_t unit,
                 Block block, const ValueOf& value_of) {
  Shape strides(nest.extents.size(), 0);
  std::vector<LaneSum::Term> terms;
  for (const ir::Affine::Term& term : affine.terms) {
    const ir::Instruction& instruction = nest.code[term.expr];
    if (instruction.op == ir::Op::index) {
      strides[instruction.payload] += term.coefficient;
    } else {
      terms.push_back({value_of(term.expr), term.coefficient * unit});
    }
  }
  LaneSum sum = strided_sum(out, base + affine.constant * unit, std::move(strides), unit, block);
  for (const LaneSum::Term& term : terms) {
    if (term.value.lanes > 0) {
      sum.terms.push_back(term);
      continue;
    }
    const Operand moved(out.new_entry(), 0);
    out.call(offset_entry,
             {.a = sum.start, .b = out.locate(term.value), .out = moved, .stride = term.coefficient});
    sum.start = moved;
  }
  return sum;
}

Value write_out(Assembler& out, const LaneSum& sum, int lanes) {
  if (lanes == 0 && sum.start.entry() == zero_entry)
    return out.constant(integer_number(sum.start.offset()), int64);
  if (!sum.table.empty() && sum.is_known()) return lane_constants(out, sum, sum.start.offset(), int64, lanes);
  if (!sum.table.empty()) return write_out(out, without_table(out, sum, lanes), lanes);
  const Value total = out.temporary(int64, lanes);
  const int count = std::max(lanes, 1);
  const Step start{.a = sum.start, .out = total.at, .stride = sum.slope, .count = count, .op = ir::Op::index};
  if (sum.slope == 1 || count == 1) {
    out.call(word_step(start), start);
  } else {
    out.call(count_up, start);
  }
  for (const LaneSum::Term& term : sum.terms) {
    out.call(add_multiples, {.a = total.at,
                             .b = out.locate(term.value),
                             .out = total.at,
                             .stride = term.coefficient,
                             .count = count});
  }
  return total;
}

Value transfer(Assembler& out, Plain function, DType dtype, int lanes, Step step) {
  const Value result = out.temporary(compute_type(dtype), lanes);
  step.out = result.at;
  step.count = std::max(lanes, 1);
  out.call(function, step);
  return result;
}

bool is_stored_as_lanes(DType dtype, int64_t slope) {
  return itemsize(dtype) == lane_bytes(dtype) && (slope == 0 || slope == itemsize(dtype));
}

bool are_consecutive_and_narrow(DType dtype, int64_t slope, int lanes) {
  return itemsize(dtype) < 4 && slope == itemsize(dtype) && lanes > 0;
}

struct Bound {
  LaneSum subscript;
  int64_t size;
};

std::optional<Value> shuffled(Assembler& out, const LaneSum& address, std::span<const Bound> bounds,
                              DType dtype, int lanes) {
  if (lanes < 4 || !address.terms.empty()) return std::nullopt;
  std::vector<int64_t> offsets(lanes);
  for (int i = 0; i < lanes; ++i) offsets[i] = address.offset(i) / itemsize(dtype);
  for (const auto& [subscript, size] : bounds) {
    if (!subscript.is_known()) return std::nullopt;
    for (int i = 0; i < lanes; ++i) {
      const int64_t place = subscript.start.offset() + subscript.offset(i);
      if (place < 0 || place >= size) offsets[i] = no_element;
    }
  }
  return emit_shuffle(out, address.start, offsets, dtype);
}

Value read_at(Assembler& out, const LaneSum& address, DType dtype, Block block) {
  const int lanes = address.varies() ? block.lanes : 0;
  if (address.slope != itemsize(dtype)) {
    if (const std::optional<Value> found = shuffled(out, address, {}, dtype, lanes)) return *found;
  }
  if (!address.table.empty()) return read_at(out, without_table(out, address, lanes), dtype, block);
  const Transfers moves = transfers(dtype);
  if (address.terms.empty()) {
    if (is_stored_as_lanes(dtype, address.slope)) {
      return {.dtype = dtype, .lanes = lanes, .at = address.start, .in_array = true};
    }
    if (are_consecutive_and_narrow(dtype, address.slope, lanes))
      return out.load_narrow(dtype, address.start, lanes);
    return transfer(out, moves.read, dtype, lanes, {.a = address.start, .stride = address.slope});
  }
  if (address.terms.size() == 1 && address.slope == 0) {
    const LaneSum::Term& rows = address.terms[0];
    return transfer(out, moves.read_rows, dtype, lanes,
                    {.a = address.start, .b = out.locate(rows.value), .stride = rows.coefficient});
  }
  return transfer(out, moves.gather, dtype, lanes, {.a = write_out(out, address, lanes).at});
}

Value read_within(Assembler& out, const LaneSum& address, const std::vector<Bound>& bounds, DType dtype,
                  Block block) {
  bool varies = address.varies();
  bool is_linear = address.is_linear();
  for (const Bound& bound : bounds) {
    varies |= bound.subscript.varies();
    is_linear &= bound.subscript.is_linear();
  }
  const int lanes = varies ? block.lanes : 0;
  const int count = std::max(lanes, 1);
  if (const std::optional<Value> found = shuffled(out, address, bounds, dtype, lanes)) return *found;
  if (is_linear) {
    Operand window = out.constants({0, count});
    const Operand narrowed = out.temporary(int64, 2).at;
    for (const auto& [subscript, size] : bounds) {
      out.call(clip_lanes, {.a = subscript.start,
                            .b = window,
                            .c = {zero_entry, size},
                            .out = narrowed,
                            .stride = subscript.slope,
                            .count = count});
      window = narrowed;
    }
    const Plain vectorised = lanes > 1 ? vector_window(dtype, address.slope) : nullptr;
    return transfer(out, vectorised != nullptr ? vectorised : transfers(dtype).read_window, dtype, lanes,
                    {.a = address.start, .b = window, .stride = address.slope});
  }
  const Operand addresses = write_out(out, address, lanes).at;
  for (const auto& [subscript, size] : bounds) {
    out.call(drop_outside,
             {.a = write_out(out, subscript, lanes).at, .out = addresses, .stride = size, .count = count});
  }
  return transfer(out, transfers(dtype).gather, dtype, lanes, {.a = addresses});
}

}  // namespace

Value emit_read(Assembler& out, const ir::Nest& nest, const ir::Read& read, DType dtype, Operand input,
                Block block, const Regions& regions, const ValueOf& value_of) {
  std::vector<size_t> unsure;
  for (size_t axis = 0; read.padded && axis < read.view.size(); ++axis) {
    const std::optional<bool> is_inside = regions.is_inside(read, axis);
    if (is_inside == false) return out.constant(integer_number(0), compute_type(dtype));
    if (!is_inside && !ir::stays_within(nest, read.subscripts[axis], read.view[axis])) unsure.push_back(axis);
  }
  const LaneSum address =
      lane_sum(out, nest, input, ir::flat_address(read), itemsize(dtype), block, value_of);
  std::vector<Bound> bounds;
  for (const size_t axis : unsure)
    bounds.push_back({lane_sum(out, nest, {}, read.subscripts[axis], 1, block, value_of), read.view[axis]});
  return bounds.empty() ? read_at(out, address, dtype, block)
                        : read_within(out, address, bounds, dtype, block);
}

Value emit_read(Assembler& out, const Array& array, Block block) {
  return read_at(out, strided_sum(out, array.first, array.strides, itemsize(array.dtype), block), array.dtype,
                 block);
}

void emit_write(Assembler& out, const Value& value, const Array& array, Block block) {
  const LaneSum address = strided_sum(out, array.first, array.strides, itemsize(array.dtype), block);
  if (is_stored_as_lanes(array.dtype, address.slope)) {
    return emit_copy(out, value,
                     {.dtype = array.dtype, .lanes = block.lanes, .at = address.start, .in_array = true});
  }
  if (are_consecutive_and_narrow(array.dtype, address.slope, block.lanes))
    return out.store_narrow(value, array.dtype, address.start, block.lanes);
  const bool is_few = block.lanes <= out.simd().narrow_lanes && itemsize(array.dtype) == 4;
  const Plain vectorised = is_few ? nullptr : vector_write(array.dtype, address.slope);
  out.call(vectorised != nullptr ? vectorised : transfers(array.dtype).write,
           {.a = out.locate(emit_spread(out, value, block.lanes)),
            .out = address.start,
            .stride = address.slope,
            .count = std::max(block.lanes, 1)});
}

Value emit_index(Assembler& out, const ir::Nest& nest, int loop, Block block) {
  Shape strides(nest.extents.size(), 0);
  strides[loop] = 1;
  return write_out(out, strided_sum(out, {}, std::move(strides), 1, block), block.lanes);
}

Value emit_ramp(Assembler& out, const Regions::Linear& value, DType dtype, Block block) {
  const LaneSum sum = strided_sum(out, {zero_entry, value.constant}, value.slopes, 1, block);
  const Value first =
      emit_operation(out, ir::Op::cast, dtype, std::array{write_out(out, {.start = sum.start}, 0)});
  if (!sum.varies()) return first;
  return emit_operation(out, ir::Op::add, dtype,
                        std::array{first, lane_constants(out, sum, 0, dtype, block.lanes)});
}

}  // namespace weft::cpu
