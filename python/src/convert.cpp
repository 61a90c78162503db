#include "convert.hpp"

#include <algorithm>
#include <complex>
#include <string_view>

#include "interchange.hpp"
#include "weft/creation.hpp"

namespace weft::python {
namespace {

// The types are looked up once, and live as long as their modules.
PyTypeObject* numpy_type(const char* name) {
  return reinterpret_cast<PyTypeObject*>(nb::object(import_module("numpy").attr(name)).ptr());
}

template <class T>
const T* if_instance(nb::handle object) {
  static auto* const type = reinterpret_cast<PyTypeObject*>(nb::type<T>().ptr());
  const bool is_one = PyObject_TypeCheck(object.ptr(), type) && nb::inst_ready(object);
  return is_one ? nb::inst_ptr<T>(object) : nullptr;
}

bool is_iterable(nb::handle object) {
  return PyType_GetSlot(Py_TYPE(object.ptr()), Py_tp_iter) != nullptr && !PyUnicode_Check(object.ptr());
}

/// Whether it is a list of values, rather than one.
bool is_list(nb::handle object) {
  return is_iterable(object) && nb::getattr(object, "ndim", nb::int_(1)).not_equal(nb::int_(0));
}

nb::object call_helper(const char* name, const nb::tuple& arguments) {
  return call_back(import_module("weft._convert").attr(name), arguments);
}

}  // namespace

void unexpected(const char* wanted, nb::handle given) {
  throw TypeError(std::string("expected ") + wanted + ", but got " + nb::inst_name(given).c_str() + ".");
}

void rethrow_for(const char* function, const TypeError& error) {
  throw TypeError(std::string(function) + ": " + error.what());
}

const Tensor* if_tensor(nb::handle object) { return if_instance<Tensor>(object); }
const Variable* if_variable(nb::handle object) { return if_instance<Variable>(object); }

nb::handle size_class() {
  static nb::handle found;  // the GIL guards it, and an import may release that
  if (!found.is_valid()) found = nb::object(import_module("weft._types").attr("Size")).release();
  return found;
}

bool is_numpy_array(nb::handle object) {
  static PyTypeObject* const type = numpy_type("ndarray");
  return Py_IS_TYPE(object.ptr(), type);
}

std::optional<Scalar> if_scalar(nb::handle object) {
  static PyTypeObject* const numpy_scalar = numpy_type("generic");
  PyObject* const number = object.ptr();
  if (PyFloat_Check(number)) return PyFloat_AsDouble(number);
  if (PyBool_Check(number)) return number == Py_True;
  if (PyLong_Check(number)) {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow <= 0) return overflow == 0 ? value : from<int64_t>(object);
    const uint64_t large = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return large;
  }
  if (PyComplex_Check(number))
    return std::complex(PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number));
  if (!PyObject_TypeCheck(number, numpy_scalar)) return std::nullopt;
  const nb::object item = object.attr("item")();
  return PyObject_TypeCheck(item.ptr(), numpy_scalar) ? std::nullopt : if_scalar(item);
}

Tensor to_tensor(nb::handle object, std::optional<DType> dtype, std::optional<Device> device) {
  const auto converted = [&](const Tensor& x) {
    return dtype || device ? unlocked([&] { return asarray(x, {dtype, device}); }) : x;
  };
  if (const Tensor* tensor = if_tensor(object)) return converted(*tensor);
  if (const Variable* variable = if_variable(object)) return converted(variable->value());
  if (PyFloat_CheckExact(object.ptr()) && !dtype && !device) {
    const double plain = PyFloat_AsDouble(object.ptr());
    return asarray(plain);
  }
  if (PyFloat_CheckExact(object.ptr()) || PyLong_Check(object.ptr()) || PyComplex_CheckExact(object.ptr())) {
    if (!dtype && PyLong_CheckExact(object.ptr())) return asarray(from<int64_t>(object), {dtype, device});
    return asarray(from<Scalar>(object), {dtype, device});
  }
  if (is_numpy_array(object)) {
    if (std::optional<Tensor> tensor = copy_buffer(object, dtype, device)) return *tensor;
  }
  const nb::object name = device ? nb::cast(device->name()) : nb::none();
  return to_tensor(
      call_helper("convert", nb::make_tuple(object, dtype ? nb::cast(*dtype) : nb::none(), name)));
}

nb::object beside(nb::handle object, std::span<const nb::handle> arguments) {
  const auto is_wide = [](nb::handle other) {
    const auto has_width = [](const auto& x) { return x.dtype() == float64 || x.dtype() == complex128; };
    if (const Variable* variable = if_variable(other)) return has_width(*variable);
    const Tensor* tensor = if_tensor(other);
    return tensor != nullptr && has_width(*tensor) && !flat::is_plain_number(*tensor);
  };
  if (!std::ranges::any_of(arguments, is_wide)) return nb::borrow(object);
  const Tensor plain = to_tensor(object);
  return nb::cast(flat::is_floating(plain.dtype()) ? to_tensor(object, result_type(plain.dtype(), float64))
                                                   : plain);
}

