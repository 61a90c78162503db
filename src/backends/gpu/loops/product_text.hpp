// The device code that every held loop shares.
#pragma once

#include <string_view>

namespace weft::gpu {

/// `Held`, a block's part of a product. It needs the constants team, rows, share, units and threads.
extern const std::string_view held_text;

}  // namespace weft::gpu
