#include "io/elements.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/check.hpp"
#include "core/number.hpp"

namespace weft::io {
namespace {

static_assert(std::endian::native == std::endian::little, "weft's files are written in the host's order");

// The next `count` elements, as `dtype`.
void read_part(Stream& stream, const Encoding& encoding, int64_t count, DType dtype, std::string_view what,
               Bytes& bytes) {
  bytes.resize(count * encoding.size);
  stream.read_into(bytes, what);
  if (encoding.big_endian && encoding.size > 1) {
    const int64_t size = itemsize(real_type(dtype));
    for (auto at = bytes.begin(); at != bytes.end(); at += size) std::reverse(at, at + size);
  }
  if (dtype == bool_) {
    for (std::byte& flag : bytes) flag = static_cast<std::byte>(flag != std::byte{0});
  }
}

// Puts elements that come in column-major order at their row-major places.
class Transposer {
 public:
  explicit Transposer(const Type& type)
      : type_(type), strides_(row_major_strides(type.shape)), index_(type.shape.size()) {}

  void place(const Bytes& part, std::byte* array) {
    const int64_t size = itemsize(type_.dtype);
    for (size_t from = 0; from < part.size(); from += size) {
      std::memcpy(array + position_ * size, &part[from], size);
      for (size_t axis = 0; axis < index_.size(); ++axis) {
        position_ += strides_[axis];
        if (++index_[axis] < type_.shape[axis]) break;
        position_ -= strides_[axis] * type_.shape[axis];
        index_[axis] = 0;
      }
    }
  }

 private:
  const Type& type_;
  Shape strides_, index_;
  int64_t position_ = 0;
};

}  // namespace

Encoding encoding_of(DType dtype) {
  const int size = static_cast<int>(itemsize(dtype));
  if (dtype == bfloat16) return {'B', size};
  return {std::string_view("buifc").at(static_cast<size_t>(kind_of(dtype))), size};
}

std::optional<DType> dtype_for(const Encoding& encoding) {
  for (const detail::DTypeTraits& row : detail::dtype_table) {
    if (encoding_of(row.dtype) == Encoding{encoding.kind, encoding.size}) return row.dtype;
  }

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

ArrayView read_elements(Stream& stream, const StoredArray& stored, std::string_view what,
                        const Destination& destination) {
  const Type type{dtype_for(stored.encoding).value(), stored.shape};
  stream.require(stored_size(stream.path(), stored.encoding, stored.shape), what);
  check_fits_memory(stream.path(), type.bytes(), what);
  const int64_t size = itemsize(type.dtype), count = type.size(), step = stream_chunk / size;
  std::byte* array = destination(type, 0);
  std::optional<Transposer> transposer;
  if (stored.column_major && count > 0) transposer.emplace(type);
  Bytes part;
  for (int64_t done = 0; done < count; done += step) {
    read_part(stream, stored.encoding, std::min(step, count - done), type.dtype, what, part);
    array = destination(type, transposer ? count * size : done * size + std::ssize(part));
    if (transposer) {
      transposer->place(part, array);
    } else {
      std::memcpy(array + done * size, part.data(), part.size());
    }
  }
  return {type, {array, static_cast<size_t>(count * size)}};
}

}  // namespace weft::io
