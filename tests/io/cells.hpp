// Reads a table from bytes.
#pragma once

#include "io/table.hpp"
#include "support/scratch_folder.hpp"

namespace weft::testing {

using Cells = std::vector<std::vector<std::string>>;

inline io::Table table_of(const std::string& bytes, const io::TableOptions& options = {}) {
  const ScratchFolder folder;
  io::Notes notes;
  return io::read_table(folder.write("t.csv", bytes), notes, options);
}

/// The names, and then the rows.
inline Cells cells_of(const std::string& bytes, const io::TableOptions& options = {}) {
  const io::Table table = table_of(bytes, options);
  Cells cells{table.names};
  for (size_t row = 0; row < table.size(); ++row) {
    cells.emplace_back();
    for (size_t column = 0; column < table.names.size(); ++column)
      cells.back().emplace_back(table.cell(row, column));
  }
  return cells;
}

}  // namespace weft::testing
