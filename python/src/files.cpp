// Saving and loading tensors.
#include "bind.hpp"
#include "path.hpp"
#include "weft/io.hpp"

namespace weft::python {

void bind_files(nb::module_& core) {
  def(
      core, "save", [](const Path& path, const TensorDict& tensors) { save(path.bytes, tensors); }, "path"_a,
      "tensors"_a,
      "Writes named tensors, whole or not at all: as safetensors, or as .npz or .npy by extension.");
  core.def(
      "load",
      [](Raw<Path> path, Raw<OptionalDevice> device, bool mmap) {
        const Path file = path.get();
        const LoadOptions options{device.get(), mmap};
        // As Python's own `open` does, so that a compiled function watches the file.
        import_module("sys").attr("audit")("open", nb::bytes(file.bytes.c_str()), "r", 0);
        return to_dict(unlocked([&] { return load(file.bytes, options); }));
      },
      "path"_a, "device"_a = nb::none(), "mmap"_a = false,
      "Reads a file in the format that `save` gives that path. With `mmap`, an .npy file is mapped instead.");
}

}  // namespace weft::python
