#include "backends/cpu/lapack/api.hpp"

#include <mutex>
#include <vector>

#include "core/check.hpp"
#include "core/environment.hpp"
#include "core/type.hpp"

namespace weft::cpu::lapack {
namespace {

std::mutex offered_mutex;
std::vector<std::string> offered;

std::vector<std::string> usual_files() {
  const std::lock_guard lock(offered_mutex);
  std::vector<std::string> files = offered;
  if (const std::string prefix = environment("CONDA_PREFIX"); !prefix.empty())
    files.push_back(prefix + "/lib/liblapack.so.3");
  files.insert(files.end(), {"libopenblas.so.0", "liblapack.so.3",
                             "/System/Library/Frameworks/Accelerate.framework/Accelerate"});
  return files;
}

const Api* open_api() {
  const std::string setting = environment("WEFT_LAPACK");
  if (setting == "0") return nullptr;
  for (const std::string& file : setting.empty() ? usual_files() : std::vector{setting}) {
    try {
      return new Api(file);
    } catch (const DeviceError& error) {
      if (setting.empty()) continue;
      fail<DeviceError>(
          "WEFT_LAPACK is \"{}\", which cannot be used: {}. Name a shared library of LAPACK, or set it to 0 "
          "to do without.",
          setting, error.what());
    }
  }
  return nullptr;
}

}  // namespace

void offer(std::string file) {
  const std::lock_guard lock(offered_mutex);
  offered.push_back(std::move(file));
}

Api::Api(const std::string& file) : file(file) {
  const dynamic::Library library(file);
  // NumPy's wheels rename their OpenBLAS, which has 64-bit integers.
  const std::string prefix = library.has("scipy_dpotrf_64_") ? "scipy_" : "";
  if (library.has((prefix + "dpotrf_64_").c_str())) integer = int64;
  for (size_t i = 0; i < routines_.size(); ++i) {
    const auto find = [&](const char* name) {
      return Routine(library.symbol(
          fmt::format("{}{}{}_{}", prefix, "sdcz"[i], name, integer == int64 ? "64_" : "").c_str()));
    };
    routines_[i] = {find("potrf"),
                    find("getrf"),
                    find("trsm"),
                    find("geqrf"),
                    find(i < 2 ? "orgqr" : "ungqr"),
                    find(i < 2 ? "syevd" : "heevd"),
                    find("gesdd")};
  }
}

const Routines& Api::routines(DType dtype) const {
  return routines_[(is_complex(dtype) ? 2 : 0) + (real_type(dtype) == float64 ? 1 : 0)];
}

const Api* find_api() {
  static const Api* const api = open_api();
  return api;
}

}  // namespace weft::cpu::lapack
