// A team is a cluster of blocks that share one piece of work. Only CUDA has them, from Hopper on.
#pragma once

#include "backends/gpu/text.hpp"

namespace weft::gpu {

/// How the blocks of a cluster talk: `w_send` stores into another block's shared memory, and counts the
/// bytes at a barrier there, so that nothing waits for the stores to global memory.
extern const std::string_view team_text;

/// Combines the totals of a team's blocks, always in the same order. No meeting may be in a loop.
class TeamMeetings {
 public:
  /// The first `rows` threads of a block have different totals, and the others repeat those. At most
  /// `meetings` take place, each of at most `totals` values in a thread.
  TeamMeetings(Writer& out, int team, int rows, int meetings, int totals);

  /// They come first in shared memory.
  int64_t shared_bytes() const { return team_ == 1 ? 0 : mailbox(meetings_); }

  void write_opening();
  /// Every thread of the team must get here. The totals are variables.
  void write(ir::Op combine, DType dtype, const Texts& totals);

 private:
  int64_t mailbox(int meeting) const;

  Writer& out_;
  int team_, rows_, meetings_, totals_;
  int held_ = 0;
};

}  // namespace weft::gpu
