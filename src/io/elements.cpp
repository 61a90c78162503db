#include "io/elements.hpp"

#include <algorithm>
#include <bit>

#include "core/check.hpp"
#include "core/number.hpp"

namespace weft::io {
namespace {

static_assert(std::endian::native == std::endian::little, "weft's files are written in the host's order");

HostArray widen(const Stream& stream, const Bytes& bytes, const Encoding& encoding, const Type& type,
                std::string_view what) {
  check_fits_memory(stream.path(), type.bytes(), what);
  HostArray array = HostArray::zeros(type);
  const int unused_bits = 64 - 8 * encoding.size;
  for (int64_t i = 0, count = type.size(); i < count; ++i) {
    const uint64_t bits = little_endian(std::span(bytes).subspan(i * encoding.size, encoding.size));
    auto value = static_cast<int64_t>(bits);
    if (encoding.kind == 'i') {
      value = static_cast<int64_t>(bits << unused_bits) >> unused_bits;
    } else if (value < 0) {
      damaged(stream.path(), fmt::format("{} holds {}, which is too large for int64.", what, bits));
    }
    store(array.bytes.data(), type.dtype, i, integer_number(value));
  }
  return array;
}

}  // namespace

Encoding encoding_of(DType dtype) {
  const int size = static_cast<int>(itemsize(dtype));
  switch (dtype) {
    case bool_: return {'b', size};
    case uint8: return {'u', size};
    case bfloat16: return {'B', size};
    default: return {is_floating(dtype) ? 'f' : 'i', size};
  }
}

std::optional<DType> dtype_for(const Encoding& encoding) {
  for (const detail::DTypeTraits& row : detail::dtype_table) {
    if (encoding_of(row.dtype) == Encoding{encoding.kind, encoding.size}) return row.dtype;
  }
  if (encoding.kind != 'i' && encoding.kind != 'u') return std::nullopt;
  if (encoding.size == 1 || encoding.size == 2) return int32;
  if (encoding.size == 4 || encoding.size == 8) return int64;
  return std::nullopt;
}

int64_t stored_size(const std::string& path, const Encoding& encoding, const Shape& shape) {
  if (shape.size() > max_axes) {
    damaged(path, fmt::format("an array has {} axes, and the limit is {}.", shape.size(), max_axes));
  }
  try {
    return element_count(shape) * encoding.size;
  } catch (const ShapeError& error) {
    damaged(path, error.what());
  }
}

HostArray read_elements(Stream& stream, const Encoding& encoding, const Shape& shape, std::string_view what) {
  const Type type{dtype_for(encoding).value(), shape};
  Bytes bytes = stream.read(stored_size(stream.path(), encoding, shape), what);
  if (encoding.big_endian && encoding.size > 1) {
    for (auto at = bytes.begin(); at != bytes.end(); at += encoding.size)
      std::reverse(at, at + encoding.size);
  }
  if (type.dtype == bool_) {
    for (std::byte& flag : bytes) flag = static_cast<std::byte>(flag != std::byte{0});
  }
  if (encoding_of(type.dtype) == Encoding{encoding.kind, encoding.size}) return {type, std::move(bytes)};
  return widen(stream, bytes, encoding, type, what);
}

}  // namespace weft::io
