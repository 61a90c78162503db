#pragma once

#include <cfenv>

namespace weft::detail {

/// While it lives, this thread has no floating-point traps and rounds to nearest, as the compiler's own
/// arithmetic needs. The caller's flags come back as they were.
class WithoutTraps {
 public:
  WithoutTraps() {
    std::feholdexcept(&saved_);
    std::fesetround(FE_TONEAREST);
  }
  WithoutTraps(const WithoutTraps&) = delete;
  WithoutTraps& operator=(const WithoutTraps&) = delete;
  ~WithoutTraps() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

}  // namespace weft::detail
