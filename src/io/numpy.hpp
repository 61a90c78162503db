// NumPy's .npy (one array) and .npz (a zip of them). Arrays of objects are refused, never unpickled.
#pragma once

#include "io/file.hpp"
#include "io/safetensors.hpp"

namespace weft::io {

HostArray read_npy(const std::string& path);
Arrays read_npz(const std::string& path);
/// The type and the offset of an array that can be used where it lies. A ValueError for any other.
std::pair<Type, int64_t> locate_npy(const InputFile& file);

void write_npy(const std::string& path, const HostArray& array);
void write_npz(const std::string& path, const Arrays& arrays);

}  // namespace weft::io
