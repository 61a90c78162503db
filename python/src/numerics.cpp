// Math modes, by name.
#include "tensor/numerics.hpp"

#include "bind.hpp"

namespace weft::python {

void bind_numerics(nb::module_& core) {
  def(
      core, "set_math_mode", [](const std::string& mode) { set_math_mode(mode); }, "mode"_a,
      R"(Sets "pedantic", "default" or "fast" for every thread, outside its `math_mode` blocks.)");
  def(
      core, "current_math_mode", [] { return std::string(to_string(current_math_mode())); },
      "The math mode that holds on this thread.");
  core.def(
      "exchange_thread_mode",
      [](const std::optional<std::string>& mode) {
        const auto outer =
            detail::exchange_thread_mode(mode ? std::optional(detail::math_mode_named(*mode)) : std::nullopt);
        return outer ? std::optional<std::string>(to_string(*outer)) : std::nullopt;
      },
      "mode"_a.none());
}

}  // namespace weft::python
