#include "backends/cpu/interpreter/shuffle.hpp"

#include <algorithm>
#include <cstring>

#include "core/type.hpp"

namespace weft::cpu {
namespace {

// The elements that the offsets lie among.
struct Extent {
  int64_t first = INT64_MAX, count = 0;

  explicit Extent(std::span<const int64_t> offsets) {
    const int64_t last = std::ranges::max(offsets);
    for (const int64_t offset : offsets) first = offset == no_element ? first : std::min(first, offset);
    count = last == no_element ? 0 : last - first + 1;
  }
};

// The least offset from `from` on, or INT64_MAX.
int64_t next_offset(std::span<const int64_t> offsets, int64_t from) {
  int64_t least = INT64_MAX;
  for (const int64_t offset : offsets) least = offset >= from ? std::min(least, offset) : least;
  return least;
}

std::span<const int64_t> part_of(std::span<const int64_t> offsets, int64_t first, int64_t lanes) {
  return offsets.subspan(first, std::min(lanes, std::ssize(offsets) - first));
}

// What shuffle_step needs for `width` vectors of `lanes` elements.
std::vector<int64_t> load_table(std::span<const int64_t> offsets, Extent extent, DType dtype, int lanes,
                                int width, int rounds) {
  const int words = lane_bytes(dtype) / 4;
  std::vector<ShuffleLoad> table(static_cast<size_t>(rounds) * width);
  for (int vector = 0; vector < ceil_div(std::ssize(offsets), lanes); ++vector) {
    const std::span<const int64_t> own = part_of(offsets, vector * lanes, lanes);
    int round = 0;
    for (int64_t at = next_offset(own, extent.first); at != INT64_MAX; at = next_offset(own, at + lanes)) {
      ShuffleLoad& load = table[round++ * width + vector];
      const int64_t from = std::min(at - extent.first, std::max<int64_t>(extent.count - lanes, 0));
      load.offset = static_cast<int32_t>(from * words);
      for (int word = 0; word < std::ssize(own) * words; ++word) {
        const int64_t offset = own[word / words];
        if (offset < at || offset >= at + lanes) continue;
        load.mask[word / 8] |= 1U << word % 8;
        load.lanes[word] = static_cast<uint8_t>((offset - extent.first - from) * words + word % words);
      }
    }
  }
  std::vector<int64_t> bits(table.size() * sizeof(ShuffleLoad) / sizeof(int64_t));
  std::memcpy(bits.data(), table.data(), bits.size() * sizeof(int64_t));
  return bits;
}

}  // namespace

std::optional<int> shuffle_loads(std::span<const int64_t> offsets, DType stored, int vector_words) {
  const int lanes = vector_words * 4 / lane_bytes(stored);
  // A narrow type is first widened, with all that lies between its elements.
  const int64_t widest = itemsize(stored) < 4 ? 4 * std::ssize(offsets) : INT32_MAX / 8;
  if (lanes < 2 || Extent(offsets).count > widest) return std::nullopt;
  int most = 0;
  for (int64_t first = 0; first < std::ssize(offsets); first += lanes) {
    const std::span<const int64_t> own = part_of(offsets, first, lanes);
    int loads = 0;
    for (int64_t at = next_offset(own, no_element + 1); at != INT64_MAX; at = next_offset(own, at + lanes)) {
      if (2 * ++loads > lanes) return std::nullopt;
    }
    most = std::max(most, loads);
  }
  return most;
}

std::optional<Value> emit_shuffle(Assembler& out, Operand start, std::span<const int64_t> offsets,
                                  DType stored) {
  const std::optional<int> loads = shuffle_loads(offsets, stored, out.simd().narrow_lanes);
  if (!loads || shuffle_step(1) == nullptr) return std::nullopt;
  const DType dtype = compute_type(stored);
  const Extent extent(offsets);
  if (extent.count == 0) return out.constant(integer_number(0), dtype);

  // No load may leave the elements, so a few of them are first copied to a whole vector.
  const int lanes = out.simd().lanes(dtype);
  Operand source = start + extent.first * itemsize(stored);
  if (itemsize(stored) < 4 || extent.count < lanes) {
    const Value copy = out.temporary(dtype, static_cast<int>(extent.count));
    if (itemsize(stored) < 4) {
      out.call(vector_widening(stored), {.a = source, .out = copy.at, .count = copy.lanes});
    } else {
      out.store({.dtype = dtype, .lanes = copy.lanes, .at = source, .in_array = true}, copy);
    }
    source = copy.at;
  }
  const auto fill = [&](std::span<const int64_t> own) {
    const int count = static_cast<int>(own.size()), width = out.width(dtype, count);
    const Operand table = out.constants(load_table(own, extent, dtype, lanes, width, *loads));
    return out.fill_registers({.jump = shuffle_step(width), .a = source, .b = table, .count = *loads}, dtype,
                              count);
  };
  const int most = max_width * lanes;
  if (std::ssize(offsets) <= most) return fill(offsets);
  // A block of int64 may need the registers twice.
  const Value result = out.temporary(dtype, static_cast<int>(offsets.size()));
  for (int first = 0; first < result.lanes; first += most) {
    const Value part = fill(part_of(offsets, first, most));
    out.store(part, {.dtype = dtype, .lanes = part.lanes, .at = result.at + first * lane_bytes(dtype)});
  }
  return result;
}

}  // namespace weft::cpu
