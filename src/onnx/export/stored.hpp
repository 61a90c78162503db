// Nests see some integers as bytes or as the bits of another type: see ir/composite.hpp.
#pragma once

#include "onnx/export/draft.hpp"

namespace weft::onnx {

Array to_stored(Draft& draft, const Array& x);
Array from_stored(Draft& draft, const Array& stored, const Type& type);

/// The same bytes, in a type that ONNX computes with.
Tensor as_exportable(const Tensor& tensor);

}  // namespace weft::onnx
