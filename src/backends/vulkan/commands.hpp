// A command buffer as it is recorded, with the barriers that its commands need and the memory that they
// borrow.
#pragma once

#include "backends/vulkan/hazards.hpp"
#include "backends/vulkan/memory.hpp"
#include "backends/vulkan/pipelines.hpp"

namespace weft::vulkan {

/// The Queue makes these, and guards them with its lock.
class Commands {
 public:
  Commands(const Context& context, VkCommandPool pool, Spares& arguments, Spares& staging);

  /// Drops what it held, which must have run.
  void clear();
  void begin(bool is_replayed);
  /// Ends with a barrier, so that the host may read what was written.
  void end();

  /// `words` are the kernel's arguments.
  void dispatch(const LoadedKernel& kernel, gpu::PushHeader header, std::span<const uint64_t> words,
                std::span<const Access> accesses);
  void copy(const Location& to, const Location& from, int64_t bytes);
  /// Mapped memory that stays until `clear`.
  Location stage(int64_t bytes);

  VkCommandBuffer handle() const { return handle_; }
  int64_t count() const { return count_; }
  int64_t staged_bytes() const { return staged_bytes_; }

 private:
  struct Loan {
    Spares* lender;
    Location block;
    int64_t bytes;
  };

  Location borrow(Spares& lender, int64_t bytes);
  void order(std::span<const Access> accesses, bool is_copy);
  void barrier(VkPipelineStageFlags earlier, VkPipelineStageFlags later, VkAccessFlags accesses);

  const Context& context_;
  Spares &arguments_, &staging_;
  VkCommandBuffer handle_ = nullptr;
  Hazards hazards_;
  std::vector<Loan> loans_;
  std::vector<uint64_t> pushed_;
  VkPipeline bound_{};
  int64_t count_ = 0, staged_bytes_ = 0;
  bool admits_copies_ = false;  // the last barrier does
  bool has_copies_ = false;     // since that barrier
};

}  // namespace weft::vulkan
