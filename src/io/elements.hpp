// Arrays as files store them, which may have another byte order, or another order of axes.
#pragma once

#include <optional>

#include "io/arrays.hpp"
#include "io/stream.hpp"

namespace weft::io {

inline constexpr size_t max_axes = 32;

struct Encoding {
  char kind = 'f';  // NumPy's letters b, u, i, f and c, or B for bfloat16
  int size = 4;
  bool big_endian = false;

  bool operator==(const Encoding&) const = default;
};

struct StoredArray {
  Encoding encoding;
  Shape shape;
  bool column_major = false;
};

Encoding encoding_of(DType dtype);
/// weft's type for these elements, if there is one.
std::optional<DType> dtype_for(const Encoding& encoding);

/// The bytes that such an array takes; a ValueError for a shape that no array can have.
int64_t stored_size(const std::string& path, const Encoding& encoding, const Shape& shape);

/// Reads the elements that come next, with no second copy of them. `what` names the array in errors.
ArrayView read_elements(Stream& stream, const StoredArray& stored, std::string_view what,
                        const Destination& destination);

}  // namespace weft::io
