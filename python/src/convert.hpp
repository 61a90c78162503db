// Python values as the library's arguments. Unlike nanobind's casters, these say what was wrong.
#pragma once

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gil.hpp"
#include "weft/axes.hpp"
#include "weft/tensor.hpp"

namespace weft::python {

/// Raises TypeError: "expected WANTED, but got TYPE."
[[noreturn]] void unexpected(const char* wanted, nb::handle given);

/// Null unless the object is one.
const Tensor* if_tensor(nb::handle object);
const Variable* if_variable(nb::handle object);
/// The class of `x.size`: an int that says what to write when it is called, as in PyTorch.
nb::handle size_class();
/// A subclass, such as a masked array, does not count.
bool is_numpy_array(nb::handle object);
/// For Python's and NumPy's numbers.
std::optional<Scalar> if_scalar(nb::handle object);

/// Anything that `asarray` takes. Unless a type or a device is given, a float stays a plain number.
Tensor to_tensor(nb::handle object, std::optional<DType> dtype = {}, std::optional<Device> device = {});

/// A list of floats as a float64 tensor, if one of the call's arguments has that type.
nb::object beside(nb::handle object, std::span<const nb::handle> arguments);
inline bool is_list_or_tuple(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}
/// Python shows a plain number in the default type, which it takes when it leaves weft as an array.
Tensor as_shown(const Tensor& tensor);

/// `Convert<T>::from(object)` makes a T, and `name` is what the type stubs say of the object.
template <class T>
struct Convert;

#define WEFT_CONVERT(Type, stub)                               \
  template <>                                                  \
  struct Convert<Type> {                                       \
    static constexpr auto name = nb::detail::const_name(stub); \
    static Type from(nb::handle object);                       \
  }

using Pairs = std::vector<std::pair<int64_t, int64_t>>;

WEFT_CONVERT(bool, "bool");
WEFT_CONVERT(int64_t, "typing.SupportsIndex");
WEFT_CONVERT(double, "typing.SupportsFloat");
WEFT_CONVERT(std::string, "str");
WEFT_CONVERT(DType, "weft._types.DTypeLike");
WEFT_CONVERT(Device, "str");
WEFT_CONVERT(Shape, "weft._types.Ints");
WEFT_CONVERT(Axes, "weft._types.Ints");
WEFT_CONVERT(Pairs, "weft._types.PadWidth");
WEFT_CONVERT(Scalar, "weft._types.Number");
WEFT_CONVERT(Operand, "weft._types.TensorLike");
WEFT_CONVERT(Tensor, "weft._types.TensorLike");
WEFT_CONVERT(Tensors, "collections.abc.Iterable[weft._types.TensorLike]");
WEFT_CONVERT(TensorDict, "collections.abc.Mapping[str, weft._types.TensorLike]");
WEFT_CONVERT(std::vector<Variable>, "collections.abc.Iterable[weft._core.Variable]");

template <class T>
struct Convert<std::optional<T>> {
  static constexpr auto name = Convert<T>::name;
  static std::optional<T> from(nb::handle object) {
    if (object.is_none()) return std::nullopt;
    return Convert<T>::from(object);
  }
};

template <class T>
T from(nb::handle object) {
  return Convert<T>::from(object);
}

/// An argument that is not converted yet.
template <class T>
struct Raw {
  T get() const { return from<T>(object); }
  nb::handle object;
};

/// The same, with the function's name before any complaint.
[[noreturn]] void rethrow_for(const char* function, const TypeError& error);
template <class T>
T argument(const char* function, nb::handle object, std::span<const nb::handle> all = {}) {
  try {
    if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Operand> ||
                  std::is_same_v<T, std::optional<Tensor>> || std::is_same_v<T, std::optional<Operand>>) {
      if (is_list_or_tuple(object)) return from<T>(beside(object, all));
    }
    return from<T>(object);
  } catch (const TypeError& error) {
    rethrow_for(function, error);
  }
}

nb::tuple to_tuple(const Shape& shape);
nb::typed<nb::dict, nb::str, Tensor> to_dict(const TensorDict& tensors);

}  // namespace weft::python

template <class T>
struct nanobind::detail::type_caster<weft::python::Raw<T>> {
  NB_TYPE_CASTER(weft::python::Raw<T>, weft::python::Convert<T>::name)
  bool from_python(handle object, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = object;
    return true;
  }
};
