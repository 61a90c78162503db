#include "core/number.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/check.hpp"
#include "core/type.hpp"

namespace weft {
namespace {

template <class T>
int64_t saturate(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return static_cast<T>(value);
}

template <class T>
T get(const std::byte* data, int64_t position) {
  T value;
  std::memcpy(&value, data + position * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void put(std::byte* data, int64_t position, T value) {
  std::memcpy(data + position * sizeof(T), &value, sizeof(T));
}

}  // namespace

uint16_t to_float16_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const uint32_t magnitude = bits & 0x7fffffff;
  if (magnitude > 0x7f800000) return sign | 0x7e00;
  if (magnitude >= 0x477ff000) return sign | 0x7c00;
  // Adding one half leaves a subnormal's bits, rounded, at the bottom of the mantissa.
  if (magnitude < 0x38800000) return sign | (std::bit_cast<uint32_t>(std::fabs(value) + 0.5F) - 0x3f000000);
  return sign | ((magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13);
}

float from_float16_bits(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | (magnitude << 13));
  if (magnitude >= 0x400) return std::bit_cast<float>(sign | ((magnitude << 13) + 0x38000000));
  return std::copysign(static_cast<float>(magnitude) * 0x1p-24F, sign != 0 ? -1.0F : 1.0F);
}

Number convert(Number value, DType from, DType to) {
  const bool real = is_floating(from);
  if (to == bool_) return integer_number(real ? value.real != 0 : value.integer != 0);
  if (from == uint64 && is_floating(to)) {
    const auto whole = static_cast<uint64_t>(value.integer);
    return convert(real_number(to == float64 ? static_cast<double>(whole) : static_cast<float>(whole)),
                   float64, to);
  }
  if (to == float64) return real ? value : real_number(static_cast<double>(value.integer));
  if (is_floating(to)) {
    const float narrow = real ? static_cast<float>(value.real) : static_cast<float>(value.integer);
    if (to == float16) return real_number(from_float16_bits(to_float16_bits(narrow)));
    return real_number(to == bfloat16 ? from_bfloat16_bits(to_bfloat16_bits(narrow)) : narrow);
  }
  if (to == int64) return real ? integer_number(saturate<int64_t>(value.real)) : value;
  if (to == uint64 && real && value.real > 0) return integer_number(saturate<uint64_t>(value.real));
  const int64_t whole = !real                          ? value.integer
                        : to == uint32 || to == uint64 ? saturate<int64_t>(value.real)
                                                       : saturate<int32_t>(value.real);
  const int64_t unused = 64 - 8 * itemsize(to);
  const uint64_t top = static_cast<uint64_t>(whole) << unused;
  return integer_number(kind_of(to) == NumberKind::signed_integer ? static_cast<int64_t>(top) >> unused
                                                                  : static_cast<int64_t>(top >> unused));
}

Number load(const std::byte* data, DType dtype, int64_t position) {
  switch (dtype) {
    case bool_: return integer_number(get<uint8_t>(data, position) != 0);
    case uint8: return integer_number(get<uint8_t>(data, position));
    case int32: return integer_number(get<int32_t>(data, position));
    case int8: return integer_number(get<int8_t>(data, position));
    case int16: return integer_number(get<int16_t>(data, position));
    case uint16: return integer_number(get<uint16_t>(data, position));
    case uint32: return integer_number(get<uint32_t>(data, position));
    case uint64:
    case int64: return integer_number(get<int64_t>(data, position));
    case float16: return real_number(from_float16_bits(get<uint16_t>(data, position)));
    case bfloat16: return real_number(from_bfloat16_bits(get<uint16_t>(data, position)));
    case float32: return real_number(get<float>(data, position));
    case float64: return real_number(get<double>(data, position));
    default: refuse_real_type(dtype, float64);
  }
}

void store(std::byte* data, DType dtype, int64_t position, Number value) {
  switch (dtype) {
    case bool_:
    case int8:
    case uint8: put(data, position, static_cast<uint8_t>(value.integer)); break;
    case int16:
    case uint16: put(data, position, static_cast<uint16_t>(value.integer)); break;
    case uint32:
    case int32: put(data, position, static_cast<int32_t>(value.integer)); break;
    case uint64:
    case int64: put(data, position, value.integer); break;
    case float16: put(data, position, to_float16_bits(static_cast<float>(value.real))); break;
    case bfloat16: put(data, position, to_bfloat16_bits(static_cast<float>(value.real))); break;
    case float32: put(data, position, static_cast<float>(value.real)); break;
    case float64: put(data, position, value.real); break;
    default: internal_error("a complex number is stored in two parts");
  }
}

void refuse_real_type(DType from, DType to) {
  fail<TypeError>(
      "{} cannot become {}, which would drop the imaginary parts. Take real(), imag() or abs() first.",
      to_string(from), to_string(to));
}

void convert_elements(const void* source, DType from, void* destination, DType to, int64_t count) {
  if (count == 0) return;
  if (from == to && from != bool_) {
    std::memcpy(destination, source, count * itemsize(from));
    return;
  }
  if (is_complex(from) && is_complex(to))
    return convert_elements(source, real_type(from), destination, real_type(to), 2 * count);
  if (is_complex(from) && to != bool_) refuse_real_type(from, to);
  if (is_complex(from) || is_complex(to)) {
    const auto* in = static_cast<const std::byte*>(source);
    auto* out = static_cast<std::byte*>(destination);
    for (int64_t i = 0; i < count; ++i) {
      if (to == bool_) {
        put(out, i,
            load(in, real_type(from), 2 * i).real != 0 || load(in, real_type(from), 2 * i + 1).real != 0);
      } else {
        store(out, real_type(to), 2 * i, convert(load(in, from, i), from, real_type(to)));
        store(out, real_type(to), 2 * i + 1, real_number(0));
      }
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const Number value = load(static_cast<const std::byte*>(source), from, i);
    store(static_cast<std::byte*>(destination), to, i, convert(value, from, to));
  }
}

}  // namespace weft
