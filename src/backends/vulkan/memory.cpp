#include "backends/vulkan/memory.hpp"

#include <bit>
#include <utility>

#include "core/check.hpp"

namespace weft::vulkan {
namespace {

constexpr VkMemoryPropertyFlags is_local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags is_mapped =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr int64_t block_step = 256;

Location advanced(Location place, uint64_t bytes) {
  return {place.address + bytes, place.buffer, place.offset + bytes,
          place.host != nullptr ? place.host + bytes : nullptr};
}

int64_t spare_size(int64_t bytes) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(bytes, block_step))));
}

}  // namespace

Memory::Memory(const Context& context, Use use)
    : context_(context),
      required_(use == Use::tensors && !context.adapter.is_unified ? is_local : is_mapped),
      preferred_(use == Use::staging ? VkMemoryPropertyFlags{VK_MEMORY_PROPERTY_HOST_CACHED_BIT} : is_local),
      shared_size_(use == Use::tensors ? 8 << 20 : 1 << 20) {}

VkDeviceMemory Memory::allocate_for(VkBuffer buffer) const {
  VkMemoryRequirements needs;
  vk().GetBufferMemoryRequirements(context_.device, buffer, &needs);
  const VkMemoryAllocateFlagsInfo addressed{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                            .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkPhysicalDeviceMemoryProperties& offered = context_.adapter.memory;
  for (const VkMemoryPropertyFlags wanted : {required_ | preferred_, required_}) {
    for (uint32_t index = 0; index < offered.memoryTypeCount; ++index) {
      const VkMemoryType& type = offered.memoryTypes[index];
      if ((needs.memoryTypeBits >> index & 1) == 0 || (type.propertyFlags & wanted) != wanted) continue;
      const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &addressed, needs.size, index};
      VkDeviceMemory memory{};
      if (needs.size <= offered.memoryHeaps[type.heapIndex].size &&
          vk().AllocateMemory(context_.device, &info, nullptr, &memory) == VK_SUCCESS)
        return memory;
      break;
    }
  }
  return {};
}

Memory::Allocation* Memory::allocate(int64_t bytes) {
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .size = static_cast<VkDeviceSize>(bytes),
                                .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                         VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  Location start;
  if (vk().CreateBuffer(context_.device, &info, nullptr, &start.buffer) != VK_SUCCESS) return nullptr;
  VkDeviceMemory memory = allocate_for(start.buffer);
  if (memory == VkDeviceMemory{}) {
    vk().DestroyBuffer(context_.device, start.buffer, nullptr);
    return nullptr;
  }
  check(vk().BindBufferMemory(context_.device, start.buffer, memory, 0), "bind memory");
  if (required_ == is_mapped)
    check(vk().MapMemory(context_.device, memory, 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&start.host)),
          "map memory");
  const VkBufferDeviceAddressInfo which{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                        .buffer = start.buffer};
  start.address = vk().GetBufferDeviceAddress(context_.device, &which);
  return &(allocations_[start.address] = {start, memory});
}

Location Memory::acquire(int64_t bytes) {
  if (bytes > context_.adapter.largest_allocation) {
    fail<MemoryError>(
        "an array of {} MiB is more than the {} MiB that {} allows in one allocation. Use smaller arrays.",
        ceil_div(bytes, 1 << 20), context_.adapter.largest_allocation >> 20, context_.adapter.name);
  }
  const std::lock_guard lock(mutex_);
  const bool is_small = 4 * bytes <= shared_size_;
  if (is_small && (open_ == nullptr || open_->used + bytes > shared_size_)) open_ = allocate(shared_size_);
  Allocation* holder = is_small ? open_ : allocate(bytes);
  if (holder == nullptr) return {};
  ++holder->blocks;
  return advanced(holder->start, std::exchange(holder->used, holder->used + round_up(bytes, block_step)));
}

void Memory::release(Address block) {
  const std::lock_guard lock(mutex_);
  auto& [start, holder] = *std::prev(allocations_.upper_bound(block));
  if (--holder.blocks > 0) return;
  if (&holder == open_) open_ = nullptr;
  vk().DestroyBuffer(context_.device, holder.start.buffer, nullptr);
  vk().FreeMemory(context_.device, holder.memory, nullptr);
  allocations_.erase(Address{start});
}

Location Memory::locate(Address address) const {
  const std::lock_guard lock(mutex_);
  const auto& [start, holder] = *std::prev(allocations_.upper_bound(address));
  return advanced(holder.start, address - start);
}

Location Spares::borrow(int64_t bytes) {
  std::vector<Location>& idle = idle_[spare_size(bytes)];
  const Location block = idle.empty() ? memory_.acquire(spare_size(bytes)) : idle.back();
  if (block.address == 0)
    fail<MemoryError>("Vulkan's driver has no memory left through which to reach the GPU.");
  if (!idle.empty()) idle.pop_back();
  return block;
}

void Spares::give_back(const Location& block, int64_t bytes) { idle_[spare_size(bytes)].push_back(block); }

}  // namespace weft::vulkan
