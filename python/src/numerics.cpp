// Math modes and precisions, by name, and the default type.

#include "weft/numerics.hpp"

#include "bind.hpp"

namespace weft::python {

void bind_numerics(nb::module_& core) {
  def(
      core, "set_math_mode", [](const std::string& mode) { set_math_mode(mode); }, "mode"_a,
      R"(Sets "pedantic", "default" or "fast" for every thread, outside its `math_mode` blocks.)");
  def(
      core, "current_math_mode", [] { return std::string(to_string(current_math_mode())); },
      "The math mode that holds on this thread.");
  core.def("exchange_thread_mode", flat::exchange_math_mode, "mode"_a.none());
  def(
      core, "current_precision", [] { return std::string(current_precision()); },
      "The precision that holds on this thread.");
  def(core, "enter_precision", [](const std::string& name) { return flat::enter_precision(name); }, "name"_a);
  def(core, "leave_precision", [](const std::string& outer) { flat::leave_precision(outer); }, "outer"_a);
  def(core, "default_dtype", default_dtype,
      "The type of floating literals, of new tensors and layers, and of floating functions of integers.");
  def(core, "set_default_dtype", set_default_dtype, "dtype"_a,
      "Makes float32 or float64 the default floating type, for every thread.");
}

}  // namespace weft::python
