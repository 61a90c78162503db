// What warps of a block wait for apart from each other: mailboxes (mbarrier), the copy engine and teams.
//
// A copy arrives only when someone waits for its mailbox, and its destination holds NaN until then.
#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "ptx.hpp"

namespace weft_emulator {

/// What the stand-in driver keeps in a CUtensorMap.
struct Map {
  const std::byte* start;
  std::array<uint64_t, 5> extents, strides;  // the strides in bytes
  unsigned rank, lines;                      // a line of the box has 128 bytes
};

class Mailboxes {
 public:
  /// False for an instruction that is not about them, or that waits.
  bool run_in_lane(std::string_view text, const Lane& lane, std::span<unsigned char> shared);

  static bool waits(std::string_view text);
  /// Whether the warp of that lane may go on. It is asked until then.
  bool lets_pass(std::string_view text, const Lane& lane);

 private:
  struct Mailbox {
    int arrivals = 0, missing = 0;
    int64_t bytes = 0;
    unsigned phase = 0;
    std::vector<std::function<int64_t()>> copies;  // each gives its bytes

    void settle();
  };

  Mailbox& at(uint32_t address);
  bool passes_team_barrier(std::string_view text, const Lane& lane);

  std::map<uint32_t, Mailbox> mailboxes_;
  std::map<uint32_t, int> arrived_;     // warps at each team's barrier, since the start
  std::map<const Lane*, int> awaited_;  // the count at which a waiting warp goes on
};

}  // namespace weft_emulator
