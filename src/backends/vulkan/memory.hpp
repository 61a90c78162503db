// Blocks of one kind of memory, named by their device addresses. Small ones share an allocation, of which a
// driver allows only a few thousand.
#pragma once

#include <map>
#include <mutex>

#include "backends/vulkan/context.hpp"

namespace weft::vulkan {

using Address = uint64_t;

inline Address address_of(const std::byte* pointer) { return reinterpret_cast<Address>(pointer); }

/// A place in memory, in each of the ways that it is reached.
struct Location {
  Address address = 0;  // 0 for none
  VkBuffer buffer{};
  VkDeviceSize offset = 0;
  std::byte* host = nullptr;  // if it is mapped
};

class Memory {
 public:
  enum class Use : uint8_t {
    tensors,    // the device's own, and mapped if it is unified
    arguments,  // written by the host, and near the device if that can be had
    staging     // read and written by the host
  };

  Memory(const Context& context, Use use);

  /// Nowhere if there is no room.
  Location acquire(int64_t bytes);
  /// No queued work may still use the block.
  void release(Address block);
  /// For any address inside a block.
  Location locate(Address address) const;

 private:
  struct Allocation {
    Location start;
    VkDeviceMemory memory{};
    int64_t used = 0, blocks = 0;
  };

  Allocation* allocate(int64_t bytes);
  VkDeviceMemory allocate_for(VkBuffer buffer) const;

  const Context& context_;
  VkMemoryPropertyFlags required_, preferred_;
  int64_t shared_size_;
  mutable std::mutex mutex_;
  std::map<Address, Allocation> allocations_;
  Allocation* open_ = nullptr;
};

/// Mapped blocks that commands borrow until they have run. Not safe to share between threads.
class Spares {
 public:
  Spares(const Context& context, Memory::Use use) : memory_(context, use) {}

  /// Raises MemoryError if there is no room.
  Location borrow(int64_t bytes);
  void give_back(const Location& block, int64_t bytes);

 private:
  Memory memory_;
  std::map<int64_t, std::vector<Location>> idle_;
};

}  // namespace weft::vulkan
