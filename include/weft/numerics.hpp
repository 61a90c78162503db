// Choosing the math mode and the precision. A compiled function traces again when one has changed.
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

/// While it lives, this thread's products have a precision: "float32", "tf32", "bfloat16" or "float16".
/// With a half type, products take their factors in it, and what needs range or accuracy is done in float32.
class [[nodiscard]] PrecisionScope {
 public:
  explicit PrecisionScope(std::string_view name);
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;
  ~PrecisionScope();

 private:
  std::string_view outer_;
};

/// `const auto scope = precision("bfloat16");`
inline PrecisionScope precision(std::string_view name) { return PrecisionScope(name); }
/// The precision that holds on this thread.
std::string_view current_precision();

}  // namespace weft
