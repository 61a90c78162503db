// Lets a calibration try other costs without building again.
#pragma once

#include <span>
#include <string_view>

namespace weft::runtime {

struct NamedCost {
  std::string_view name;
  double* value;
};

/// Sets those that WEFT_COSTS names, as in "issue=0.2 step=10". Other names there are another device's.
void override_costs(std::span<const NamedCost> costs);

}  // namespace weft::runtime
