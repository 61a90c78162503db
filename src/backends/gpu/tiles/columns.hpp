// Slices and joins of rows that lie in a warpgroup's registers. Of every eight columns, each of four
// neighbouring threads has two. Rows of one column are the same in all four.
#pragma once

#include "backends/gpu/kernel/matrices.hpp"

namespace weft::gpu {

/// At each of `columns`, the element that lies `shift` further in rows of that width. With `pads`, it is zero
/// outside them.
Tile shifted_columns(KernelBuilder& b, const Tile& rows, int64_t width, int64_t shift,
                     const FragmentAxis& columns, bool pads);

/// That column, in all four threads.
Tile one_column(KernelBuilder& b, const Tile& rows, int64_t width, int64_t column);

}  // namespace weft::gpu
