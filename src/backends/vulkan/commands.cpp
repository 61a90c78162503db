#include "backends/vulkan/commands.hpp"

#include <cstring>
#include <utility>

namespace weft::vulkan {
namespace {

constexpr VkPipelineStageFlags own_stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags own_writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags own_reads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

}  // namespace

Commands::Commands(const Context& context, VkCommandPool pool, Spares& arguments, Spares& staging)
    : context_(context), arguments_(arguments), staging_(staging) {
  const VkCommandBufferAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1};
  check(vk().AllocateCommandBuffers(context.device, &info, &handle_), "make a command buffer");
}

void Commands::clear() {
  for (const Loan& loan : loans_) loan.lender->give_back(loan.block, loan.bytes);
  loans_.clear();
  hazards_.forget();
  bound_ = {};
  count_ = staged_bytes_ = 0;
}

void Commands::begin(bool is_replayed) {
  const VkCommandBufferUsageFlags usage = is_replayed ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                                                      : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = usage};
  check(vk().BeginCommandBuffer(handle_, &info), "start a command buffer");
}

void Commands::end() {
  barrier(own_stages, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  check(vk().EndCommandBuffer(handle_), "record commands");
}

void Commands::barrier(VkPipelineStageFlags earlier, VkPipelineStageFlags later, VkAccessFlags accesses) {
  const VkAccessFlags written =
      earlier == own_stages ? own_writes : VkAccessFlags{VK_ACCESS_SHADER_WRITE_BIT};
  const VkMemoryBarrier memory{
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = written, .dstAccessMask = accesses};
  vk().CmdPipelineBarrier(handle_, earlier, later, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

// A barrier between kernels alone is cheaper, since a driver need not change engines for it.
void Commands::order(std::span<const Access> accesses, bool is_copy) {
  if (is_copy && !admits_copies_) hazards_.forget();
  if (hazards_.needs_barrier(accesses)) {
    admits_copies_ = is_copy || has_copies_ || count_ == 0;
    if (admits_copies_) {
      barrier(own_stages, own_stages, own_writes | own_reads);
    } else {
      barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
              VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
    }
    has_copies_ = false;
  }
  has_copies_ |= is_copy;
  ++count_;
}

Location Commands::borrow(Spares& lender, int64_t bytes) {
  loans_.push_back({&lender, lender.borrow(bytes), bytes});
  return loans_.back().block;
}

Location Commands::stage(int64_t bytes) {
  staged_bytes_ += bytes;
  return borrow(staging_, bytes);
}

void Commands::dispatch(const LoadedKernel& kernel, gpu::PushHeader header, std::span<const uint64_t> words,
                        std::span<const Access> accesses) {
  const auto direct =
      static_cast<size_t>(gpu::pushed_words(context_.adapter.glsl, static_cast<int>(words.size())));
  pushed_.resize(sizeof header / 8);
  if (const std::span<const uint64_t> rest = words.subspan(direct); !rest.empty()) {
    const Location table = borrow(arguments_, static_cast<int64_t>(rest.size_bytes()));
    std::memcpy(table.host, rest.data(), rest.size_bytes());
    pushed_.push_back(table.address);
  }
  pushed_.insert(pushed_.end(), words.begin(), words.begin() + static_cast<ptrdiff_t>(direct));

  order(accesses, false);
  if (std::exchange(bound_, kernel.pipeline) != kernel.pipeline)
    vk().CmdBindPipeline(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.pipeline);
  const int64_t most = context_.adapter.most_blocks;
  for (int64_t first = 0; first < kernel.blocks; first += most) {
    header.first_block = static_cast<uint32_t>(first);
    std::memcpy(pushed_.data(), &header, sizeof header);
    vk().CmdPushConstants(handle_, context_.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          static_cast<uint32_t>(8 * pushed_.size()), pushed_.data());
    vk().CmdDispatch(handle_, static_cast<uint32_t>(std::min(most, kernel.blocks - first)), 1, 1);
  }
}

void Commands::copy(const Location& to, const Location& from, int64_t bytes) {
  order(std::array{Access{to.address, bytes, true}, Access{from.address, bytes, false}}, true);
  const VkBufferCopy region{from.offset, to.offset, static_cast<VkDeviceSize>(bytes)};
  vk().CmdCopyBuffer(handle_, from.buffer, to.buffer, 1, &region);
}

}  // namespace weft::vulkan
