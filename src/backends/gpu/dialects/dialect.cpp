#include "backends/gpu/dialects/dialect.hpp"

#include <ranges>

namespace weft::gpu {

std::string_view value_type(DType dtype) {
  switch (dtype) {
    case bool_: return "bool";
    case uint8: return "Byte";
    case int32: return "int";
    case int64: return "Long";
    case float64: return "double";
    default: return "float";
  }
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
