// What the environment says about how this process was started.
#pragma once

namespace weft::group {

/// Whether it belongs to a job of MPI's. A lone task of Slurm's or of MPICH's does not. Raises DeviceError if
/// it is one of several that cannot reach each other, since each would take itself for the first.
bool was_launched();

/// How many processes the launcher says that it started; 0 if it does not say.
int launched_processes();

/// Whether the launcher is Open MPI's own, which no other library can join.
bool is_under_open_mpi();
/// Whether it speaks the older interface, as the launchers of MPICH's family do.
bool is_under_pmi();

}  // namespace weft::group
