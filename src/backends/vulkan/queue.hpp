// All of a GPU's work, in one order. A submission costs as much as several small kernels, so commands gather
// until the GPU would otherwise be idle or somebody waits.
#pragma once

#include <atomic>
#include <deque>
#include <memory>

#include "backends/vulkan/commands.hpp"

namespace weft::vulkan {

class Queue {
 public:
  Queue(const Context& context, Memory& tensors);

  /// As in runtime::Backend. To download nothing is to synchronize.
  void upload(Address to, const void* host, int64_t bytes);
  void download(void* host, Address from, int64_t bytes);
  void copy(Address to, Address from, int64_t bytes);
  bool has_unseen_checks() const { return unseen_checks_; }

  /// Waits, and leaves any error to the next caller of `download`.
  void drain(bool submits = true) noexcept;

  const Context& context() const { return context_; }
  Address fault() const { return fault_.address; }

  /// The functions below need it held. Raises DeviceError in a forked child.
  std::unique_lock<std::mutex> lock();
  /// Where commands that run once are recorded.
  Commands& current();
  /// Commands for `replay`, begun. They come back through `retire`.
  std::unique_ptr<Commands> new_recording() { return take(true); }
  void replay(const Commands& recording);
  void retire(std::unique_ptr<Commands> recording);
  void note_checks() { unseen_checks_ = true; }
  /// Submits what has gathered if that is much, or if `is_large` and the GPU has nothing else to do.
  void offer(bool is_large);

 private:
  struct Submission {
    VkFence fence{};
    std::vector<std::unique_ptr<Commands>> owned;
  };

  std::unique_ptr<Commands> take(bool is_replayed);
  void close_current();
  void submit();
  void collect(size_t most_left);
  void send(const Location& to, const void* host, int64_t bytes);
  void receive(void* host, const Location& from, int64_t bytes);

  const Context& context_;
  Memory& tensors_;
  Spares arguments_, staging_;
  VkCommandPool pool_{};
  Location fault_, fault_copy_;
  std::atomic<bool> unseen_checks_ = false;

  std::mutex mutex_;
  std::unique_ptr<Commands> current_;
  std::vector<VkCommandBuffer> gathered_;
  int64_t gathered_commands_ = 0;
  Submission next_;
  std::deque<Submission> running_;
  std::vector<std::unique_ptr<Commands>> idle_;
  std::vector<VkFence> idle_fences_;
};

}  // namespace weft::vulkan
