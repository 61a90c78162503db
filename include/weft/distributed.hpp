// This process among those that mpirun started. Without mpirun it is rank 0 of 1, and MPI is not needed.
#pragma once

namespace weft::distributed {

/// From 0. Rank 0 is the one that writes checkpoints and draws progress.
int rank();
int size();

}  // namespace weft::distributed
