// Amounts of memory, as people write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace weft {

/// Such as "640 bytes" or "1.5 GiB".
std::string bytes_text(int64_t bytes);

/// A number with an optional unit: K, M, G, T and KiB to TiB count in 1024s, and kB to TB in 1000s.
/// Nothing if the variable is not set, and a ValueError if it holds anything else.
std::optional<int64_t> environment_bytes(const char* name);

}  // namespace weft
