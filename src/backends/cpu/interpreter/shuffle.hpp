// Reads elements that lie close together, in an order that is known beforehand: whole vectors are loaded, and
// their lanes are permuted.
#pragma once

#include <optional>

#include "backends/cpu/interpreter/assembler.hpp"

namespace weft::cpu {

/// The offset of a lane that reads nothing, and holds zero.
inline constexpr int64_t no_element = INT64_MIN;

/// How many vectors are loaded for each one of the result. Offsets count elements of that type, and
/// `vector_words` is the number of 32-bit lanes. Nothing if moving single elements is quicker.
std::optional<int> shuffle_loads(std::span<const int64_t> offsets, DType stored, int vector_words);

/// A lane for each offset from `start`, or nothing as above.
std::optional<Value> emit_shuffle(Assembler& out, Operand start, std::span<const int64_t> offsets,
                                  DType stored);

}  // namespace weft::cpu
