// Element types and shapes.
#pragma once

#include <span>
#include <string>

#include "weft/dtype.hpp"

namespace weft {

using detail::NumberKind;

constexpr NumberKind kind_of(DType dtype) { return detail::traits_of(dtype).kind; }
constexpr bool is_floating(DType dtype) { return kind_of(dtype) == NumberKind::floating; }
constexpr bool is_half(DType dtype) { return is_floating(dtype) && itemsize(dtype) == 2; }
constexpr bool is_integer(DType dtype) {
  return kind_of(dtype) == NumberKind::signed_integer || kind_of(dtype) == NumberKind::unsigned_integer;
}

/// Half types are stored narrow and computed in float32.
constexpr DType compute_type(DType dtype) { return is_half(dtype) ? float32 : dtype; }

/// The type of a result that mixes the two. An integer never widens a floating type.
constexpr DType promote(DType a, DType b) {
  const int rank = detail::traits_of(a).rank;
  const int other = detail::traits_of(b).rank;
  if (a == b || rank != other) return rank > other ? a : b;
  for (const detail::DTypeTraits& next : detail::dtype_table) {
    if (next.rank == rank + 1) return next.dtype;
  }
  return a;
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// The number of elements; an error for a negative size or one that cannot be addressed.
int64_t element_count(std::span<const int64_t> shape);

/// In elements.
Shape row_major_strides(std::span<const int64_t> shape);

/// "(2, 3)", "(4,)" or "()".
std::string shape_text(std::span<const int64_t> shape);

/// What is known of a value before it is computed. Values are dense and row-major.
struct Type {
  DType dtype = float32;
  Shape shape;

  int64_t size() const { return element_count(shape); }
  int64_t bytes() const { return size() * itemsize(dtype); }
  bool operator==(const Type&) const = default;
};

/// "float32(2, 3)".
std::string to_string(const Type& type);

}  // namespace weft
