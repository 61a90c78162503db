// The numerics that a program is compiled with.
#pragma once

#include <optional>

#include "compiler/program/program.hpp"
#include "weft/numerics.hpp"

namespace weft::detail {

MathMode math_mode_named(std::string_view name);

/// Replaces this thread's own mode, and gives the one before. With none, it follows the process.
std::optional<MathMode> exchange_thread_mode(std::optional<MathMode> mode);

/// Starts a scope with that precision, and gives the one to go back to.
std::string_view enter_precision(std::string_view name);

/// What holds for an operation that this thread applies now.
compiler::Numerics current_numerics();

/// What decides the types and the numerics of a trace, besides its arguments.
struct NumericModes {
  MathMode math = current_math_mode();
  std::string_view precision = current_precision();
  DType dtype = default_dtype();

  bool operator==(const NumericModes&) const = default;
};

/// While it lives, gathers the numerics of what this thread traces. A program has one mode, so it takes the
/// strictest that any of its operations had, and likewise uses TF32 only if all of them may.
class TracedNumerics {
 public:
  TracedNumerics();
  TracedNumerics(const TracedNumerics&) = delete;
  TracedNumerics& operator=(const TracedNumerics&) = delete;
  ~TracedNumerics();

  compiler::Numerics gathered() const;

  static void note_operation();
  /// For a Trainer, whose precision does not cover its own bookkeeping. From here on, the program uses TF32
  /// unless `forbid_tf32` is called.
  static void allow_tf32();
  static void forbid_tf32();

 private:
  TracedNumerics* outer_;
  std::optional<MathMode> strictest_;
  bool all_allow_tf32_ = true;
  std::optional<bool> stated_tf32_;
};

}  // namespace weft::detail
