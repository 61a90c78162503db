// Decides which records of delimited text are a table's rows, and what its columns are called.
#pragma once

#include "io/table.hpp"

namespace weft::io {

/// Completes a table that has only its path and its records.
void arrange(Table& table, const TableOptions& options, Notes& notes);

}  // namespace weft::io
