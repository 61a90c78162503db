#pragma once

#include <string>

#include "core/host_array.hpp"

namespace weft::detail {

/// Whether the values hold neither NaN nor +inf. -inf may be a mask.
bool is_worth_saving(const HostArray& values);
/// A DivergenceError unless they are, so that they replace no good ones in that file.
void check_worth_saving(const std::string& path, const std::string& name, const HostArray& weights);

}  // namespace weft::detail
