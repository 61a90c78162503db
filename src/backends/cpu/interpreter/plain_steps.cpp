#include "backends/cpu/interpreter/plain_steps.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/type.hpp"

namespace weft::cpu {
namespace {

template <class T>
T get(const std::byte* at) {
  T value;
  std::memcpy(static_cast<void*>(&value), at, sizeof(T));
  return value;
}

template <class T>
void put(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof(T));
}

Number lane_value(const std::byte* lanes, DType dtype, int lane) {
  if (dtype == bool_) return integer_number(load(lanes, int32, lane).integer & 1);
  return load(lanes, dtype == uint8 ? int32 : dtype, lane);
}

void set_lane(std::byte* lanes, DType dtype, int lane, Number value) {
  if (dtype == bool_) value.integer = -value.integer;
  store(lanes, itemsize(dtype) == 1 ? int32 : dtype, lane, value);
}

// The lane of the operand at `position` that goes with this lane of the result.
int lane_of(const Step& step, int position, int lane) {
  return (step.scalars >> position & 1) != 0 ? 0 : lane;
}

template <DType Stored>
struct Element {
  using Lane = std::conditional_t<lane_bytes(Stored) == 8, int64_t, int32_t>;

  static Lane read(const std::byte* at) {
    if constexpr (Stored == bool_) return get<uint8_t>(at) != 0 ? -1 : 0;
    if constexpr (Stored == uint8) return get<uint8_t>(at);
    if constexpr (Stored == float16) return std::bit_cast<Lane>(from_float16_bits(get<uint16_t>(at)));
    if constexpr (Stored == bfloat16) return std::bit_cast<Lane>(from_bfloat16_bits(get<uint16_t>(at)));
    if constexpr (itemsize(Stored) >= 4) return get<Lane>(at);
  }

  static void write(std::byte* at, Lane value) {
    if constexpr (itemsize(Stored) == 1) put<uint8_t>(at, Stored == bool_ ? value & 1 : value);
    if constexpr (Stored == float16) put(at, to_float16_bits(std::bit_cast<float>(value)));
    if constexpr (Stored == bfloat16) put(at, to_bfloat16_bits(std::bit_cast<float>(value)));
    if constexpr (itemsize(Stored) >= 4) put(at, value);
  }

  static void read_range(const Step& step, Table table, int64_t first, int64_t last) {
    const std::byte* from = step.a.as<std::byte>(table);
    Lane* out = step.out.as<Lane>(table);
    const int64_t stride = step.stride;
#pragma GCC unroll 4
    for (int64_t i = first; i < last; ++i) out[i] = read(from + i * stride);
  }

  static void read_all(const Step& step, Table table) { read_range(step, table, 0, step.count); }

  static void read_window(const Step& step, Table table) {
    const int64_t* window = step.b.as<int64_t>(table);
    Lane* out = step.out.as<Lane>(table);
    const int64_t first = window[0], last = window[1];
    if (last - first < step.count) std::fill_n(out, step.count, 0);
    if (itemsize(Stored) != sizeof(Lane) || step.stride != sizeof(Lane))
      return read_range(step, table, first, last);
    if (first < last)
      std::memcpy(out + first, (step.a + first * step.stride).as<Lane>(table), (last - first) * sizeof(Lane));
  }

  static void read_rows(const Step& step, Table table) {
    const std::byte* from = step.a.as<std::byte>(table);
    const int64_t* rows = step.b.as<int64_t>(table);
    Lane* out = step.out.as<Lane>(table);
    const int64_t stride = step.stride;
    const int count = step.count;
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) out[i] = read(from + rows[i] * stride);
  }

  static void gather(const Step& step, Table table) {
    const std::byte* addresses = step.a.as<std::byte>(table);
    Lane* out = step.out.as<Lane>(table);
    for (int i = 0, count = step.count; i < count; ++i) {
      const auto* at = get<const std::byte*>(addresses + 8 * i);
      out[i] = at != nullptr ? read(at) : 0;
    }
  }

  static void write_all(const Step& step, Table table) {
    const Lane* from = step.a.as<Lane>(table);
    std::byte* out = step.out.as<std::byte>(table);
    const int64_t stride = step.stride;
    const int count = step.count;
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) write(out + i * stride, from[i]);
  }

  static constexpr Transfers all{read_all, read_window, read_rows, gather, write_all};
};

