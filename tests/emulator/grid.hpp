// Runs a kernel: its blocks or clusters one after another, and their threads as fibers.
#pragma once

#include <vector>

#include "interface.hpp"

namespace weft_emulator {

inline constexpr unsigned most_threads = 1024, most_cluster_blocks = 16;

struct Launch {
  const Entry* entry = nullptr;
  unsigned blocks = 0, threads = 0, shared_bytes = 0;
  std::vector<Word> arguments;
};

/// Throws std::runtime_error if the kernel does what a GPU does not allow. One at a time.
void run_grid(const Launch& launch);

}  // namespace weft_emulator
