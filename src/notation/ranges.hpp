// Infers the range of each index and the shape of the result, and checks that every access stays inside.
//
// An index takes the first of these that applies: its `where` clause; unless a read shifts it, the size
// of each axis that it is the whole subscript of; all the places, from 0 on, at which every subscript with no
// other unknown index is in range. With `y[i + _]`, those may start before 0.
#pragma once

#include "notation/resolve.hpp"

namespace weft::notation {

void infer_ranges(std::string_view text, Resolved& resolved, const Symbols& symbols);

}  // namespace weft::notation
