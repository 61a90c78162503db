#include "onnx/export/stored.hpp"

#include "core/check.hpp"
#include "tensor/state.hpp"

namespace weft::onnx {
namespace {

void check_real(DType dtype) {
  if (is_complex(dtype))
    fail<TypeError>(
        "export: ONNX has no operators for complex numbers. Take and return their real and imaginary parts.");
}

}  // namespace

Array to_stored(Draft& d, const Array& x) {
  check_real(x.dtype);
  if (itemsize(stored_type(x.dtype)) == itemsize(x.dtype)) return d.cast(x, stored_type(x.dtype));
  const Array column = d.reshape(d.cast(x, int32), {element_count(x.shape), 1}), low = d.cast(column, uint8);
  const Array high = d.apply("Div", {d.apply("Sub", {column, d.cast(low, int32)}), d.integer(256, int32)});
  return d.concat({low, d.cast(high, uint8)}, 1);
}

Array from_stored(Draft& d, const Array& stored, const Type& type) {
  check_real(type.dtype);
  if (itemsize(stored_type(type.dtype)) == itemsize(type.dtype))
    return d.cast(d.cast(d.reshape(stored, type.shape), stored_type(type.dtype)), type.dtype);
  const Array bytes = d.cast(d.reshape(stored, {type.size(), 2}), int32);
  const Array high = d.apply("Mul", {d.slice(bytes, 1, 1, 1), d.integer(256, int32)});
  return d.cast(d.reshape(d.apply("Add", {d.slice(bytes, 1, 0, 1), high}), type.shape), type.dtype);
}

Tensor as_exportable(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  return detail::wrap_buffer(tensor.state().buffer, stored_type(detail::type_of(tensor)),
                             detail::placement_of(tensor));
}

}  // namespace weft::onnx
