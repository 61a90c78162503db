#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace weft {

/// For work such as compiling, which is worth starting a thread for each `least` items. They start in order.
inline void for_each_in_parallel(size_t count, const std::function<void(size_t)>& action, size_t least = 1) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t at = next++; at < count; at = next++) action(at);
  };
  const size_t threads =
      count < 2 * least ? 1 : std::min<size_t>(count / least, std::thread::hardware_concurrency());
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& other : others) other.get();
}

}  // namespace weft
