#include "tensor/numerics.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "core/check.hpp"
#include "tensor/autocast.hpp"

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

PrecisionScope::PrecisionScope(std::string_view name) : outer_(detail::enter_precision(name)) {}
// NOLINTNEXTLINE(bugprone-exception-escape): the outer name was valid
PrecisionScope::~PrecisionScope() { detail::exchange_precision(outer_); }

std::string_view current_precision() {
  if (const std::optional<DType> half = detail::Autocast::half()) return to_string(*half);
  return detail::precision_allows_tf32() ? "tf32" : "float32";
}

namespace detail {

std::string_view enter_precision(std::string_view name) {
  const std::string_view outer = exchange_precision(name);
  if (!precision_allows_tf32()) TracedNumerics::forbid_tf32();
  return outer;
}

MathMode math_mode_named(std::string_view name) {
  const auto* found = std::ranges::find(mode_names, name);
  if (found != mode_names.end()) return static_cast<MathMode>(found - mode_names.begin());
  fail<ValueError>(R"(the math mode must be "pedantic", "default" or "fast", not "{}".)", name);
}

std::optional<MathMode> exchange_thread_mode(std::optional<MathMode> mode) {
  return std::exchange(thread_mode, mode);
}

compiler::Numerics current_numerics() {
  const MathMode mode = current_math_mode();
  return {mode, mode == MathMode::fast || precision_allows_tf32()};
}

TracedNumerics::TracedNumerics() : outer_(std::exchange(gathering, this)) {}
TracedNumerics::~TracedNumerics() { gathering = outer_; }

compiler::Numerics TracedNumerics::gathered() const {
  const MathMode mode = strictest_.value_or(current_math_mode());
  return {mode, mode == MathMode::fast || stated_tf32_.value_or(strictest_ && all_allow_tf32_)};
}

void TracedNumerics::note_operation() {
  if (gathering == nullptr) return;
  gathering->strictest_ = std::min(gathering->strictest_.value_or(MathMode::fast), current_math_mode());
  gathering->all_allow_tf32_ &= precision_allows_tf32();
}

void TracedNumerics::allow_tf32() {
  if (gathering != nullptr) gathering->stated_tf32_ = gathering->stated_tf32_.value_or(true);
}

void TracedNumerics::forbid_tf32() {
  if (gathering != nullptr) gathering->stated_tf32_ = false;
}

}  // namespace detail
}  // namespace weft
