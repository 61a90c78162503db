// Element types and shapes.
#pragma once

#include <span>
#include <string>

#include "weft/dtype.hpp"

namespace weft {

using detail::NumberKind;

constexpr NumberKind kind_of(DType dtype) { return detail::traits_of(dtype).kind; }
constexpr bool is_complex(DType dtype) { return kind_of(dtype) == NumberKind::complex; }
/// Real or complex: the types that have derivatives.
constexpr bool is_floating(DType dtype) { return kind_of(dtype) >= NumberKind::real; }
constexpr bool is_half(DType dtype) { return is_floating(dtype) && itemsize(dtype) == 2; }
constexpr bool is_integer(DType dtype) {
  return kind_of(dtype) == NumberKind::signed_integer || kind_of(dtype) == NumberKind::unsigned_integer;
}

/// Half types are stored narrow and computed in float32.
constexpr DType compute_type(DType dtype) { return is_half(dtype) ? float32 : dtype; }

/// Back ends know only the stored types. The others are composed of those: see ir/composite.hpp.
constexpr DType stored_type(DType dtype) { return detail::traits_of(dtype).stored; }
constexpr bool is_composite(DType dtype) { return stored_type(dtype) != dtype; }

/// The type of a complex number's parts; any other type itself.
constexpr DType real_type(DType dtype) { return is_complex(dtype) ? stored_type(dtype) : dtype; }
/// The narrowest complex type that holds a floating one.
constexpr DType complex_type(DType dtype) { return real_type(dtype) == float64 ? complex128 : complex64; }
/// The floating type `width`, made complex if `kind` is.
constexpr DType of_kind(DType kind, DType width) {
  return is_complex(kind) ? complex_type(width) : real_type(width);
}

/// The type of a result that mixes the two. An integer never widens a floating type.
constexpr DType promote(DType a, DType b) {
  if (a == b) return a;
  if (kind_of(a) < kind_of(b)) return promote(b, a);
  if (b == bool_ || is_floating(a) != is_floating(b)) return a;
  if (is_complex(a)) return complex_type(promote(real_type(a), real_type(b)));
  if (itemsize(a) > itemsize(b)) return a;
  if (kind_of(a) == kind_of(b)) return itemsize(a) == itemsize(b) ? float32 : b;  // the two half types
  // A signed type that holds the unsigned one too.
  return b == uint8 ? int16 : b == uint16 ? int32 : b == uint32 ? int64 : float64;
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

/// The same bytes in the stored type, with a last axis of 2 if an element is two of those.
Type stored_type(Type type);

/// "float32(2, 3)".
std::string to_string(const Type& type);

}  // namespace weft
