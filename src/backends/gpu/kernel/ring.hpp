// A ring of stages in shared memory, which Hopper's copy engine (TMA) fills while other warps read them.
//
// One warp produces. The others read in two *teams*, which take turns, so that one has the tensor cores while
// the other finishes its results. Steps are counted over all turns.
#pragma once

#include "backends/gpu/kernel/builder.hpp"

namespace weft::gpu {

class Ring {
 public:
  static constexpr int teams = 2;
  /// The bytes that precede the stages.
  static constexpr int64_t mailbox_bytes = 1024;

  /// Of the threads of a kernel with teams of that size.
  static int threads(int team_threads);

  /// `address` is in shared memory. Every thread of the block must reach this.
  Ring(KernelBuilder& b, const Value& address, int stages, int64_t stage_bytes);

  /// `group` is the thread's warpgroup. A reader is told its team.
  void run(const Value& group, const KernelBuilder::Body& producer,
           const std::function<void(const Value&)>& reader) const;

  /// In bytes, from the ring's address.
  Value stage_of(const Value& step) const { return mailbox_bytes + step % stages_ * stage_bytes_; }

  struct Box {
    int map;         // among the kernel's
    int64_t offset;  // in bytes, within the stage
    Values place;
  };
  /// Waits until the step's stage is free, and starts to fill all of it.
  void fill(const Value& step, const std::vector<Box>& boxes) const;

  void await_turn(const Value& team, const Value& round) const;
  void end_turn(const Value& team) const { arrive(mailbox(turn, 1 - team)); }
  void await_filled(const Value& step) const { await(mailbox(filled, step % stages_), step / stages_); }
  void release(const Value& step) const { arrive(mailbox(released, step % stages_)); }

 private:
  enum Kind : uint8_t { filled, released, turn };

  Value mailbox(Kind kind, const Value& number) const;
  /// Only a phase's parity is seen, so nobody may wait two phases early.
  void await(const Value& mailbox, const Value& phase) const;
  /// Once for the warp.
  void arrive(const Value& mailbox) const;

  KernelBuilder& b_;
  Value address_;
  int stages_;
  int64_t stage_bytes_;
};

}  // namespace weft::gpu
