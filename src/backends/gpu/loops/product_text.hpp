// The device code that every held loop shares.
#pragma once

#include <string_view>

namespace weft::gpu {

/// How the blocks of a cluster talk: `w_send` stores into another block's shared memory, and counts the
/// bytes at a barrier there, so that nothing waits for the stores to global memory.
extern const std::string_view team_text;

/// `Held`, a block's part of a product. It needs the constants team, rows, share, units and threads.
extern const std::string_view held_text;

}  // namespace weft::gpu
