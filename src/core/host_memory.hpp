// How much memory this process may have.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace weft {

/// The least limit of this process's control group and its ancestors, in either version of control groups.
/// `root` is put before /proc and /sys.
std::optional<int64_t> control_group_memory(const std::string& root = "");

/// The machine's memory, or the control group's limit if that is less.
int64_t host_memory();

}  // namespace weft
