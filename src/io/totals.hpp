// The row of sums that spreadsheets have below their data.
#pragma once

#include "io/table.hpp"

namespace weft::io {

/// Leaves out a last row that is named "Total" or the like, if it holds sums of the rows above or if
/// `whatever_it_holds`. A note says what was done.
void drop_totals(Table& table, bool whatever_it_holds, Notes& notes);

}  // namespace weft::io
