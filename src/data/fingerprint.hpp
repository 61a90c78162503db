// Tells whether two batches, or two Loaders, hold the same data.
#pragma once

#include "weft/tree.hpp"

namespace weft::detail {

/// A checksum of the shapes and the elements; of a large tensor, only of some that are spread over it.
/// Checkpoints hold it. Reading a GPU's tensor means waiting, so without `may_wait` only its shape counts.
int64_t fingerprint(const Tensors& tensors, bool may_wait = true);

}  // namespace weft::detail
