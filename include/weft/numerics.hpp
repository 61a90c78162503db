// Choosing the math mode. A compiled function traces again when it has changed.
#pragma once

#include <optional>

#include "weft/math_mode.hpp"

namespace weft {

/// For every thread, outside its own scopes.
void set_math_mode(MathMode mode);
/// The mode that holds on this thread.
MathMode current_math_mode();

/// While it lives, this thread has its own mode.
class [[nodiscard]] MathModeScope {
 public:
  explicit MathModeScope(MathMode mode);
  MathModeScope(const MathModeScope&) = delete;
  MathModeScope& operator=(const MathModeScope&) = delete;
  ~MathModeScope();

 private:
  std::optional<MathMode> outer_;
};

/// `const auto scope = math_mode(MathMode::fast);`
inline MathModeScope math_mode(MathMode mode) { return MathModeScope(mode); }

}  // namespace weft
