// Sums over processes, for arrays on a card.
#pragma once

#include "distributed/bucket.hpp"
#include "distributed/nccl.hpp"

namespace weft::cuda {

/// Without a Communicator, the elements go through pinned memory and MPI.
std::unique_ptr<group::Bucket> make_bucket(Runtime& runtime, Communicator* nccl, DType dtype, int64_t count);

/// Tells a card from the others in its machine, however the process numbers them. Not negative.
int64_t card_identity(int index);

}  // namespace weft::cuda
