// JSON from files that anyone may have made.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace weft::io {

struct JsonLimits {
  int depth = 8;
  int64_t keys = 100'000;       // of the outermost object, which must all differ
  int64_t values = 10'000'000;  // in all
};

/// Checks the limits before it builds anything. Raises the parser's own exceptions for malformed text.
nlohmann::json parse_json(const std::string& path, std::string_view what, std::string_view text,
                          const JsonLimits& limits = {});

}  // namespace weft::io
