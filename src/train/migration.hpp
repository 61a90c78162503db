// Brings a saved Trainer of an earlier format to the present one.
#pragma once

#include <string>
#include <vector>

#include "weft/tensor.hpp"

namespace weft::detail {

/// Format 1 knew the optimiser's parameters by their positions, which `names` has the names for.
/// `accumulate` is the Trainer's option, which that format left out.
TensorDict migrate_from_format_1(const TensorDict& state, const std::vector<std::string>& names,
                                 int64_t accumulate);

}  // namespace weft::detail
