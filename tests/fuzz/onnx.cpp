// The entry point for libFuzzer: reads an ONNX file, and traces its graph. scripts/fuzz.sh builds and runs
// it.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "tensor/context.hpp"
#include "weft/onnx.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data,
                                      size_t size) {  // NOLINT(readability-identifier-naming)
  using namespace weft;
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size)) std::abort();
  try {
    const OnnxModule model = from_onnx("/proc/self/fd/" + std::to_string(file));
    std::vector<detail::TensorState> inputs;
    for (const OnnxPort& port : model.inputs()) {
      Shape shape = port.shape.value_or(Shape());
      for (int64_t& each : shape) each = std::clamp<int64_t>(each, 0, 64);
      inputs.push_back({{port.dtype.value_or(float32), shape}});
    }
    detail::trace("fuzz", inputs, [&](const Tensors& given) { return model(given); });
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return 0;  // refusing is the only way that it may fail
  }
  return 0;
}
