#include "distributed/launcher.hpp"

#include <cstdlib>

#include "core/check.hpp"
#include "core/environment.hpp"

namespace weft::group {
namespace {

constexpr const char* open_mpi_size = "OMPI_COMM_WORLD_SIZE";
constexpr const char* pmi_size = "PMI_SIZE";

bool is_set(const char* variable) { return !environment(variable).empty(); }
int count_in(const char* variable) {
  return static_cast<int>(std::strtol(environment(variable).c_str(), nullptr, 10));
}

[[noreturn]] void refuse(std::string_view launcher, int processes, std::string_view remedy) {
  fail<DeviceError>(
      "{} started this process as one of {}, but without MPI, so each would train alone and write the same "
      "files. Start them with {}. If they are meant to be separate runs, set WEFT_DISTRIBUTED=0.",
      launcher, processes, remedy);
}

}  // namespace

bool is_under_open_mpi() { return is_set(open_mpi_size); }
bool is_under_pmi() { return !is_under_open_mpi() && is_set(pmi_size); }

// SLURM_NTASKS would not do: a batch script has it too, and is one process.
int launched_processes() {
  return count_in(is_under_open_mpi() ? open_mpi_size : is_under_pmi() ? pmi_size : "SLURM_STEP_NUM_TASKS");
}

bool was_launched() {
  if (!environment_switch("WEFT_DISTRIBUTED", true)) return false;
  const bool has_mpi = is_under_open_mpi() || is_under_pmi() || is_set("PMIX_RANK");
  const int processes = launched_processes();
  const int of_torchrun = is_set("RANK") ? count_in("WORLD_SIZE") : 0;
  // It may itself run under srun, whose variables its processes then inherit.
  if (of_torchrun > 1 && (!has_mpi || of_torchrun != processes || is_set("TORCHELASTIC_RUN_ID")))
    refuse("torchrun", of_torchrun, fmt::format("mpirun -n {}", of_torchrun));
  if (!has_mpi && processes > 1) refuse("srun", processes, "srun --mpi=pmix, or with mpirun");
  return is_under_open_mpi() || (has_mpi && processes != 1);
}

}  // namespace weft::group
