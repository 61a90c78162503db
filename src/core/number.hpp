// Single elements of any type: conversions, loads and stores. These define the rounding of every back end.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "weft/dtype.hpp"

namespace weft {

/// To nearest, ties to even.
uint16_t to_float16_bits(float value);
inline uint16_t to_bfloat16_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? (bits >> 16) | 0x40 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}
float from_float16_bits(uint16_t bits);
inline float from_bfloat16_bits(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// One element: `real` for the real floating types, and `integer` for the integers, with the bits of a
/// uint64.
union Number {
  double real;
  int64_t integer;
};

constexpr Number real_number(double value) { return {.real = value}; }
constexpr Number integer_number(int64_t value) { return {.integer = value}; }

/// Integers wrap. A float becomes an integer by truncating, saturating at the range of a 64-bit type, or
/// else at int64's (for uint32) or int32's, with NaN as 0. Anything but zero is true.
Number convert(Number value, DType from, DType to);

Number load(const std::byte* data, DType dtype, int64_t position);
void store(std::byte* data, DType dtype, int64_t position, Number value);

/// The error for a conversion that would drop imaginary parts.
[[noreturn]] void refuse_real_type(DType from, DType to);

/// Converts `count` elements between host buffers. Of the functions here, only this takes complex types.
void convert_elements(const void* source, DType from, void* destination, DType to, int64_t count);

}  // namespace weft
