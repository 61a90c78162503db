// Converting between element types, and asking about them.
#include <complex>

#include "bind.hpp"
#include "weft/creation.hpp"

namespace weft::python {
namespace {

/// A type, or that of a tensor.
DType type_in(nb::handle object) {
  const bool is_array =
      if_tensor(object) != nullptr || if_variable(object) != nullptr || is_numpy_array(object);
  return from<DType>(is_array ? nb::getattr(object, "dtype") : nb::borrow(object));
}

DType mixed_type(const nb::args& items) {
  std::vector<Operand> operands;
  for (const nb::handle item : items) {
    const bool is_value = if_scalar(item) || if_tensor(item) != nullptr;
    const Tensor* tensor = if_tensor(item);
    if (tensor != nullptr && flat::is_plain_number(*tensor)) {
      operands.push_back(flat::is_complex(tensor->dtype()) ? Operand(std::complex(0.0)) : Operand(0.0));
      continue;
    }
    operands.push_back(is_value ? from<Operand>(item) : zeros({0}, {type_in(item)}));
  }
  return result_type(operands);
}

bool is_of_kind(Raw<DType> dtype, nb::handle kind) {
  if (PyUnicode_Check(kind.ptr())) return isdtype(dtype.get(), from<std::string>(kind));
  if (!PyTuple_Check(kind.ptr())) return dtype.get() == from<DType>(kind);
  bool found = false;
  for (const nb::handle each : kind) found = is_of_kind(dtype, each) || found;
  return found;
}

}  // namespace

void bind_types(nb::module_& ops) {
  ops.def(
      "astype",
      [](Raw<Tensor> x, Raw<DType> dtype, bool /*copy*/, Raw<OptionalDevice> device) {
        const Tensor converted = wrap("astype", astype)(x, dtype);
        return device.get() ? converted.to(*device.get()) : converted;
      },
      "x"_a, "dtype"_a, nb::kw_only(), "copy"_a = true, "device"_a = nb::none(),
      "Converts the elements. Integers wrap, and a float becomes an integer by truncating.");
  ops.def("result_type", mixed_type,
          nb::sig("def result_type(*arrays_and_dtypes: object) -> weft._core.DType"),
          "The type of a result that mixes these tensors, numbers and types.");
  ops.def(
      "can_cast", [](nb::handle source, Raw<DType> to) { return can_cast(type_in(source), to.get()); },
      "from_"_a, "to"_a, "Whether `to` is of the same kind and holds every value of `from_`.");
  ops.def("isdtype", is_of_kind, "dtype"_a, "kind"_a,
          "Whether a type is of a kind such as 'integral' or 'real floating', or of any in a tuple.");
  nb::class_<FloatInfo>(ops, "FloatInfo", "The limits of a floating type.")
      .def_ro("bits", &FloatInfo::bits)
      .def_ro("eps", &FloatInfo::eps)
      .def_ro("max", &FloatInfo::max)
      .def_ro("min", &FloatInfo::min)
      .def_ro("smallest_normal", &FloatInfo::smallest_normal)
      .def_ro("dtype", &FloatInfo::dtype);
  nb::class_<IntegerInfo>(ops, "IntegerInfo", "The limits of an integer type.")
      .def_ro("bits", &IntegerInfo::bits)
      .def_prop_ro("max", [](const IntegerInfo& info) { return static_cast<uint64_t>(info.max); })
      .def_ro("min", &IntegerInfo::min)
      .def_ro("dtype", &IntegerInfo::dtype);
  ops.def(
      "finfo", [](nb::handle type) { return finfo(type_in(type)); }, "type"_a, "A floating type's limits.");
  ops.def(
      "iinfo", [](nb::handle type) { return iinfo(type_in(type)); }, "type"_a, "An integer type's limits.");
}

}  // namespace weft::python
