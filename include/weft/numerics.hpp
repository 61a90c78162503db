// Choosing the math mode. A compiled function traces again when it has changed.
#pragma once

#include <optional>
#include <string_view>

#include "weft/math_mode.hpp"

namespace weft {

/// For every thread, outside its own scopes. The names are "pedantic", "default" and "fast".
void set_math_mode(MathMode mode);
void set_math_mode(std::string_view mode);
/// The mode that holds on this thread.
MathMode current_math_mode();
/// The mode's name.
std::string_view to_string(MathMode mode);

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

/// `const auto scope = math_mode("fast");`
inline MathModeScope math_mode(MathMode mode) { return MathModeScope(mode); }
MathModeScope math_mode(std::string_view mode);

}  // namespace weft
