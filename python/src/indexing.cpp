// x[...], x.at[...] and iteration.
#include "weft/indexing.hpp"

#include "bind.hpp"
#include "weft/creation.hpp"

namespace weft::python {

using Indices = std::vector<Index>;
WEFT_CONVERT(Indices, "weft._types.Subscript");

namespace {

OptionalInt end_of_slice(nb::handle end) {
  if (end.is_none()) return std::nullopt;
  const Py_ssize_t clamped = PyNumber_AsSsize_t(end.ptr(), nullptr);
  if (clamped == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::max(clamped, -PY_SSIZE_T_MAX);
}

Index to_index(nb::handle item) {
  if (item.is_none()) return newaxis;
  if (item.is(Py_Ellipsis)) return ellipsis;
  if (PySlice_Check(item.ptr())) {
    return slice(end_of_slice(WEFT_MEMBER(item.ptr(), "start", PySliceObject, start)),
                 end_of_slice(WEFT_MEMBER(item.ptr(), "stop", PySliceObject, stop)),
                 end_of_slice(WEFT_MEMBER(item.ptr(), "step", PySliceObject, step)).value_or(1));
  }
  if (const std::optional<Scalar> number = if_scalar(item)) {
    if (number->dtype() == int64) return number->integer();
    if (number->dtype() == bool_) return asarray(*number);
  } else if (!PyUnicode_Check(item.ptr())) {
    const bool is_empty = PyList_Check(item.ptr()) && nb::len(item) == 0;
    return to_tensor(item, is_empty ? OptionalType(int64) : std::nullopt);
  }
  throw IndexError(std::string("an index is an integer, a slice, None, ... or a tensor, but this is ") +
                   nb::inst_name(item).c_str() + ".");
}

/// What `x.at` gives.
struct At {
  Tensor x;
};

template <Tensor (IndexedUpdate::*Update)(const Operand&) const>
Tensor updated(const IndexedUpdate& self, Raw<Operand> values) {
  Operand operand = values.get();
  // The update rounds them to the tensor's type, whichever that is.
  if (is_list_or_tuple(values.object) && flat::is_floating(operand.tensor().dtype()))
    operand = to_tensor(values.object, result_type(operand.tensor().dtype(), float64));
  return unlocked([&] { return (self.*Update)(operand); });
}

}  // namespace

Indices Convert<Indices>::from(nb::handle object) {
  if (!PyTuple_Check(object.ptr())) return {to_index(object)};
  Indices indices;
  for (const nb::handle item : object) indices.push_back(to_index(item));
  return indices;
}

void bind_indexing(nb::module_& core, ArrayClass& array) {
  nb::class_<IndexedUpdate>(core, "IndexedUpdate", "What `x.at[index]` gives.")
      .def("set", updated<&IndexedUpdate::set>, "values"_a,
           "A copy with those elements replaced. Of repeated positions, the last wins.")
      .def("add", updated<&IndexedUpdate::add>, "values"_a,
           "A copy with values added to those elements. Repeated positions add up.")
      .def("max", updated<&IndexedUpdate::max>, "values"_a,
           "A copy in which each of those elements is the largest of itself and its values.")
      .def("min", updated<&IndexedUpdate::min>, "values"_a,
           "A copy in which each of those elements is the smallest of itself and its values.");
  nb::class_<At>(core, "At", "What `x.at` gives.")
      .def(
          "__getitem__",
          [](const At& self, Raw<Indices> index) { return IndexedUpdate(self.x, index.get()); },
          "index"_a.none());
  array.def_prop_ro(
      "at", [](Raw<Tensor> self) { return At{self.get()}; },
      "`x.at[index].set(v)`, `.add(v)`, `.max(v)` and `.min(v)` give changed copies.");
  def(array, "__getitem__", subscript, "index"_a.none());
  array.def(
      "__setitem__",
      [](nb::handle /*self*/, nb::handle /*index*/, nb::handle /*value*/) {
        throw TypeError("a tensor never changes. Write x = x.at[index].set(value).");
      },
      "index"_a.none(), "value"_a.none(),
      nb::sig("def __setitem__(self, index: typing.NoReturn, value: typing.NoReturn) -> typing.NoReturn"));
  array.def(
      "__iter__",
      [](Raw<Tensor> self) {
        const nb::object x = nb::cast(self.get());
        const nb::dict builtins = nb::builtins();
        return builtins["map"](x.attr("__getitem__"), builtins["range"](nb::len(x)));
      },
      nb::sig("def __iter__(self) -> collections.abc.Iterator[Tensor]"));
}

}  // namespace weft::python
