#include "backends/gpu/kernel/matrices.hpp"

#include <algorithm>
#include <bit>

namespace weft::gpu {
namespace {

constexpr int line_bytes = 128, piece_bytes = 16;

Value as_word(const Value& value) { return Value({Expression::Convert{}, Scalar::uint32, {value}}); }

// In the order of the registers: four for each 8 columns.
Values registers_of(const Tile& totals) {
  Values found;
  for (int column = 0; column < totals.steps[1]; column += 2) {
    for (const int place : {0, 1, 2, 3}) found.push_back(totals.at({place / 2, column + place % 2, 0}));
  }
  return found;
}

int steps_at_once(DType dtype) { return static_cast<int>(32 / itemsize(dtype)); }

}  // namespace

Value SharedMatrix::offset(const Value& line, const Value& x) const {
  const Value byte = x * itemsize(dtype);
  const Value piece = primitive(ir::Op::bit_xor, int32, int32, {field(byte, piece_bytes, 8), line & 7});
  return ((byte >> 7) * lines + line) * line_bytes + piece * piece_bytes + (byte & (piece_bytes - 1));
}

SharedMatrix SharedMatrix::from(const Value& first) const {
  return {dtype, lines, width, transposed,
          start + first * (transposed ? lines * itemsize(dtype) : line_bytes)};
}

Matrices::Matrices(KernelBuilder& b, const Target& target, int64_t shared_bytes)
    : b_(b), has_groups_(target.tensor_cores == TensorCores::warpgroup) {
  b.kernel().shared_alignment = 1024;
  base_ = apply(Intrinsic::shared_address, Scalar::uint32,
                {KernelBuilder::address_of(b.shared("matrices", uint8, 0, shared_bytes), 0)});
  group_ = b.kernel().threads == group_threads
               ? Value(0)
               : b.index(apply(Intrinsic::uniform, Scalar::uint32, {as_word(thread() >> 7)}));
}

Buffer Matrices::memory(DType dtype) const { return b_.shared("memory", dtype, 0, 0); }

Value Matrices::apply(Intrinsic::Kind kind, Scalar type, Values operands, DType dtype) const {
  Value result = b_.variable(type, 0, "r");
  add({kind, {result}, std::move(operands), dtype});
  return result;
}

FragmentAxis Matrices::rows(int loop, const Value& first, int64_t extent, bool is_inside) const {
  FragmentAxis axis{{.loop = loop, .steps = 2, .run = 1}};
  const Value own = b_.index(first + field(thread(), warp_threads, 4) * 16 + field(thread(), 4, 8));
  for (const int apart : {0, 8}) {
    axis.indices.push_back(own + apart);
    axis.clamped.push_back(is_inside ? own + apart : b_.index(least(own + apart, b_.size(extent) - 1)));
  }
  return axis;
}

FragmentAxis Matrices::columns(int loop, const Value& first, int count, int64_t extent,
                               bool is_inside) const {
  const bool is_even = extent % 2 == 0;
  FragmentAxis axis{{.loop = loop, .steps = count / 4, .run = is_even || is_inside ? 2 : 1}};
  const Value own = b_.index(first + field(thread(), 1, 4) * 2);
  for (int step = 0; step < count / 4; ++step) {
    const Value index = own + (step / 2 * 8 + step % 2);
    axis.indices.push_back(index);
    if (is_inside || (is_even && step % 2 == 1)) {
      axis.clamped.push_back(is_inside ? index : axis.clamped.back() + 1);
    } else {
      axis.clamped.push_back(b_.index(least(index, b_.size(extent) - (is_even ? 2 : 1))));
    }
  }
  return axis;
}

Tile Matrices::totals(int columns) const {
  Tile tile{{2, columns / 4, 1}};
  for (int i = 0; i < columns / 2; ++i) tile.values.push_back(b_.variable(Scalar::float32, 0, "total"));
  return tile;
}

void Matrices::fetch_piece(const SharedMatrix& to, const MatrixSource& from, const Value& offset,
                           const Value& line, const Value& x) const {
  const int64_t size = itemsize(to.dtype), count = piece_bytes / size;
  const Value has_line = from.line.left.empty() ? truth(true) : line < from.line.left;
  const Value first = from.origin + line * b_.size(from.line.stride) + x * b_.size(from.x.stride);
  if (from.x.stride == 1 && from.buffer.alignment >= piece_bytes &&
      (from.multiple | from.line.stride) % count == 0) {
    const Value bytes =
        from.x.left.empty() ? Value(piece_bytes) : (from.x.left - least(x, from.x.left)) * size;
    return add({Intrinsic::start_copy,
                {},
                {address(to.start + offset), KernelBuilder::address_of(from.buffer, first),
                 as_word(choose(has_line, bytes.known() ? bytes : least(bytes, piece_bytes), 0))}});
  }
  Values values;
  for (int i = 0; i < count; ++i) {
    values.push_back(b_.load(from.buffer, first + b_.size(from.x.stride) * i, 1,
                             from.x.left.empty() ? has_line : has_line && x + i < from.x.left)[0]);
  }
  b_.store(memory(to.dtype), (to.start + offset) / size, values);
}

// A thread's lines are a multiple of 8 apart, so their pieces are permuted alike.
void Matrices::fetch(const SharedMatrix& to, const MatrixSource& from) const {
  const auto in_piece = static_cast<int>(piece_bytes / itemsize(to.dtype));
  for (int first = 0; first < to.width; first += 8 * in_piece) {
    const int pieces = std::min(8, (to.width - first) / in_piece);
    const auto across = static_cast<int>(std::bit_ceil(static_cast<unsigned>(pieces)));
    const int apart = b_.kernel().threads / across;
    const Value piece = field(thread(), 1, across), own = b_.index(thread() / across);
    const Value x = b_.index(piece * in_piece + first), offset = b_.index(to.offset(own, x));
    for (int line = 0; line < to.lines; line += apart) {
      const Value takes_part = (pieces < across ? piece < pieces : truth(true)) &&
                               (line + apart > to.lines ? own < to.lines - line : truth(true));
      b_.when(takes_part, [&] { fetch_piece(to, from, offset + line * line_bytes, own + line, x); });
    }
  }
}

void Matrices::await_fetches(int pending) const {
  add({.kind = Intrinsic::await_copies, .size = pending});
  show_stores();
  b_.barrier();
}

void Matrices::show_stores() const {
  if (has_groups_) add({Intrinsic::show_stores});
}

Values Matrices::paired(const Tile& fragment, DType dtype) const {
  const Values values = registers_of(fragment);
  Values pairs;
  for (size_t i = 0; i < values.size(); i += 2) {
    pairs.push_back(apply(Intrinsic::pair, Scalar::uint32,
                          {convert(Scalar::float32, values[i]), convert(Scalar::float32, values[i + 1])},
                          dtype));
  }
  return pairs;
}

Tile Matrices::unpaired(const Values& pairs, DType dtype) const {
  Tile fragment = totals(4 * static_cast<int>(pairs.size()));
  const Values values = registers_of(fragment);
  for (size_t i = 0; i < pairs.size(); ++i)
    add({Intrinsic::unpair, {values[2 * i], values[2 * i + 1]}, {pairs[i]}, dtype});
  return fragment;
}

void Matrices::store_pairs(const SharedMatrix& to, const Values& pairs) const {
  const Value first = field(thread(), warp_threads, 4) * 16;
  for (int i = 0; i < std::ssize(pairs); i += has_groups_ ? 4 : 1) {
    if (has_groups_) {
      const Value offset = to.offset(first + field(thread(), 1, 16), 4 * i + field(thread(), 16, 2) * 8);
      add({Intrinsic::store_matrices,
           {},
           {address(to.start + offset), pairs[i], pairs[i + 1], pairs[i + 2], pairs[i + 3]}});
    } else {
      const Value offset = to.offset(first + field(thread(), 4, 8), i / 2 * 8) + field(thread(), 1, 4) * 4 +
                           i % 2 * 8 * line_bytes;
      add({Intrinsic::store_pair, {}, {address(to.start + offset), pairs[i]}});
    }
  }
  b_.barrier(Barrier::warp);
}

Values Matrices::load_pairs(const SharedMatrix& from) const {
  Values pairs;
  for (int step = 0; step < from.width; step += 16) {
    for (const Value& pair : load_square(from, field(thread(), warp_threads, 4) * 16, step, true))
      pairs.push_back(pair);
  }
  return pairs;
}

// 16 steps across and 32 bytes of the sum. Each 8 lanes name the lines of one quarter.
Values Matrices::load_square(const SharedMatrix& matrix, const Value& across, int step, bool is_left) const {
  const Value outer = across + field(thread(), is_left ? 8 : 16, 2) * 8;
  const Value inner = step + field(thread(), is_left ? 16 : 8, 2) * (steps_at_once(matrix.dtype) / 2);
  const Value lane = field(thread(), 1, 8);
  const Value offset =
      matrix.transposed ? matrix.offset(inner + lane, outer) : matrix.offset(outer + lane, inner);
  Values registers;
  for (int i = 0; i < 4; ++i) registers.push_back(b_.variable(Scalar::uint32, 0, "r"));
  add({.kind = Intrinsic::load_matrices,
       .results = registers,
       .operands = {address(matrix.start + offset)},
       .transposes_a = matrix.transposed});
  return registers;
}

void Matrices::multiply_in_warps(const Product& product) const {
  const Values totals = registers_of(product.totals);
  const int at_once = steps_at_once(product.b.dtype);
  for (int step = 0; step < product.depth; step += at_once) {
    const Values* pairs = std::get_if<Values>(&product.a);
    const Values a = pairs != nullptr ? Values(pairs->begin() + step / 4, pairs->begin() + step / 4 + 4)
                                      : load_square(std::get<SharedMatrix>(product.a),
                                                    field(thread(), warp_threads, 4) * 16, step, true);
    Values b;
    for (int eighth = 0; eighth < std::ssize(totals) / 4; ++eighth) {
      if (eighth % 2 == 0) b = load_square(product.b, eighth * 8, step, false);
      const auto first = totals.begin() + int64_t{4} * eighth;
      const size_t half = eighth % 2 == 0 ? 0 : 2;
      add({Intrinsic::warp_product,
           {first, first + 4},
           {a[0], a[1], a[2], a[3], b[half], b[half + 1]},
           product.b.dtype});
    }
  }
}

void Matrices::multiply_in_group(const Product& product) const {
  // The lower word: the address, and the distance to the next 128 bytes of a line, both in pieces.
  const auto descriptor = [&](const SharedMatrix& matrix, int step) {
    const int64_t byte = step * itemsize(matrix.dtype), next = int64_t{matrix.lines} * line_bytes;
    const int64_t offset =
        matrix.transposed ? int64_t{step} * line_bytes : byte / line_bytes * next + byte % line_bytes;
    return as_word((address(matrix.start) >> 4) + (offset / piece_bytes + (next / piece_bytes << 16)));
  };
  const SharedMatrix* shared = std::get_if<SharedMatrix>(&product.a);
  for (int step = 0; step < product.depth; step += steps_at_once(product.b.dtype)) {
    const Values* pairs = std::get_if<Values>(&product.a);
    Values operands = shared != nullptr ? Values{descriptor(*shared, step)}
                                        : Values(pairs->begin() + step / 4, pairs->begin() + step / 4 + 4);
    operands.push_back(descriptor(product.b, step));
    add({Intrinsic::group_product, registers_of(product.totals), operands, product.b.dtype,
         4 * product.totals.steps[1], shared != nullptr && shared->transposed, product.b.transposed,
         product.adds || step > 0});
  }
}

void Matrices::multiply(const std::vector<Product>& products) const {
  if (has_groups_) add({Intrinsic::open_products});
  for (const Product& product : products)
    has_groups_ ? multiply_in_group(product) : multiply_in_warps(product);
  if (has_groups_) add({Intrinsic::end_products});
}

void Matrices::await_products(const std::vector<Tile>& totals, int pending) const {
  Intrinsic wait{.kind = Intrinsic::await_products, .size = pending};
  for (const Tile& tile : totals)
    wait.results.insert(wait.results.end(), tile.values.begin(), tile.values.end());
  if (has_groups_) add(std::move(wait));
}

}  // namespace weft::gpu
