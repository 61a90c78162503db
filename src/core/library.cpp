#include "core/library.hpp"

#include <dlfcn.h>
#ifdef __linux__
#include <link.h>
#endif

#include "core/check.hpp"

namespace weft::dynamic {

Library::Library(const std::string& file)
    : file_(file), handle_(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw DeviceError(dlerror());
}

bool Library::has(const char* name) const { return dlsym(handle_, name) != nullptr; }

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail<DeviceError>("{} has no function {}", file_, name);
  return address;
}

std::string loaded_library_path([[maybe_unused]] const std::string& name) {
  std::string path;
#ifdef __linux__
  if (void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    if (link_map* map = nullptr; dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0)
      path = map->l_name;
    dlclose(handle);
  }
#endif
  return path;
}

void raise_failed_call(std::string_view function, std::string_view reason) {
  fail<DeviceError>("{} failed: {}", function, reason);
}

}  // namespace weft::dynamic
