#include "io/tensors.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/formats.hpp"
#include "io/idx.hpp"
#include "io/mapping.hpp"
#include "io/numpy.hpp"
#include "io/shards.hpp"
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

namespace {

void load_arrays(const std::string& path, const Destinations& destinations) {
  if (has_extension(path, ".npy")) {
    load_npy(path, destinations("arr_0"));
  } else if (has_extension(path, ".npz")) {
    load_npz(path, destinations);
  } else if (has_extension(path, ".json") && !starts_safetensors(file_start(path))) {
    load_shards(path, destinations);
  } else if (is_idx_name(path) && !starts_safetensors(file_start(path))) {
    const HostArray array = read_idx(path);
    std::ranges::copy(array.bytes, destinations("arr_0")(array.type, array.type.bytes()));
  } else {
    load_safetensors(path, destinations);
  }
}

}  // namespace
}  // namespace io

void save(const std::string& path, const TensorDict& tensors) {
  // What is on the CPU is written from where it lies.
  io::Arrays copies;
  io::ArrayViews views;
  for (const auto& [name, tensor] : tensors) {
    const Type& type = detail::type_of(tensor);
    if (tensor.device() == Device()) {
      views[name] = {type, {detail::buffer_on(tensor, Device())->data(), static_cast<size_t>(type.bytes())}};
    } else {
      views[name] = {type, (copies[name] = detail::to_host(tensor)).bytes};
    }
  }
  if (io::has_extension(path, ".npz")) {
    io::write_npz(path, views);
  } else if (io::has_extension(path, ".npy")) {
    if (tensors.size() != 1) {
      fail<ValueError>("save: \"{}\" can hold one tensor, but {} were given. Use .npz or .safetensors.", path,
                       tensors.size());
    }
    io::write_npy(path, views.begin()->second);
  } else {
    io::write_safetensors(path, views, {});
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
  const detail::Placement placement = detail::placement_for(options.device);
  if (placement.device != Device()) {
    io::Arrays arrays;
    io::load_arrays(path, io::into(arrays));
    return io::to_tensors(arrays, options.device);
  }
  TensorDict tensors;
  io::load_arrays(path, [&](const std::string& name) -> io::Destination {
    return [&tensor = tensors[name], placement](const Type& type, int64_t /*bytes*/) {
      if (!tensor.defined()) tensor = detail::allocate_tensor(type, placement);
      return tensor.state().buffer->data();
    };
  });
  return tensors;
}

}  // namespace weft
