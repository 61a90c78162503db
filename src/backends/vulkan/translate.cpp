#include "backends/vulkan/translate.hpp"

#include <dlfcn.h>
#include <sys/stat.h>

#include "backends/vulkan/modules/interface.hpp"
#include "backends/vulkan/soft_float64.hpp"
#include "core/check.hpp"

namespace weft::vulkan {
namespace {

using Translate = decltype(&weft_translate);

// Beside the file that holds this code, or else where libraries are installed, which serves a static library.
std::string module_path(std::string_view name) {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&module_path), &info);
  const std::string own = info.dli_fname != nullptr ? info.dli_fname : "";
  const std::string beside = own.substr(0, own.rfind('/') + 1);
  for (const std::string& folder : {beside, std::string(WEFT_MODULE_FOLDER "/")}) {
    std::string path = fmt::format("{}libweft_{}.so", folder, name);
    if (struct stat status{}; !folder.empty() && stat(path.c_str(), &status) == 0) return path;
  }
  return "";
}

Translate open_module(std::string_view name, std::string_view package) {
  const std::string path = module_path(name);
  if (path.empty())
    fail<DeviceError>("libweft_{}.so is not beside weft's library. Install {} and build again.", name,
                      package);
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = handle != nullptr ? dlsym(handle, "weft_translate") : nullptr;
  if (entry == nullptr) throw DeviceError(dlerror());
  return reinterpret_cast<Translate>(entry);
}

std::string translated(Translate translate, const std::string& input, std::string_view by) {
  std::string output;
  if (!translate(input, output))
    fail<DeviceError>("{} could not translate a kernel. This is a bug in weft; please report it.\n{}", by,
                      output);
  return output;
}

}  // namespace

std::string compiler_problem() {
  if (!module_path("glslang").empty()) return "";
  return "Kernels cannot be compiled: libweft_glslang.so is not beside weft's library. Install weft again.";
}

std::string compiler_identity() {
  struct stat status{};
  stat(module_path("glslang").c_str(), &status);
  return fmt::format("glslang {} in {} bytes, rewriting {}", WEFT_GLSLANG_VERSION, status.st_size,
                     soft_float64_revision);
}

std::string spirv_of(const std::string& glsl) {
  static const Translate translate = open_module("glslang", "glslang");
  const std::string spirv = translated(translate, glsl, "glslang");
  return glsl.find("soft_add") == std::string::npos ? spirv : with_soft_float64(spirv);
}

std::string msl_of(const std::string& spirv) {
  static const Translate translate = open_module("msl", "SPIRV-Cross (scripts/setup.sh test)");
  return translated(translate, spirv, "SPIRV-Cross");
}

}  // namespace weft::vulkan
