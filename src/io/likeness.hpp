// Tells a first row of data from a row of names, by comparing it with the rows below.
#pragma once

#include <span>

#include "io/records.hpp"

namespace weft::io {

enum class Likeness : uint8_t { names, doubtful, data };

/// Of `rows[0]`. `typed` lists the columns of numbers or dates, in order.
Likeness likeness_of(const Records& records, std::span<const size_t> rows, std::span<const size_t> typed);

}  // namespace weft::io
