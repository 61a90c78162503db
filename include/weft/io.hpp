#pragma once

#include <optional>
#include <string>

#include "weft/tensor.hpp"

namespace weft {

/// Writes named tensors, whole or not at all: an earlier file of that name survives any failure.
///
/// A path that ends in ".npz" or ".npy" (one tensor) gets NumPy's format, and any other gets safetensors.
/// An extension that promises another format, such as ".onnx" or ".pt", is a ValueError.
void save(const std::string& path, const TensorDict& tensors);

struct LoadOptions {
  /// Where the tensors are placed. Without it they go to the default device, and follow other operands.
  std::optional<Device> device;
  /// Maps an ".npy" file into memory instead of reading it, so it may be larger than the memory. The file
  /// must not be changed in place while the tensor lives.
  bool mmap = false;
};

/// Reads a file in the format that `save` gives that path. The array of an ".npy" file is named "arr_0".
/// So is that of an IDX file. A path that ends in ".json" is the index of sharded safetensors.
///
/// An IoError if the file cannot be read, a ValueError if it is damaged. No code in a file is ever run.
TensorDict load(const std::string& path, const LoadOptions& options = {});

}  // namespace weft
