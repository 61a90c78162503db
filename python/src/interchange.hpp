// Elements to and from NumPy, DLPack and pickle.
#pragma once

#include "convert.hpp"

namespace weft::python {

/// A copy of a buffer, if it is dense, row-major and of a type that weft has.
std::optional<Tensor> copy_buffer(nb::handle array, std::optional<DType> dtype, std::optional<Device> device);

/// A numpy.memmap, or a view of one, as a tensor whose elements stay in the file. Only for a Loader to copy
/// rows from, since it need not be aligned.
std::optional<Tensor> share_memmap(nb::handle array);

using Pickled = nb::typed<nb::tuple, nb::any, nb::ellipsis>;
Pickled pickled(const Tensor& tensor);
Tensor unpickled(const Pickled& state);

}  // namespace weft::python
