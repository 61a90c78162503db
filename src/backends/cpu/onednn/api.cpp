#include "backends/cpu/onednn/api.hpp"

#include <algorithm>
#include <iterator>
#include <vector>

#include "backends/cpu/onednn/kernels.hpp"
#include "core/check.hpp"
#include "core/environment.hpp"

namespace weft::cpu::onednn {
namespace {

std::string status_text(const dynamic::Library& /*library*/, int status) {
  return status == 1 ? "oneDNN is out of memory" : fmt::format("oneDNN's status is {}", status);
}

std::vector<std::string> usual_files() {
  std::vector<std::string> files;
  if (const std::string prefix = environment("CONDA_PREFIX"); !prefix.empty())
    files = {prefix + "/lib/libdnnl.so.3", prefix + "/lib/libdnnl.3.dylib"};
  files.insert(files.end(), {"libdnnl.so.3", "libdnnl.3.dylib"});
  // Debian 13 puts the minor version in the name, as in libdnnl.so.3.6.
  for (const std::string& folder : dynamic::system_folders()) {
    for (const char* name : {"/libdnnl.so.3.*", "/libdnnl.3.dylib"})
      std::ranges::copy(dynamic::paths_matching(folder + name), std::back_inserter(files));
  }
  files.emplace_back("libdnnl.so.2");
  return files;
}

const Api* open_api() {
  const std::string setting = environment("WEFT_ONEDNN");
  if (setting == "0") return nullptr;
  for (const std::string& file : setting.empty() ? usual_files() : std::vector{setting}) {
    try {
      return new Api(file);
    } catch (const DeviceError& error) {
      if (setting.empty()) continue;
      fail<DeviceError>(
          "WEFT_ONEDNN is \"{}\", which cannot be used: {}. Name oneDNN's shared library, or set it to 0 to "
          "do "
          "without.",
          setting, error.what());
    }
  }
  return nullptr;
}

}  // namespace

Api::Api(const std::string& file) : Functions(file, status_text) {
  constexpr unsigned sequential = 1, openmp = 2;
  constexpr int cpu_engine = 1, user_scratchpad = 1;
  if (version.major != 2 && version.major != 3)
    fail<DeviceError>("its version is {}, and not 2 or 3", version.major);
  if (version.cpu_runtime != sequential && (version.cpu_runtime != openmp || set_thread_limit == nullptr))
    fail<DeviceError>("it is neither a sequential build nor one for OpenMP");
  create_engine(&engine, cpu_engine, 0);
  create_attributes(&attributes);
  set_scratchpad_mode(attributes, user_scratchpad);
}

const Api* find_api() {
  static const Api* const api = open_api();
  return api;
}

std::string version() {
  const Api* api = find_api();
  return api == nullptr ? ""
                        : fmt::format("{}.{}.{}", api->version.major, api->version.minor, api->version.patch);
}

OneThread::OneThread() {
  if (find_api()->set_thread_limit == nullptr) return;
  saved_ = find_api()->thread_limit();
  find_api()->set_thread_limit(1);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the library is open
OneThread::~OneThread() {
  if (saved_ != 1) find_api()->set_thread_limit(saved_);
}

}  // namespace weft::cpu::onednn
