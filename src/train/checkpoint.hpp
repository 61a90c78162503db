#pragma once

#include <string>

#include "core/host_array.hpp"

namespace weft::detail {

/// A DivergenceError if the weights hold NaN or +inf, so that they replace no good ones in that file.
/// -inf may be a mask.
void check_worth_saving(const std::string& path, const std::string& name, const HostArray& weights);

}  // namespace weft::detail
