#include "backends/cuda/driver/search.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <set>

#include "core/check.hpp"

namespace weft::cuda {
namespace {

using dynamic::folders_in;
using dynamic::paths_matching;
using Paths = std::vector<std::string>;

// Major versions of CUDA. Some beyond those that suit are looked for, to say why they were passed over.
constexpr int oldest_usable = 12, oldest_sought = 11, newest_sought = 15;

std::mutex added_mutex;
Paths added_folders;

void append(Paths& to, const Paths& more) { to.insert(to.end(), more.begin(), more.end()); }

Paths chosen_folders() {
  Paths folders = folders_in("LD_LIBRARY_PATH");
  {
    const std::lock_guard lock(added_mutex);
    append(folders, added_folders);
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    for (const std::string& root : folders_in(variable)) append(folders, {root + "/lib64", root + "/lib"});
  }
  return folders;
}

Paths installed_folders() {
  Paths folders = dynamic::system_folders();
  append(folders, {"/usr/local/cuda/lib64", "/opt/cuda/lib64"});
  append(folders, paths_matching("/usr/local/cuda-*/lib64"));
  return folders;
}

Paths pip_folders() {
  Paths prefixes = folders_in("VIRTUAL_ENV");
  for (const std::string& bin : folders_in("PATH")) {
    if (bin.starts_with('/') && bin.ends_with("/bin")) prefixes.push_back(bin.substr(0, bin.rfind('/')));
  }
  for (const std::string& home : folders_in("HOME")) prefixes.push_back(home + "/.local");
  Paths folders;
  for (const std::string& prefix : prefixes) {
    append(folders, paths_matching(prefix + "/lib/python3*/*-packages/nvidia/*/lib"));
  }
  return folders;
}

// Empty if there is no such file.
std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  return resolved ? resolved.get() : "";
}

// CUDA 13 dropped the cards before Turing.
int newest_usable(const Card& card) {
  const int of_driver = card.driver_version / 1000;
  return card.architecture < turing ? std::min(of_driver, 12) : of_driver;
}

std::string remedy(const ToolkitLibrary& library, const Card& card) {
  const int major = newest_usable(card);
  if (library.own_major != 0) {
    const bool needs_older = !library.before_turing.empty() && card.architecture < turing;
    return fmt::format("No usable {} (lib{}.so.{}) was found. Run: pip install \"{}-cu{}=={}.*{}\"",
                       library.title, library.stem, library.own_major, library.package, major,
                       library.own_major, needs_older ? "," + library.before_turing : "");
  }
  const std::string package = major == 12 ? "-cu12" : fmt::format("=={}.*", major - library.major_lag);
  return fmt::format(
      "No usable {0} (lib{1}.so.{5}) was found. Install the CUDA {2} toolkit and set CUDA_HOME to its "
      "folder, "
      "or run: pip install \"{3}{4}\"",
      library.title, library.stem, major, library.package, package, major - library.major_lag);
}

}  // namespace

void check_cuda_version(int major, const Card& card) {
  if (major < oldest_usable) fail<DeviceError>("it is for CUDA {}, older than {}", major, oldest_usable);
  if (major > card.driver_version / 1000) {
    fail<DeviceError>("it is for CUDA {}, and the driver only runs CUDA {}", major,
                      card.driver_version / 1000);
  }
  if (major > newest_usable(card)) {
    fail<DeviceError>("CUDA {} does not support sm_{}", major, card.architecture);
  }
}

void add_library_folder(std::string folder) {
  const std::lock_guard lock(added_mutex);
  added_folders.push_back(std::move(folder));
}

Paths library_folders() {
  Paths folders = chosen_folders();
  append(folders, installed_folders());
  append(folders, pip_folders());
  return folders;
}

Found find_library(const ToolkitLibrary& library, const Card& card, const Inspect& inspect) {
  Found found;
  std::set<std::string> seen;
  const auto add_problem = [&](const std::string& text) {
    found.problem += (found.problem.empty() ? "" : " ") + text;
  };
  // `locate` says where a file of some name would be.
  const auto find_with = [&](const auto& locate) {
    for (int major = newest_sought; major >= oldest_sought; --major) {
      const int number = library.own_major != 0 ? library.own_major : major - library.major_lag;
      const std::string path = real_path(locate(fmt::format("lib{}.so.{}", library.stem, number)));
      if (path.empty() || !seen.insert(path).second) continue;
      try {
        if (library.own_major == 0) check_cuda_version(major, card);
        found.version = inspect(path, number);
        found.path = path;
        return true;
      } catch (const DeviceError& error) {
        add_problem(fmt::format("{} was rejected: {}.", path, error.what()));
      }
    }
    return false;
  };

  if (find_with(loaded_library_path)) return found;
  for (const std::string& folder : library_folders()) {
    if (find_with([&](const std::string& name) { return folder + '/' + name; })) return found;
  }
  add_problem(remedy(library, card));
  return found;
}

}  // namespace weft::cuda
