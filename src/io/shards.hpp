// Tensors that are spread over several safetensors files, as large models come.
#pragma once

#include "io/arrays.hpp"

namespace weft::io {

/// `path` is the index, such as "model.safetensors.index.json". Its "weight_map" gives each tensor's file,
/// which lies in the same folder.
void load_shards(const std::string& path, const Destinations& destinations);

}  // namespace weft::io
