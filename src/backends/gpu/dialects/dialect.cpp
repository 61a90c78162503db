#include "backends/gpu/dialects/dialect.hpp"

#include <ranges>

#include "core/check.hpp"

namespace weft::gpu {

std::string Dialect::intrinsic(const Intrinsic& /*intrinsic*/,
                               std::span<const std::string> /*values*/) const {
  internal_error("this dialect has no tensor cores");
}

std::string_view type_name(Scalar type) {
  constexpr std::array names{"bool",    "Byte", "int",   "uint",  "Index",
                             "Natural", "Long", "ULong", "float", "double"};
  return names.at(static_cast<size_t>(type));
}

std::string helpers_for(std::span<const Helper> helpers, const std::string& body) {
  std::string text;
  for (const Helper& helper : std::views::reverse(helpers)) {
    if (body.find(helper.name) == std::string::npos && text.find(helper.name) == std::string::npos) continue;
    text.insert(0, std::string(helper.definition) + "\n");
  }
  return text;
}

}  // namespace weft::gpu