int64_t floor_div(int64_t a, int64_t positive) { return a / positive - (a % positive < 0 ? 1 : 0); }

}  // namespace

void evaluate_each(const Step& step, Table table) {
  const bool binary = ir::arity(step.op) > 1;
  for (int i = 0; i < step.count; ++i) {
    const Number a = lane_value(step.a.as<std::byte>(table), step.from, lane_of(step, 0, i));
    const Number b = binary ? lane_value(step.b.as<std::byte>(table), step.from, lane_of(step, 1, i)) : a;
    set_lane(step.out.as<std::byte>(table), step.to, i, ir::evaluate(step.op, step.from, step.to, a, b));
  }
}

void prefetch_bytes(const Step& step, Table table) {
  for (const Operand array : {step.a, step.b, step.c}) {
    if (array == Operand()) return;
    for (int i = 0; i < step.count; i += 64) __builtin_prefetch((array + i).as<std::byte>(table));
  }
}

void check_indices(const Step& step, Table table) {
  const int64_t* values = step.a.as<int64_t>(table);
  const int64_t* sizes = step.b.as<int64_t>(table);
  int64_t* out = step.out.as<int64_t>(table);
  for (int i = 0, count = step.count; i < count; ++i) {
    const int64_t value = values[lane_of(step, 0, i)];
    const int64_t size = sizes[lane_of(step, 1, i)];
    const int64_t wrapped = value < 0 && step.op == ir::Op::check_index ? value + size : value;
    if (wrapped < 0 || wrapped >= size) ir::raise({.raised = 1, .value = value, .size = size});
    out[i] = wrapped;
  }
}

void count_up(const Step& step, Table table) {
  int64_t* out = step.out.as<int64_t>(table);
  const int64_t stride = step.stride;
  int64_t value = step.a.value(table);
  for (int i = 0, count = step.count; i < count; ++i, value += stride) out[i] = value;
}

void add_multiples(const Step& step, Table table) {
  const auto* a = step.a.as<uint64_t>(table);
  const auto* b = step.b.as<uint64_t>(table);
  auto* out = step.out.as<uint64_t>(table);
  const auto stride = static_cast<uint64_t>(step.stride);
  for (int i = 0, count = step.count; i < count; ++i) out[i] = a[i] + b[i] * stride;
}

void offset_entry(const Step& step, Table table) {
  const uint64_t distance = *step.b.as<uint64_t>(table) * step.stride;
  table[step.out.entry()] = static_cast<intptr_t>(step.a.value(table) + distance);
}

void drop_outside(const Step& step, Table table) {
  const auto* subscripts = step.a.as<uint64_t>(table);
  auto* addresses = step.out.as<int64_t>(table);
  const auto size = static_cast<uint64_t>(step.stride);
  for (int i = 0, count = step.count; i < count; ++i) addresses[i] = subscripts[i] < size ? addresses[i] : 0;
}

void clip_lanes(const Step& step, Table table) {
  const int64_t* window = step.b.as<int64_t>(table);
  const int64_t size = step.c.value(table);
  const int64_t slope = std::abs(step.stride);
  // A falling subscript is a rising one seen from the other end.
  const int64_t start = step.stride < 0 ? size - 1 - step.a.value(table) : step.a.value(table);
  int64_t first = 0;
  int64_t last = start >= 0 && start < size ? step.count : 0;
  if (slope != 0) {
    first = slope == 1 ? -start : -floor_div(start, slope);
    last = slope == 1 ? size - start : floor_div(size - 1 - start, slope) + 1;
  }
  int64_t* out = step.out.as<int64_t>(table);
  out[0] = std::max(window[0], first);
  out[1] = std::min(window[1], last);
}

Transfers transfers(DType stored) {
  switch (stored) {
    case bool_: return Element<bool_>::all;
    case uint8: return Element<uint8>::all;
    case float16: return Element<float16>::all;
    case bfloat16: return Element<bfloat16>::all;
    default: return itemsize(stored) == 4 ? Element<int32>::all : Element<int64>::all;
  }
}

}  // namespace weft::cpu
