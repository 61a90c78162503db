#include "mailboxes.hpp"

#include <cstring>
#include <stdexcept>

namespace weft_emulator {
namespace {

constexpr int64_t line_bytes = 128, item_bytes = 2;

std::function<int64_t()> start_box(const Lane& lane, std::span<unsigned char> shared) {
  const Map map = *operand<const Map*>(lane, 1);
  const uint32_t address = operand<uint32_t>(lane, 0);
  if (address % 1024 != 0) throw std::runtime_error("a box in shared memory was misaligned");
  std::array<int64_t, 5> first{};
  for (size_t axis = 0; axis < map.rank; ++axis) first[axis] = operand<int32_t>(lane, 3 + axis);
  const int64_t bytes = map.lines * line_bytes;
  for (uint32_t byte = 0; byte < bytes; byte += line_bytes)
    std::memset(in_shared(shared, address + byte, line_bytes), 0xff, line_bytes);
  return [=] {
    for (uint32_t byte = 0; byte < bytes; byte += item_bytes) {
      std::array<int64_t, 5> place = first;
      place[0] += byte % line_bytes / item_bytes;
      place[1] += byte / line_bytes;
      bool is_inside = true;
      uint64_t offset = 0;
      for (size_t axis = 0; axis < map.rank; ++axis) {
        is_inside = is_inside && static_cast<uint64_t>(place[axis]) < map.extents[axis];
        offset += place[axis] * map.strides[axis];
      }
      unsigned char* to = in_shared(shared, swizzled(address + byte), item_bytes);
      is_inside ? std::memcpy(to, map.start + offset, item_bytes) : std::memset(to, 0, item_bytes);
    }
    return bytes;
  };
}

}  // namespace

void Mailboxes::Mailbox::settle() {
  if (missing < 0) throw std::runtime_error("a mailbox got too many arrivals in one phase");
  if (missing > 0 || bytes != 0) return;
  missing = arrivals;
  ++phase;
}

Mailboxes::Mailbox& Mailboxes::at(uint32_t address) {
  if (!mailboxes_.contains(address)) throw std::runtime_error("a mailbox was used before it was opened");
  return mailboxes_[address];
}

bool Mailboxes::run_in_lane(std::string_view text, const Lane& lane, std::span<unsigned char> shared) {
  if (text.starts_with("mbarrier.init")) {
    const int arrivals = number_after(text, "], ");
    mailboxes_[operand<uint32_t>(lane, 0)] = {arrivals, arrivals};
  } else if (text.starts_with("mbarrier.arrive")) {
    Mailbox& mailbox = at(operand<uint32_t>(lane, 0));
    if (text.starts_with("mbarrier.arrive.expect_tx")) mailbox.bytes += number_after(text, "], ");
    --mailbox.missing;
    mailbox.settle();
  } else if (text.starts_with("cp.async.bulk.tensor")) {
    at(operand<uint32_t>(lane, 2)).copies.push_back(start_box(lane, shared));
  } else {
    return text.starts_with("setmaxnreg");
  }
  return true;
}

bool Mailboxes::waits(std::string_view text) {
  return text.starts_with("bar.sync") || text.starts_with("{.reg .pred p; again: mbarrier.try_wait");
}

bool Mailboxes::passes_team_barrier(std::string_view text, const Lane& lane) {
  const int warps = number_after(text, "%0, ") / 32;
  int& arrived = arrived_[operand<uint32_t>(lane, 0)];
  if (!awaited_.contains(&lane)) awaited_[&lane] = (arrived++ / warps + 1) * warps;
  return arrived >= awaited_[&lane] && awaited_.erase(&lane) == 1;
}

bool Mailboxes::lets_pass(std::string_view text, const Lane& lane) {
  if (text.starts_with("bar.sync")) return passes_team_barrier(text, lane);
  Mailbox& mailbox = at(operand<uint32_t>(lane, 0));
  const auto is_over = [&] { return mailbox.phase % 2 != operand<uint32_t>(lane, 1); };
  if (is_over()) return true;
  for (const auto& copy : mailbox.copies) mailbox.bytes -= copy();
  mailbox.copies.clear();
  mailbox.settle();
  return is_over();
}

}  // namespace weft_emulator
