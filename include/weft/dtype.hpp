#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

namespace weft {

/// The type of a tensor's elements. The order means nothing.
enum class DType : uint8_t { bool_, uint8, int32, int64, float16, bfloat16, float32, float64 };

inline constexpr DType bool_ = DType::bool_;
inline constexpr DType uint8 = DType::uint8;
inline constexpr DType int32 = DType::int32;
inline constexpr DType int64 = DType::int64;
inline constexpr DType float16 = DType::float16;
inline constexpr DType bfloat16 = DType::bfloat16;
inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;

/// The size of each axis, outermost first.
using Shape = std::vector<int64_t>;

/// "float32", "bool", and so on.
std::string_view to_string(DType dtype);

/// The type of floating literals, of new tensors and layers, and of floating functions of integers. It starts
/// as float32.
DType default_dtype();
/// float32 or float64, for every thread. A compiled function traces again when it has changed.
void set_default_dtype(DType dtype);

namespace detail {

enum class NumberKind : uint8_t { boolean, unsigned_integer, signed_integer, floating };

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  NumberKind kind;
  int bytes;
  /// Two types mix to the one of higher rank, and two of one rank to the next rank.
  int rank;
  /// Of a floating type: the stored bits of the significand, and the largest exponent.
  int fraction_bits = 0;
  int largest_exponent = 0;
};

/// Every element type, in any order.
inline constexpr auto dtype_table = std::to_array<DTypeTraits>({
    {bool_, "bool", NumberKind::boolean, 1, 0},
    {uint8, "uint8", NumberKind::unsigned_integer, 1, 1},
    {int32, "int32", NumberKind::signed_integer, 4, 2},
    {int64, "int64", NumberKind::signed_integer, 8, 3},
    {float16, "float16", NumberKind::floating, 2, 4, 10, 15},
    {bfloat16, "bfloat16", NumberKind::floating, 2, 4, 7, 127},
    {float32, "float32", NumberKind::floating, 4, 5, 23, 127},
    {float64, "float64", NumberKind::floating, 8, 6, 52, 1023},
});

inline constexpr auto traits_by_value = [] {
  auto sorted = dtype_table;
  for (const DTypeTraits& row : dtype_table) sorted.at(static_cast<size_t>(row.dtype)) = row;
  return sorted;
}();

constexpr const DTypeTraits& traits_of(DType dtype) { return traits_by_value[static_cast<size_t>(dtype)]; }

template <class T>
consteval DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return bool_;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return uint8;
  } else if constexpr (std::is_same_v<T, float>) {
    return float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return float64;
  } else {
    static_assert(std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) >= 4,
                  "weft's element types are bool, uint8_t, int32_t, int64_t, float and double");
    return sizeof(T) == 4 ? int32 : int64;
  }
}

}  // namespace detail

/// The bytes that one element takes.
constexpr int64_t itemsize(DType dtype) { return detail::traits_of(dtype).bytes; }

}  // namespace weft
