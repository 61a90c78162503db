// Several times a second, all the processes tell each other whether they are still there. A limit on the time
// of an exchange would not do, since a process may have good reason to keep the others waiting.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "distributed/mpi.hpp"

namespace weft::group {

/// Its caller keeps other threads out of MPI.
class RollCall {
 public:
  using Seconds = std::chrono::duration<double>;

  /// All the processes make one together.
  explicit RollCall(int processes);

  /// Takes part as far as it can without waiting. One that leaves says how many exchanges it has made.
  void attend(std::optional<int64_t> leaves_after = std::nullopt);
  /// Raises an Error if a process is silent, or has left before making that many exchanges.
  void check(int64_t exchanges) const;

  bool is_open() const { return is_open_; }
  bool have_all_left() const;
  Seconds patience() const { return patience_; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int64_t present = INT64_MAX;

  Seconds patience_, waited_{};
  Clock::time_point attended_, closed_;
  Handle communicator_ = 0, request_ = 0;
  bool is_open_ = false;
  int64_t own_ = present;
  std::vector<int64_t> arriving_, answers_;
  size_t first_to_leave_ = 0;
};

}  // namespace weft::group
