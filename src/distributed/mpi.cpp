#include "distributed/mpi.hpp"

#include <cstdlib>
#include <vector>

#include "core/check.hpp"
#include "core/environment.hpp"

namespace weft::group {
namespace {

constexpr const char* open_mpi_size = "OMPI_COMM_WORLD_SIZE";
constexpr const char* mpich_size = "PMI_SIZE";

bool is_set(const char* variable) { return !environment(variable).empty(); }

std::string describe_mpi_status(const dynamic::Library& /*library*/, int status) {
  return fmt::format("MPI's error {}", status);
}

std::vector<std::string> mpi_files() {
  if (is_set("WEFT_MPI_LIBRARY")) return {environment("WEFT_MPI_LIBRARY")};
  if (is_set(mpich_size) && !is_set(open_mpi_size))
    return {"libmpi.so.12", "libmpich.so.12", "libmpi.12.dylib"};
  return {"libmpi.so.40", "libmpi.40.dylib"};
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
      "WEFT_MPI_LIBRARY "
      "to the libmpi.so that belongs to your mpirun.",
      problems);
}

}  // namespace

bool was_launched() { return is_set(open_mpi_size) || is_set(mpich_size) || is_set("PMIX_RANK"); }

int launched_processes() {
  return std::atoi(environment(is_set(open_mpi_size) ? open_mpi_size : mpich_size).c_str());
}

Mpi::Mpi(const std::string& file) : Functions(file, describe_mpi_status) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): MPI_IN_PLACE
  in_place = reinterpret_cast<const void*>(intptr_t{library().has("ompi_mpi_comm_world") ? 1 : -1});
}

Handle Mpi::constant(const char* open_mpi, Handle mpich) const {
  return library().has(open_mpi) ? reinterpret_cast<Handle>(library().symbol(open_mpi)) : mpich;
}

const Mpi& mpi() {
  static const Mpi* const loaded = open_mpi();
  return *loaded;
}

}  // namespace weft::group
