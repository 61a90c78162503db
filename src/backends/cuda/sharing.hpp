// Orders weft's work on a card against that of other libraries in the process, which have streams of their
// own. The card does the waiting, and the host goes on. Streams are numbers here, as in DLPack.
#pragma once

#include <cstdint>

namespace weft::cuda {

uintptr_t own_stream(int card);

/// What is queued on that stream from now on runs after what weft has queued so far.
void order_before_stream(int card, uintptr_t stream);

/// The same for every stream, and its reverse. A driver before CUDA 12.5 lacks these, so there the host
/// waits.
void order_before_others(int card);
void order_after_others(int card);

}  // namespace weft::cuda
