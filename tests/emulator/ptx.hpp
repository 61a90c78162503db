// The instructions for tensor cores, as the manual of PTX describes them.
//
// What is asynchronous happens as late as it may, and its destination holds NaN until then. So a missing
// wait, or memory that is used again too soon, gives a wrong result.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace weft_emulator {

class Pending {
 public:
  void add(std::function<void()> action) { open_.push_back(std::move(action)); }
  void commit() { groups_.emplace_back().swap(open_); }
  void wait(size_t groups_left);

 private:
  std::vector<std::function<void()>> open_;
  std::deque<std::vector<std::function<void()>>> groups_;
};

struct Lane {
  void* const* operands = nullptr;
  Pending copies, products;  // the first lane has its warp's products
};

template <class T>
T& operand(const Lane& lane, size_t i) {
  return *static_cast<T*>(lane.operands[i]);
}

int number_after(std::string_view text, std::string_view part);
/// Fails unless so many bytes are there, and aligned.
unsigned char* in_shared(std::span<unsigned char> shared, uint32_t address, size_t bytes);
inline uint32_t swizzled(uint32_t address) { return address ^ (address >> 7 & 7) << 4; }

/// False for an instruction that needs the whole warp.
bool run_in_lane(std::string_view text, Lane& lane, unsigned char* shared);
void run_in_warp(std::string_view text, std::span<Lane* const> lanes, unsigned warp,
                 std::span<unsigned char> shared);

}  // namespace weft_emulator
