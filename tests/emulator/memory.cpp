// The stand-in driver: memory and copies.
#include <map>
#include <memory>

#include "device.hpp"
#include "guarded_memory.hpp"

namespace weft_emulator {
namespace {

constexpr size_t card_bytes = size_t{4} << 30;
// A real driver gives 256. This is all that weft's pool promises, and brings the guard page up close.
constexpr size_t alignment = 64;

using Blocks = std::map<cu::Address, std::unique_ptr<GuardedMemory>>;
auto& device_blocks = *new Blocks;
auto& pinned_blocks = *new Blocks;
size_t device_bytes_used = 0;

std::byte* add_block(Blocks& blocks, size_t bytes) {
  require(bytes > 0, "an allocation is empty");
  auto block = std::make_unique<GuardedMemory>(bytes, alignment);
  block->fill_with_garbage();
  std::byte* start = block->data();
  blocks.emplace(cu::address(start), std::move(block));
  return start;
}

bool holds(const Blocks& blocks, cu::Address start, size_t bytes) {
  const auto after = blocks.upper_bound(start);
  if (after == blocks.begin()) return false;
  const auto& [first, block] = *std::prev(after);
  return start + bytes <= first + block->size();
}

void enqueue_copy(cu::Stream stream, void* to, const void* from, size_t bytes) {
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

// As on a GPU, a copy is only left pending if its memory on the host is pinned.
void finish_unless_pinned(const void* host, size_t bytes) {
  if (!holds(pinned_blocks, reinterpret_cast<uintptr_t>(host), bytes)) finish_all_work();
}

}  // namespace

std::byte* device_bytes(cu::Address start, size_t bytes) {
  require(holds(device_blocks, start, bytes), "some bytes lie outside the device's allocations");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
  return reinterpret_cast<std::byte*>(start);
}

extern "C" {

int cuDeviceTotalMem_v2(size_t* bytes, int) {
  *bytes = card_bytes;
  return 0;
}

int cuMemAlloc_v2(cu::Address* start, size_t bytes) {
  return call_in_context([&] {
    if (bytes > card_bytes - device_bytes_used) throw Failure(cu::out_of_memory, "out of memory");
    *start = cu::address(add_block(device_blocks, bytes));
    device_bytes_used += bytes;
  });
}

int cuMemFree_v2(cu::Address start) {
  return call_in_context([&] {
    const auto freed = device_blocks.extract(start);
    require(!freed.empty(), "no allocation starts there");
    device_bytes_used -= freed.mapped()->size();
  });
}

int cuMemHostAlloc(void** start, size_t bytes, unsigned) {
  return call_in_context([&] { *start = add_block(pinned_blocks, bytes); });
}

int cuMemFreeHost(void* start) {
  return call([&] {
    require(pinned_blocks.erase(reinterpret_cast<uintptr_t>(start)) == 1, "no allocation starts there");
  });
}

int cuMemcpyHtoDAsync_v2(cu::Address to, const void* from, size_t bytes, cu::Stream stream) {
  return call_in_context([&] {
    enqueue_copy(stream, device_bytes(to, bytes), from, bytes);
    finish_unless_pinned(from, bytes);
  });
}

int cuMemcpyDtoHAsync_v2(void* to, cu::Address from, size_t bytes, cu::Stream stream) {
  return call_in_context([&] {
    enqueue_copy(stream, to, device_bytes(from, bytes), bytes);
    finish_unless_pinned(to, bytes);
  });
}

int cuMemcpyDtoDAsync_v2(cu::Address to, cu::Address from, size_t bytes, cu::Stream stream) {
  return call_in_context([&] {
    require(to + bytes <= from || from + bytes <= to, "a copy's source and destination overlap");
    enqueue_copy(stream, device_bytes(to, bytes), device_bytes(from, bytes), bytes);
  });
}

int cuMemsetD8Async(cu::Address to, unsigned char value, size_t bytes, cu::Stream stream) {
  return call_in_context(
      [&] { enqueue(stream, [=, start = device_bytes(to, bytes)] { std::memset(start, value, bytes); }); });
}

}  // extern "C"
}  // namespace weft_emulator
