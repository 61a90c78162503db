#include "tensor/numerics.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "core/check.hpp"

namespace weft {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"pedantic", "default", "fast"};

std::atomic<MathMode> process_mode = MathMode::standard;
thread_local std::optional<MathMode> thread_mode;
thread_local detail::TracedNumerics* gathering = nullptr;

}  // namespace

void set_math_mode(MathMode mode) { process_mode = mode; }
void set_math_mode(std::string_view mode) { set_math_mode(detail::math_mode_named(mode)); }
std::string_view to_string(MathMode mode) { return mode_names.at(static_cast<size_t>(mode)); }
MathMode current_math_mode() { return thread_mode.value_or(process_mode.load(std::memory_order_relaxed)); }

MathModeScope::MathModeScope(MathMode mode) : outer_(detail::exchange_thread_mode(mode)) {}
MathModeScope::~MathModeScope() { detail::exchange_thread_mode(outer_); }

MathModeScope math_mode(std::string_view mode) { return MathModeScope(detail::math_mode_named(mode)); }

namespace detail {

MathMode math_mode_named(std::string_view name) {
  const auto* found = std::ranges::find(mode_names, name);
  if (found != mode_names.end()) return static_cast<MathMode>(found - mode_names.begin());
  fail<ValueError>(R"(the math mode must be "pedantic", "default" or "fast", not "{}".)", name);
}

std::optional<MathMode> exchange_thread_mode(std::optional<MathMode> mode) {
  return std::exchange(thread_mode, mode);
}

compiler::Numerics numerics_of(MathMode mode) { return {mode, mode == MathMode::fast}; }

TracedNumerics::TracedNumerics() : outer_(std::exchange(gathering, this)) {}
TracedNumerics::~TracedNumerics() { gathering = outer_; }

compiler::Numerics TracedNumerics::gathered() const {
  compiler::Numerics numerics = numerics_of(strictest_.value_or(current_math_mode()));
  numerics.tf32 |= tf32_;
  return numerics;
}

void TracedNumerics::note_operation() {
  if (gathering == nullptr) return;
  gathering->strictest_ = std::min(gathering->strictest_.value_or(MathMode::fast), current_math_mode());
}

void TracedNumerics::allow_tf32() {
  if (gathering != nullptr) gathering->tf32_ = true;
}

}  // namespace detail
}  // namespace weft
