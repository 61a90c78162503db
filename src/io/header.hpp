// Finds the row of column names below whatever precedes it, or that there is none.
#pragma once

#include <span>

#include "io/table.hpp"

namespace weft::io {

struct TableStart {
  enum class Kind : uint8_t {
    names,
    names_but_first,  // as R writes it: the rows' own names are in a first column that has none
    data,
  };
  size_t at = 0;  // a position in `rows`
  Kind kind = Kind::names;
};

/// `rows` are the first records that are not empty. A ValueError if they could be read in two ways.
TableStart find_start(const std::string& path, const Records& records, std::span<const size_t> rows,
                      const TableOptions& options);

}  // namespace weft::io
