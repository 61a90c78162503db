// The library's Sequential and TransformerEncoderLayer, on parts that are Python's objects.

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "bind.hpp"

namespace weft::python {
namespace {

/// The exception stays the same object, so that it keeps its traceback.
void name_layer(size_t position, nb::handle layer) {
  try {
    throw;
  } catch (const nb::python_error& error) {
    const nb::handle value = error.value();
    const bool is_plain = error.type().is(PyExc_ValueError) || error.type().is(PyExc_TypeError);
    if (!is_plain || nb::tuple(value.attr("args")).size() != 1) return;
    const nb::str kind(nb::getattr(layer, "__name__", layer.type().attr("__name__")));
    const nb::bytes message(nb::str(value).attr("encode")("utf-8", "backslashreplace"));
    value.attr("args") =
        nb::make_tuple(flat::message_in_layer(position, kind.c_str(), {message.c_str(), message.size()}));
  }
}

nb::object applied_in_turn(const nb::list& layers, nb::object value) {
  flat::apply_in_turn(
      layers.size(), [&](size_t i) { value = call_back(layers[i], nb::make_tuple(value)); },
      [&](size_t i) { name_layer(i, layers[i]); });
  return value;
}

Tensor encoded(Raw<Tensor> src, Raw<bool> norm_first, bool has_memory, const nb::callable& apply) {
  const auto [input, is_first] = std::pair(src.get(), norm_first.get());
  const Unlocked scope;
  return flat::encode(input, is_first, has_memory, [&](std::string_view name, const Tensor& x) {
    const Locked inner;
    return to_tensor(call_back(apply, nb::make_tuple(name, Tensor(x))));
  });
}

}  // namespace

void bind_composite(nb::module_& core) {
  core.def("apply_in_turn", applied_in_turn, "layers"_a, "value"_a.none());
  def(core, "layer_position", flat::layer_position);
  def(core, "encoder_parts", flat::encoder_parts);
  core.def("encode", encoded);
}

}  // namespace weft::python
