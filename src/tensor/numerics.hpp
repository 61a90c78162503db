// The numerics that a program is compiled with.
#pragma once

#include <optional>

#include "compiler/program.hpp"
#include "weft/numerics.hpp"

namespace weft::detail {

MathMode math_mode_named(std::string_view name);

/// Replaces this thread's own mode, and gives the one before. With none, it follows the process.
std::optional<MathMode> exchange_thread_mode(std::optional<MathMode> mode);

compiler::Numerics numerics_of(MathMode mode);

/// While it lives, gathers the numerics of what this thread traces. A program has one mode, so it takes the
/// strictest that any of its operations had.
class TracedNumerics {
 public:
  TracedNumerics();
  TracedNumerics(const TracedNumerics&) = delete;
  TracedNumerics& operator=(const TracedNumerics&) = delete;
  ~TracedNumerics();

  compiler::Numerics gathered() const;

  static void note_operation();
  static void allow_tf32();

 private:
  TracedNumerics* outer_;
  std::optional<MathMode> strictest_;
  bool tf32_ = false;
};

}  // namespace weft::detail
