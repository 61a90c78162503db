// Tensors whose elements stay in a file, and are read as they are needed.
#pragma once

#include <memory>
#include <string>

#include "core/type.hpp"
#include "weft/tensor.hpp"

namespace weft::io {

Tensor map_npy(const std::string& path);

/// `data` lies in a shared mapping of a file, which lasts as long as `owner`.
Tensor mapped_tensor(const std::byte* data, const Type& type, std::shared_ptr<void> owner);

/// If so, its pages can be dropped at any time: they come back from the file.
bool is_mapped(const Tensor& tensor);

}  // namespace weft::io
