#include "distributed/mpi.hpp"

#include <unistd.h>

#include <vector>

#include "core/check.hpp"
#include "core/environment.hpp"
#include "distributed/launcher.hpp"

namespace weft::group {
namespace {

std::string describe_mpi_status(const dynamic::Library& /*library*/, int status) {
  return fmt::format("MPI's error {}", status);
}

std::vector<std::string> mpi_files() {
  if (std::string named = environment("WEFT_MPI_LIBRARY"); !named.empty()) return {named};
  std::vector<std::string> names{"libmpi.so.40", "libmpi.40.dylib"};
  if (!is_under_open_mpi()) {
    names.insert(is_under_pmi() ? names.begin() : names.end(),
                 {"libmpi.so.12", "libmpich.so.12", "libmpi.12.dylib"});
  }
  // A copy beside the launcher, as conda's and Homebrew's are, belongs to it. The loader searches neither.
  std::vector<std::string> folders;
  for (const std::string& bin : dynamic::folders_in("PATH")) {
    if (folders.empty() && bin.starts_with('/') && ::access((bin + "/mpirun").c_str(), X_OK) == 0)
      folders.push_back(bin + "/../lib");
  }
  std::vector<std::string> files;
  const auto add_from = [&](const std::vector<std::string>& places, const std::string& name) {
    for (const std::string& folder : places) {
      if (std::string path = fmt::format("{}/{}", folder, name); ::access(path.c_str(), R_OK) == 0)
        files.push_back(std::move(path));
    }
  };
  for (const std::string& name : names) {
    add_from(folders, name);
    files.push_back(name);
    add_from(dynamic::system_folders(), name);
  }
  return files;
}

const Mpi* open_mpi() {
  std::string problems;
  for (const std::string& file : mpi_files()) {
    try {
      return new Mpi(file);
    } catch (const DeviceError& error) {
      if (problems.empty()) problems = error.what();
    }
  }
  fail<DeviceError>(
      "this process was started as one of several, but MPI's library cannot be loaded: {}. Set "
      "WEFT_MPI_LIBRARY to the libmpi.so that belongs to your mpirun.",
      problems);
}

}  // namespace

Mpi::Mpi(const std::string& file) : Functions(file, describe_mpi_status) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): MPI_IN_PLACE
  in_place = reinterpret_cast<const void*>(intptr_t{library().has("ompi_mpi_comm_world") ? 1 : -1});
}

Handle Mpi::constant(const char* open_mpi, Handle mpich) const {
  return library().has(open_mpi) ? reinterpret_cast<Handle>(library().symbol(open_mpi)) : mpich;
}

bool Mpi::has_finished(Handle& request) const {
  int finished = 0;
  Status status{};
  test(&request, &finished, &status);
  return finished != 0;
}

const Mpi& mpi() {
  static const Mpi* const loaded = open_mpi();
  return *loaded;
}

}  // namespace weft::group
