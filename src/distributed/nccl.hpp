// NCCL, which sums arrays straight between cards. It is opened at run time.
#pragma once

#include <cstdint>
#include <string>

#include "weft/dtype.hpp"

namespace weft::group {
class Group;
}

namespace weft::cuda {

struct Runtime;
struct Communicator;
namespace cu {
struct EventObject;
}

/// Why NCCL cannot be used, and the remedy. Empty if it can.
std::string nccl_problem(int card);

/// An exchange of the group's. The result lasts as long as the process.
Communicator* connect_nccl(Runtime& runtime, group::Group& group);

/// On a stream of its own: waits for `ready`, sums float32 or float64 elements in place, and records `done`.
void queue_sum(Communicator& communicator, unsigned long long elements, DType dtype, int64_t count,
               cu::EventObject* ready, cu::EventObject* done);

}  // namespace weft::cuda
