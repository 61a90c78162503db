#include "backends/cuda/driver/nvtx.hpp"

#include <filesystem>

#include "backends/cuda/driver/search.hpp"
#include "core/environment.hpp"
#include "core/log.hpp"
#include "weft/error.hpp"

namespace weft::cuda {
namespace {

struct Nvtx {
  int (*push)(const char*) = nullptr;
  int (*pop)() = nullptr;
};

Nvtx open_nvtx() {
  for (const std::filesystem::path folder : library_folders()) {
    // The second is its name before CUDA 12.9.
    for (const char* file : {"libnvtx3interop.so.1", "libnvToolsExt.so.1"}) {
      if (std::error_code ignored; !std::filesystem::exists(folder / file, ignored)) continue;
      try {
        const Library library(folder / file);
        return {reinterpret_cast<decltype(Nvtx::push)>(library.symbol("nvtxRangePushA")),
                reinterpret_cast<decltype(Nvtx::pop)>(library.symbol("nvtxRangePop"))};
      } catch (const DeviceError& error) {
        write_log("no NVTX ranges from this library: {}", error.what());
      }
    }
  }
  write_log("no NVTX ranges: libnvtx3interop.so.1 was not found. Run: pip install nvidia-nvtx");
  return {};
}

const Nvtx& nvtx() {
  static const Nvtx functions = is_tool_attached() ? open_nvtx() : Nvtx();
  return functions;
}

}  // namespace

bool is_tool_attached() {
  static const bool attached = !environment("NVTX_INJECTION64_PATH").empty();
  return attached;
}

NvtxRange::NvtxRange(const std::string& name) {
  if (nvtx().push != nullptr) nvtx().push(name.c_str());
}

NvtxRange::~NvtxRange() {
  if (nvtx().pop != nullptr) nvtx().pop();
}

}  // namespace weft::cuda
