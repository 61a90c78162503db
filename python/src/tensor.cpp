// The classes DType, Tensor, Variable and Parameter.
#include <complex>

#include <nanobind/stl/optional.h>

#include "bind.hpp"
#include "interchange.hpp"
#include "weft/complex.hpp"
#include "weft/matmul.hpp"
#include "weft/nn/module.hpp"

namespace weft::python {
namespace {

using Self = Raw<Tensor>;

/// Asks a Variable itself, since reading its value would tie a trace to it.
template <class Function>
auto ask(Self self, const Function& function) {
  const Variable* variable = if_variable(self.object);
  if (variable != nullptr) return function(*variable);
  const Tensor* tensor = if_tensor(self.object);
  if (tensor == nullptr) unexpected("a Tensor or a Variable", self.object);
  return function(*tensor);
}

Shape shape_of(Self self) {
  return ask(self, [](const auto& x) { return x.shape(); });
}

DType dtype_shown(Self self) {
  const Tensor* tensor = if_tensor(self.object);
  if (tensor != nullptr && flat::is_plain_number(*tensor))
    return flat::is_complex(tensor->dtype()) ? result_type(default_dtype(), complex64) : default_dtype();
  return ask(self, [](const auto& x) { return x.dtype(); });
}

nb::object item(Self self) {
  const Tensor x = self.get();
  if (flat::is_complex(x.dtype())) {
    const auto number = unlocked([&] { return x.item<std::complex<double>>(); });
    return nb::steal(PyComplex_FromDoubles(number.real(), number.imag()));
  }
  if (x.dtype() == uint64) return nb::int_(unlocked([&] { return x.item<uint64_t>(); }));
  if (flat::is_floating(x.dtype())) return nb::float_(unlocked([&] { return x.item<double>(); }));
  const int64_t value = unlocked([&] { return x.item<int64_t>(); });
  return x.dtype() == bool_ ? nb::object(nb::bool_(value != 0)) : nb::int_(value);
}

bool truth(const Tensor& x) {
  if (x.size() == 1) return x.item<bool>();
  throw ValueError("a tensor of shape " + flat::shape_text(x.shape()) +
                   " is neither true nor false. Use weft.any() or weft.all().");
}

nb::int_ position(Self self) {
  const Tensor x = self.get();
  if (x.ndim() == 0 && flat::is_integer(x.dtype())) return nb::int_(item(self));
  throw TypeError("expected an integer, but got a tensor of " + flat::type_text(x) + ".");
}

std::string representation(Self self) {
  const Tensor x = self.get();
  std::string text = from<std::string>(self.object.type().attr("__name__")) + "(";
  const std::string indent(text.size(), ' ');
  const std::string values = unlocked([&] { return to_string(x); });
  for (size_t i = 0; i < values.size(); ++i) {
    text += values[i];
    if (values[i] == '\n' && values[i + 1] != '\n') text += indent;
  }
  if (flat::is_traced(x)) return text + ")";
  if (x.size() == 0 || values.find("...") != std::string::npos)
    text += ", shape=" + flat::shape_text(x.shape());
  text += ", dtype=" + std::string(to_string(dtype_shown(self)));
  if (x.device() != Device()) text += ", device='" + x.device().name() + "'";
  return text + ")";
}

void bind_dtype(nb::module_& core) {
  nb::enum_<DType> dtype(core, "DType", "The type of a tensor's elements.");
  for (const detail::DTypeTraits& row : detail::dtype_table)
    dtype.value(std::string(row.name).c_str(), row.dtype);
  dtype.def("__str__", [](DType self) { return std::string(to_string(self)); });
  dtype.def("__repr__", [](DType self) { return "weft." + std::string(to_string(self)); });
  dtype.def_prop_ro("itemsize", itemsize, "The bytes that one element takes.");
}

void bind_properties(ArrayClass& array) {
  array.def_prop_ro(
      "shape", [](Self self) { return to_tuple(shape_of(self)); },
      nb::sig("def shape(self) -> tuple[int, ...]"), "The size of each axis.");
  array.def_prop_ro("ndim", [](Self self) { return shape_of(self).size(); }, "The number of axes.");
  array.def_prop_ro(
      "size", [](Self self) { return size_class()(flat::element_count(shape_of(self))); },
      nb::sig("def size(self) -> int"), "The number of elements.");
  array.def_prop_ro("dtype", dtype_shown, "The type of the elements.");
  array.def_prop_ro(
      "device", [](Self self) { return ask(self, [](const auto& x) { return x.device().name(); }); },
      "The name of the device that holds it.");
  array.def_prop_ro("real", wrap("real", real), "The real parts.");
  array.def_prop_ro("imag", wrap("imag", imag), "The imaginary parts.");
  def(array, "conj", conj, "The complex conjugate.");
  array.def_prop_ro("mT", wrap("mT", matrix_transpose), "With the last two axes swapped.");
  array.def_prop_ro("T",
                    wrap(
                        "T",
                        +[](const Tensor& x) {
                          if (x.ndim() == 2) return matrix_transpose(x);
                          throw ShapeError("T: expected a matrix, but the shape is " +
                                           flat::shape_text(x.shape()) + ". Use mT or permute_dims.");
                        }),
                    "The transpose of a matrix.");
  array.def("__len__", [](Self self) {
    const Shape shape = shape_of(self);
    if (shape.empty()) throw TypeError("a tensor of shape () has no length.");
    return shape[0];
  });
}

void bind_values(ArrayClass& array) {
  def(
      array, "to", [](const Tensor& x, Device device) { return x.to(device); }, "device"_a,
      "The same values, placed on a device.");
  def(
      array, "to_device",
      [](const Tensor& x, Device device, std::optional<int64_t> stream) {
        if (stream) throw ValueError("to_device: weft orders its own copies, so stream must be None.");
        return x.to(device);
      },
      "device"_a, nb::kw_only(), "stream"_a = nb::none(), "The same values, placed on a device.");
  array.def("item", item, nb::sig("def item(self) -> typing.Any"),
            "The only element, as a Python number. Waits for the device.");
  def(array, "__bool__", truth);
  array.def("__index__", position);
  array.def(
      "__complex__",
      [](Self self) {
        flat::check_conversion("complex(), which the functions of cmath also call,", self.get());
        return nb::handle(reinterpret_cast<PyObject*>(&PyComplex_Type))(item(self));
      },
      nb::sig("def __complex__(self) -> complex"));
  def(array, "__float__", [](const Tensor& x) {
    flat::check_conversion("float(), which the functions of math also call,", x);
    return x.item<double>();
  });
  array.def("__int__", [](Self self) { return nb::int_(item(self)); });
  def(array, "__str__", [](const Tensor& x) { return to_string(x); });
  array.def("__repr__", representation);
  array.def("__format__", [](Self self, const nb::str& spec) {
    return nb::len(spec) == 0 ? nb::str(self.object) : nb::str(item(self).attr("__format__")(spec));
  });
  array.def(
      "__array_namespace__", [](Self /*self*/, nb::handle /*version*/) { return import_module("weft"); },
      nb::kw_only(), "api_version"_a = nb::none(),
      nb::sig("def __array_namespace__(self, *, api_version: str | None = None) -> typing.Any"));
}

template <class Class>
void bind_constructor(Class variable) {
  using Bound = typename Class::Type;
  variable.def("__init__", [](Bound* self, Raw<Tensor> value) { new (self) Bound(value.get()); }, "value"_a);
  variable.def("__getstate__", [](const Bound& self) { return nb::make_tuple(self.value()); });
  variable.def("__setstate__", [](Bound& self, const nb::typed<nb::tuple, Tensor>& state) {
    new (&self) Bound(to_tensor(state[0]));
  });
}

}  // namespace

ArrayClass bind_tensor(nb::module_& core) {
  bind_dtype(core);
  ArrayClass array(core, "Array", "What Tensor and Variable share.");
  nb::class_<Tensor> tensor(core, "Tensor", nb::handle(array), nb::is_final(), nb::is_weak_referenceable(),
                            "An immutable array on a device. Make one with `asarray`.");
  nb::class_<Variable> variable(core, "Variable", nb::handle(array), nb::is_weak_referenceable(),
                                "A mutable slot that holds a tensor, usable wherever a tensor is.");
  bind_properties(array);
  bind_values(array);

  tensor.def("__copy__", [](nb::handle_t<Tensor> self) { return self; });
  tensor.def("__deepcopy__", [](nb::handle_t<Tensor> self, nb::handle /*memo*/) { return self; });
  tensor.def("__getstate__", pickled);
  tensor.def("__setstate__",
             [](Tensor& self, const Pickled& state) { new (&self) Tensor(unpickled(state)); });

  bind_constructor(variable);
  variable.def_prop_ro("value", &Variable::value, "The current value; later assignments do not change it.");
  variable.def(
      "assign",
      [](const Variable& self, Raw<Tensor> value) {
        const bool is_literal = PyList_Check(value.object.ptr()) || if_scalar(value.object);
        const Tensor given = to_tensor(value.object, is_literal ? OptionalType(self.dtype()) : std::nullopt);
        unlocked([&] { self.assign(given); });
      },
      "value"_a, "Replaces the value by one of the same shape, type and device.");
  bind_constructor(nb::class_<nn::Parameter, Variable>(core, "Parameter", "A Variable that is trained."));
  return array;
}

}  // namespace weft::python