Tensor as_shown(const Tensor& tensor) {
  return flat::is_plain_number(tensor) ? unlocked([&] { return flat::with_own_type(tensor); }) : tensor;
}

bool Convert<bool>::from(nb::handle object) {
  const std::optional<Scalar> scalar = if_scalar(object);
  if (!scalar || flat::is_floating(scalar->dtype())) unexpected("True or False", object);
  return scalar->integer() != 0;
}

int64_t Convert<int64_t>::from(nb::handle object) {
  if (PyIndex_Check(object.ptr()) == 0) unexpected("an integer", object);
  const int64_t value = PyLong_AsLongLong(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

double Convert<double>::from(nb::handle object) {
  if (PyNumber_Check(object.ptr()) == 0) unexpected("a number", object);
  const double value = PyFloat_AsDouble(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

std::string Convert<std::string>::from(nb::handle object) {
  if (!PyUnicode_Check(object.ptr())) unexpected("a string", object);
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<size_t>(size)};
}

DType Convert<DType>::from(nb::handle object) {
  if (DType dtype{}; nb::try_cast(object, dtype, false)) return dtype;
  return nb::cast<DType>(call_helper("dtype_of", nb::make_tuple(object)));
}

Device Convert<Device>::from(nb::handle object) {
  if (!PyUnicode_Check(object.ptr())) unexpected(R"(a device's name, such as "cpu" or "cuda")", object);
  return python::from<std::string>(object);
}

Shape Convert<Shape>::from(nb::handle object) {
  if (!PyTuple_Check(object.ptr()) && !is_list(object)) return {python::from<int64_t>(object)};
  Shape shape;
  for (const nb::handle item : object) shape.push_back(python::from<int64_t>(item));
  return shape;
}

Axes Convert<Axes>::from(nb::handle object) {
  return object.is_none() ? Axes() : python::from<Shape>(object);
}

Pairs Convert<Pairs>::from(nb::handle object) {
  const auto pair = [](nb::handle item) {
    const Shape ends = python::from<Shape>(item);
    if (ends.empty() || ends.size() > 2) unexpected("a width, or a pair (before, after)", item);
    return std::pair(ends.front(), ends.back());
  };
  if (!is_list(object) || (nb::len(object) > 0 && !is_list(object[0]))) return {pair(object)};
  Pairs pairs;
  for (const nb::handle item : object) pairs.push_back(pair(item));
  return pairs;
}

Scalar Convert<Scalar>::from(nb::handle object) {
  if (const std::optional<Scalar> scalar = if_scalar(object)) return *scalar;
  unexpected("a number", object);
}

Operand Convert<Operand>::from(nb::handle object) {
  if (const Tensor* tensor = if_tensor(object)) return *tensor;
  if (const std::optional<Scalar> scalar = if_scalar(object)) return *scalar;
  return to_tensor(object);
}

Tensor Convert<Tensor>::from(nb::handle object) { return to_tensor(object); }

Tensors Convert<Tensors>::from(nb::handle object) {
  if (!is_iterable(object)) unexpected("a list of tensors", object);
  const nb::tuple kept(object);
  std::vector<nb::handle> items;
  for (const nb::handle item : kept) items.push_back(item);
  Tensors tensors;
  for (const nb::handle item : items)
    tensors.push_back(is_list_or_tuple(item) ? to_tensor(beside(item, items)) : to_tensor(item));
  return tensors;
}

TensorDict Convert<TensorDict>::from(nb::handle object) {
  if (!nb::hasattr(object, "items")) unexpected("a dict of tensors", object);
  TensorDict tensors;
  for (const nb::handle item : object.attr("items")()) {
    tensors.emplace(python::from<std::string>(item[0]), as_shown(to_tensor(item[1])));
  }
  return tensors;
}

std::vector<Variable> Convert<std::vector<Variable>>::from(nb::handle object) {
  if (!is_iterable(object) || if_variable(object) != nullptr) unexpected("a list of Variables", object);
  std::vector<Variable> variables;
  for (const nb::handle item : object) {
    const Variable* variable = if_variable(item);
    if (variable == nullptr) unexpected("a Variable or a Parameter", item);
    variables.push_back(*variable);
  }
  return variables;
}

nb::tuple to_tuple(const Shape& shape) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(shape)));
  for (size_t i = 0; i < shape.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, PyLong_FromLongLong(shape[i]));
  return tuple;
}

nb::typed<nb::dict, nb::str, Tensor> to_dict(const TensorDict& tensors) {
  nb::dict dict;
  for (const auto& [name, tensor] : tensors) dict[nb::cast(name)] = nb::cast(tensor, nb::rv_policy::copy);
  return dict;
}

}  // namespace weft::python
