#include "backends/gpu/kernel/builder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/type.hpp"

namespace weft::gpu {
namespace {

// They take at most 4 KiB.
constexpr size_t most_parameters = 500;

int pack_width(const Buffer& buffer, int64_t count) {
  return static_cast<int>(std::clamp<int64_t>(buffer.alignment / itemsize(buffer.dtype()), 1, count));
}

}  // namespace

size_t Tile::place(const Point& point) const {
  size_t found = 0;
  for (const int axis : {2, 0, 1}) found = found * steps[axis] + (steps[axis] > 1 ? point[axis] : 0);
  return found;
}

std::vector<Point> points_within(const Point& steps) {
  std::vector<Point> found;
  for (int k = 0; k < steps[2]; ++k) {
    for (int m = 0; m < steps[0]; ++m) {
      for (int n = 0; n < steps[1]; ++n) found.push_back({m, n, k});
    }
  }
  return found;
}

// Equal values that one line asks for share a scalar, which keeps them few. Others are mostly equal by
// chance, and each pattern of shared scalars is another text.
Value KernelBuilder::as_argument(uint64_t bits, Scalar type, std::source_location where) {
  std::vector<uint64_t>& scalars = kernel_.scalars;
  const std::pair key(bits, where.line());
  if (!sizes_as_arguments() ||
      (!arguments_.contains(key) && scalars.size() + kernel_.operands.size() >= most_parameters))
    return {};
  const auto [entry, is_new] = arguments_.try_emplace(key, static_cast<int>(scalars.size()));
  if (is_new) scalars.push_back(bits);
  return Value({Expression::Argument{entry->second}, type});
}

Value KernelBuilder::size(int64_t value, std::source_location where) {
  const Value argument = value == 0 || value == 1 ? Value() : as_argument(value, Scalar::index, where);
  return argument.empty() ? Value(value) : argument;
}

Value KernelBuilder::constant(Number value, DType dtype) {
  const Scalar type = scalar_of(dtype);
  const bool is_plain = is_floating(dtype) ? value.real == 0 || std::abs(value.real) == 1
                                           : value.integer == 0 || value.integer == 1;
  const uint64_t bits = type == Scalar::float32 ? std::bit_cast<uint32_t>(static_cast<float>(value.real))
                                                : std::bit_cast<uint64_t>(value);
  const Value argument = is_plain ? Value() : as_argument(bits, type);
  return argument.empty() ? literal(value, type) : argument;
}

Value KernelBuilder::define(Expression variable, const Value& value, Define::Use use) {
  Value defined(std::move(variable));
  add({Define{defined, value, use}});
  return defined;
}

Value KernelBuilder::let(const Value& value) {
  return define({new_variable("v"), value->type, {}, value->pack}, value, Define::constant);
}

Value KernelBuilder::let(Scalar type, const Value& value) {
  return value.known() && value->type == type ? value : variable(type, value, "v", Define::constant);
}

Value KernelBuilder::variable(Scalar type, const Value& value, std::string_view hint, Define::Use use) {
  return define({new_variable(hint), type}, value, use);
}

Value KernelBuilder::pack_variable(PackType type, std::string_view hint) {
  return define({new_variable(hint), scalar_of(type.dtype), {}, type}, pack(type, {}), Define::changing);
}

Statements KernelBuilder::capture(const Body& body) {
  Statements inner;
  Statements* const outer = std::exchange(open_, &inner);
  if (body) body();
  open_ = outer;
  return inner;
}

void KernelBuilder::when(const Value& condition, const Body& body, const Body& otherwise) {
  if (condition.known() == 1) return body();
  add({If{condition, capture(body), capture(otherwise)}});
}

void KernelBuilder::loop(const Value& count, int unroll, const std::function<void(const Value&)>& body,
                         Scalar type) {
  const Value step({new_variable("i"), type});
  add({For{step, count, unroll, capture([&] { body(step); })}});
}

Buffer KernelBuilder::operand(int number) const {
  const compiler::Operand& about = kernel_.operands[number];
  return {.pointer = {operand_name(number), about.dtype},
          .alignment = about.alignment,
          .guarded = about.variable};
}

Buffer KernelBuilder::shared(std::string_view hint, DType dtype, int64_t offset, int64_t bytes) {
  Buffer buffer{{std::string(hint) + std::to_string(kernel_.variables++), dtype, true}};
  add({Allocate{buffer.pointer, size(offset)}});
  kernel_.shared_bytes = std::max(kernel_.shared_bytes, offset + round_up(bytes, 16));
  return buffer;
}

Value KernelBuilder::load_pack(const Buffer& from, const Value& address, int width) {
  return Value({Expression::Load{from.pointer},
                scalar_of(from.dtype()),
                {address - from.origin},
                PackType{from.dtype(), width}});
}

Value KernelBuilder::address_of(const Buffer& in, const Value& address) {
  return Value({Expression::AddressOf{in.pointer}, Scalar::uint64, {address - in.origin}});
}

Values KernelBuilder::load(const Buffer& from, const Value& address, int count, const Value& condition) {
  const int width = pack_width(from, count);
  Values values;
  for (int first = 0; first < count; first += width) {
    const Value loaded = load_pack(from, address + first, width);
    const Value held = condition.known() == 1 ? let(loaded) : pack_variable({from.dtype(), width}, "pack");
    if (condition.known() != 1) when(condition, [&] { assign(held, loaded); });
    for (int i = 0; i < width; ++i) values.push_back(unpack(held, i));
  }
  return values;
}

void KernelBuilder::store(const Buffer& to, const Value& address, const Values& values,
                          const Value& condition) {
  const int width = pack_width(to, std::ssize(values));
  for (auto first = values.begin(); first != values.end(); first += width) {
    when(to.guarded ? sound_ && condition : condition, [&] {
      add({Store{to.pointer, address + (first - values.begin()) - to.origin,
                 pack({to.dtype(), width}, {first, first + width})}});
    });
  }
}

}  // namespace weft::gpu
