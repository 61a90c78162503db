#include "runtime/costs.hpp"

#include <algorithm>
#include <sstream>

#include "core/check.hpp"
#include "core/environment.hpp"

namespace weft::runtime {

void override_costs(std::span<const NamedCost> costs) {
  const std::string text = environment("WEFT_COSTS");
  if (text.empty()) return;
  std::istringstream words(text);
  for (std::string name; std::getline(words >> std::ws, name, '=');) {
    double value = 0;
    if (!(words >> value) || value < 0)
      fail<ValueError>(R"(WEFT_COSTS must be like "issue=0.2 step=10", but it is "{}".)", text);
    const auto found = std::ranges::find(costs, name, &NamedCost::name);
    if (found != costs.end()) *found->value = value;
  }
}

}  // namespace weft::runtime
