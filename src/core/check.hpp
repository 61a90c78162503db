// The two kinds of failure: the caller's mistake (fail) and our own bug (expect).
#pragma once

#include <fmt/format.h>

#include <string_view>

#include "weft/error.hpp"

namespace weft {

template <class Kind, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

[[noreturn]] void internal_error(std::string_view broken);

inline void expect(bool holds, std::string_view invariant) {
  if (!holds) internal_error(invariant);
}

}  // namespace weft
