// Notes on what takes a program's time before it runs, for WEFT_LOG.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdio>

#include "core/environment.hpp"

namespace weft {

template <class... Args>
void write_log(fmt::format_string<Args...> format, Args&&... args) {
  if (!environment_switch("WEFT_LOG", false)) return;
  const std::string text = fmt::format(format, std::forward<Args>(args)...);
  std::fprintf(stderr, "weft: %s%s", text.c_str(), text.ends_with('\n') ? "" : "\n");
}

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace weft
