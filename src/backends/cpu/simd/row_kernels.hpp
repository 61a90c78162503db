// Sums of whole rows: by index, and down the columns of an array.
#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/dtype.hpp"

namespace weft::cpu {

/// All the updates, and the rows of the output that one thread owns.
struct Band {
  const int64_t* rows;
  const std::byte* updates;
  std::byte* output;
  DType dtype;  // of the updates
  int64_t count, width, first, last;
  bool clears;  // otherwise the output holds the matrix to update

  /// If not null, an update is the row of `updates` that this names, times any factors, one for each of its
  /// equal parts.
  const int64_t* sources = nullptr;
  const std::byte* factors = nullptr;
  int64_t parts = 1;
  bool zero_hides = false;  // as in ir::Op::scale
};

/// Adds the updates that land in the band, in order. For float32 and float64.
void add_floating_rows(const Band& band);

/// The running sums of up to `most_running_columns` neighbouring columns, in `n` steps of `stride`. For
/// float32 and float64, which are both summed in float64.
inline constexpr int64_t most_running_columns = 1024;
void sum_floating_columns(DType dtype, const std::byte* in, std::byte* out, int64_t n, int64_t stride,
                          int64_t count);

}  // namespace weft::cpu
