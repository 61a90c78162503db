// The progress bar of `fit`, on standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace weft::detail {

struct Progress {
  int64_t steps = 0;
  std::optional<double> total_steps;
  int64_t epochs = 0;
  std::optional<double> loss;
};

/// One line, under 80 columns.
std::string progress_line(const Progress& progress, double seconds);

class ProgressBar {
 public:
  /// By default it shows on a terminal. Without `write`, its text goes to standard error.
  ProgressBar(std::optional<bool> wanted, std::function<void(const std::string&)> write);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Leaves the last line standing.
  ~ProgressBar();

  bool visible() const { return visible_; }
  void draw(const Progress& progress);
  /// Clears the line, for a callback that may print.
  void erase();
  /// Clears it for such a callback and draws it again, unless they come too often for that.
  void aside(const std::function<void()>& callback);

 private:
  using Clock = std::chrono::steady_clock;

  void show_line();

  bool visible_;
  std::function<void(const std::string&)> write_;
  std::string line_;
  size_t width_ = 0;  // of the line that stands
  Clock::time_point start_ = Clock::now(), last_aside_;
};

}  // namespace weft::detail
