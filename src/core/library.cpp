#include "core/library.hpp"

#include <dlfcn.h>
#include <glob.h>
#ifdef __linux__
#include <link.h>
#endif

#include <fstream>
#include <sstream>

#include "core/check.hpp"
#include "core/environment.hpp"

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

std::vector<std::string> paths_matching(const std::string& pattern) {
  glob_t matches{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &matches) == 0) {
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
  return paths;
}

// An empty entry would stand for the working folder.
std::vector<std::string> folders_in(const char* variable) {
  std::vector<std::string> folders;
  std::istringstream list(environment(variable));
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.push_back(folder);
  }
  return folders;
}

std::vector<std::string> system_folders() {
  std::vector<std::string> folders;
  // The loader cannot be asked where a library is without loading it, so read its settings.
  for (const std::string& settings : paths_matching("/etc/ld.so.conf.d/*.conf")) {
    std::ifstream lines(settings);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with('/')) folders.push_back(line);
    }
  }
  for (const std::string& prefix : folders_in("HOMEBREW_PREFIX")) folders.push_back(prefix + "/lib");
  folders.insert(folders.end(), {"/usr/lib64", "/usr/lib", "/opt/homebrew/lib", "/usr/local/lib"});
  return folders;
}

void raise_failed_call(std::string_view function, std::string_view reason) {
  fail<DeviceError>("{} failed: {}", function, reason);
}

}  // namespace weft::dynamic
