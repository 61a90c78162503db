// Initial values of Variables and counters. They are made on the CPU, so no device starts or compiles a
// kernel for them, and they follow whatever uses them.
#pragma once

#include "core/number.hpp"
#include "tensor/state.hpp"

namespace weft::detail {

template <class T>
Tensor host_scalar(T value) {
  return from_host(&value, {dtype_of<T>(), {}}, {});
}

inline Tensor host_zeros(const Type& type) {
  return from_host(HostArray::zeros(type).bytes.data(), type, {});
}

/// The value of a scalar that can be read without a wait, and without any trace or tape taking note.
inline std::optional<double> plain_value(const Tensor& tensor) {
  if (is_traced(tensor) || tensor.ndim() != 0 || tensor.device() != Device() || is_composite(tensor.dtype()))
    return std::nullopt;
  const Number number = load(tensor.state().buffer->data(), tensor.dtype(), 0);
  return is_floating(tensor.dtype()) ? number.real : static_cast<double>(number.integer);
}

}  // namespace weft::detail
