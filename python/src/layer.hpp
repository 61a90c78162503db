// What the bindings of layers share.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <functional>

#include "bind.hpp"
#include "weft/nn/functional.hpp"
#include "weft/nn/module.hpp"

namespace weft::python {

namespace F = nn::functional;

/// A layer of the library, whatever its class.
struct Layer : nn::Module {
  template <class Concrete>
  Layer(const Concrete& layer) : Module(layer), forward(layer) {}
  std::function<Tensor(const Tensor&)> forward;
};

using LayerClass = nb::class_<Layer, nn::Module>;

/// Defines the static method that makes one kind of layer.
template <class Function, class... Extras>
void maker(LayerClass& layer, const char* name, Function function, const Extras&... extras) {
  layer.def_static(name, wrap(name, +function), extras...);
}

template <>
struct Convert<Variable> {
  static constexpr auto name = nb::detail::const_name("weft._core.Variable");
  static Variable from(nb::handle object) {
    if (const Variable* variable = if_variable(object)) return *variable;
    unexpected("a Parameter or another Variable", object);
  }
};

inline Tensor or_none(const OptionalTensor& tensor) { return tensor.value_or(Tensor()); }

}  // namespace weft::python
