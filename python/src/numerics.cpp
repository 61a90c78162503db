// Math modes, by name.
#include "tensor/numerics.hpp"

#include <algorithm>
#include <array>

#include "bind.hpp"

namespace weft::python {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"pedantic", "default", "fast"};

std::string mode_name(MathMode mode) { return std::string(mode_names.at(static_cast<size_t>(mode))); }

MathMode mode_named(const std::string& name) {
  const auto* found = std::ranges::find(mode_names, name);
  if (found != mode_names.end()) return static_cast<MathMode>(found - mode_names.begin());
  throw ValueError(R"(the math mode must be "pedantic", "default" or "fast", not ")" + name + "\".");
}

}  // namespace

void bind_numerics(nb::module_& core) {
  def(
      core, "set_math_mode", [](const std::string& mode) { set_math_mode(mode_named(mode)); }, "mode"_a,
      R"(Sets "pedantic", "default" or "fast" for every thread, outside its `math_mode` blocks.)");
  def(
      core, "current_math_mode", [] { return mode_name(current_math_mode()); },
      "The math mode that holds on this thread.");
  core.def(
      "exchange_thread_mode",
      [](const std::optional<std::string>& mode) {
        const auto outer =
            detail::exchange_thread_mode(mode ? std::optional(mode_named(*mode)) : std::nullopt);
        return outer ? std::optional(mode_name(*outer)) : std::nullopt;
      },
      "mode"_a.none());
}

}  // namespace weft::python
