// The host's end of a card's stream: transfers, waits and the IndexFault.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "backends/cuda/driver/context.hpp"
#include "core/pool.hpp"
#include "ir/primitive.hpp"

namespace weft::cuda {

/// Its methods are those of runtime::Backend.
class Queue {
 public:
  Queue(const Context& context, Pool& pool);

  /// Lets one thread queue work, with the context current, while the others wait. The launches of two runs
  /// must not interleave, as they may share an arena or a workspace.
  class Turn {
   public:
    explicit Turn(Queue& queue) : scope_(queue.context_), lock_(queue.mutex_) {}

   private:
    Context::Scope scope_;  // first, since a forked child may have inherited a lock that is held
    std::lock_guard<std::mutex> lock_;
  };

  const Context& context() const { return context_; }
  cu::Address fault() const { return cu::address(fault_.data()); }
  /// Call during the Turn that queues work which can raise the fault.
  void note_checks() { unseen_checks_ = true; }
  bool has_unseen_checks() const { return unseen_checks_; }

  void upload(std::byte* to, const void* host, int64_t bytes);
  void download(void* host, const std::byte* from, int64_t bytes);
  void copy(std::byte* to, const std::byte* from, int64_t bytes);
  void synchronize();

 private:
  static constexpr int segments = 4;
  static constexpr int64_t segment_bytes = 500 * 1024;

  /// Host memory that the card can read and write while the host goes on. It fits one 2 MiB page.
  struct Pinned {
    std::array<std::array<std::byte, segment_bytes>, segments> ring;
    std::array<std::byte, 32 * 1024> small_download;
    ir::IndexFault fault;
  };

  void start_next_segment();
  void clear_fault();
  void wait_and_raise();

  const Context& context_;
  std::mutex mutex_;
  Buffer fault_;
  std::atomic<bool> unseen_checks_ = false;

  Pinned* pinned_ = nullptr;
  std::array<cu::Event, segments> segment_read_{};  // passed once the card has read all of that segment
  int segment_ = 0;
  int64_t segment_used_ = 0;
};

}  // namespace weft::cuda
