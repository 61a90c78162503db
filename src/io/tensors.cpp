#include "io/tensors.hpp"

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/mapping.hpp"
#include "io/numpy.hpp"
#include "tensor/state.hpp"
#include "weft/io.hpp"

namespace weft {
namespace io {

Arrays to_arrays(const TensorDict& tensors) {
  Arrays arrays;
  for (const auto& [name, tensor] : tensors) arrays[name] = detail::to_host(tensor);
  return arrays;
}

Tensor to_tensor(const HostArray& array, std::optional<Device> device) {
  return detail::from_host(array.bytes.data(), array.type, detail::placement_for(device));
}

TensorDict to_tensors(const Arrays& arrays, std::optional<Device> device) {
  TensorDict tensors;
  for (const auto& [name, array] : arrays) tensors[name] = to_tensor(array, device);
  return tensors;
}

}  // namespace io

void save(const std::string& path, const TensorDict& tensors) {
  if (io::has_extension(path, ".npz")) {
    io::write_npz(path, io::to_arrays(tensors));
  } else if (io::has_extension(path, ".npy")) {
    if (tensors.size() != 1) {
      fail<ValueError>("save: \"{}\" can hold one tensor, but {} were given. Use .npz or .safetensors.", path,
                       tensors.size());
    }
    io::write_npy(path, detail::to_host(tensors.begin()->second));
  } else {
    io::write_safetensors(path, {.arrays = io::to_arrays(tensors)});
  }
}

TensorDict load(const std::string& path, const LoadOptions& options) {
  if (options.mmap) {
    if (!io::has_extension(path, ".npy"))
      fail<ValueError>("load: mmap needs an .npy file, not \"{}\".", path);
    if (options.device.value_or(Device()) != Device()) {
      fail<ValueError>(
          "load: a mapped file stays on the CPU, so leave out the device. A Trainer moves its batches.");
    }
    return {{"arr_0", io::map_npy(path)}};
  }
  if (io::has_extension(path, ".npy")) return {{"arr_0", io::to_tensor(io::read_npy(path), options.device)}};
  return io::to_tensors(
      io::has_extension(path, ".npz") ? io::read_npz(path) : io::read_safetensors(path).arrays,
      options.device);
}

}  // namespace weft
