#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

namespace weft {

/// The type of a tensor's elements. The order means nothing.
enum class DType : uint8_t {
  bool_,
  uint8,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  int8,
  int16,
  uint16,
  uint32,
  uint64,
  complex64,
  complex128,
};

inline constexpr DType bool_ = DType::bool_;
inline constexpr DType uint8 = DType::uint8;
inline constexpr DType uint16 = DType::uint16;
inline constexpr DType uint32 = DType::uint32;
inline constexpr DType uint64 = DType::uint64;
inline constexpr DType int8 = DType::int8;
inline constexpr DType int16 = DType::int16;
inline constexpr DType int32 = DType::int32;
inline constexpr DType int64 = DType::int64;
inline constexpr DType float16 = DType::float16;
inline constexpr DType bfloat16 = DType::bfloat16;
inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;
inline constexpr DType complex64 = DType::complex64;
inline constexpr DType complex128 = DType::complex128;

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

enum class NumberKind : uint8_t { boolean, unsigned_integer, signed_integer, real, complex };

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  NumberKind kind;
  int bytes;
  /// The type that back ends see. An element is one or two of those: see ir/composite.hpp.
  DType stored;
  /// Of a real floating type: the stored bits of the significand, and the largest exponent.
  int fraction_bits = 0;
  int largest_exponent = 0;
};

/// Every element type, in any order.
inline constexpr auto dtype_table = std::to_array<DTypeTraits>({
    {bool_, "bool", NumberKind::boolean, 1, bool_},
    {uint8, "uint8", NumberKind::unsigned_integer, 1, uint8},
    {uint16, "uint16", NumberKind::unsigned_integer, 2, uint8},
    {uint32, "uint32", NumberKind::unsigned_integer, 4, int32},
    {uint64, "uint64", NumberKind::unsigned_integer, 8, int64},
    {int8, "int8", NumberKind::signed_integer, 1, uint8},
    {int16, "int16", NumberKind::signed_integer, 2, uint8},
    {int32, "int32", NumberKind::signed_integer, 4, int32},
    {int64, "int64", NumberKind::signed_integer, 8, int64},
    {float16, "float16", NumberKind::real, 2, float16, 10, 15},
    {bfloat16, "bfloat16", NumberKind::real, 2, bfloat16, 7, 127},
    {float32, "float32", NumberKind::real, 4, float32, 23, 127},
    {float64, "float64", NumberKind::real, 8, float64, 52, 1023},
    {complex64, "complex64", NumberKind::complex, 8, float32},
    {complex128, "complex128", NumberKind::complex, 16, float64},
});

inline constexpr auto traits_by_value = [] {
  auto sorted = dtype_table;
  for (const DTypeTraits& row : dtype_table) sorted.at(static_cast<size_t>(row.dtype)) = row;
  return sorted;
}();

constexpr const DTypeTraits& traits_of(DType dtype) { return traits_by_value[static_cast<size_t>(dtype)]; }

/// std::complex, whose header is slow to compile.
template <class T>
concept ComplexNumber =
    std::is_floating_point_v<typename T::value_type> && requires(const T& number) { number.imag(); };

template <class T>
consteval DType dtype_of() {
  if constexpr (ComplexNumber<T>) {
    return dtype_of<typename T::value_type>() == float32 ? complex64 : complex128;
  } else if constexpr (std::is_same_v<T, bool>) {
    return bool_;
  } else if constexpr (std::is_same_v<T, float>) {
    return float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return float64;
  } else {
    // Whether a plain char has a sign depends on the machine.
    static_assert(
        std::is_integral_v<T> && sizeof(T) <= 8 && !std::is_same_v<T, char>,
        "weft's element types are bool, the integers of 8 to 64 bits, float, double and std::complex");
    if (std::is_signed_v<T>)
      return sizeof(T) == 1 ? int8 : sizeof(T) == 2 ? int16 : sizeof(T) == 4 ? int32 : int64;
    return sizeof(T) == 1 ? uint8 : sizeof(T) == 2 ? uint16 : sizeof(T) == 4 ? uint32 : uint64;
  }
}

}  // namespace detail

/// The bytes that one element takes.
constexpr int64_t itemsize(DType dtype) { return detail::traits_of(dtype).bytes; }

}  // namespace weft
