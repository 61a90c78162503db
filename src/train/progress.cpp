#include "train/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace weft::detail {
namespace {

std::string duration_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.1f} s", seconds);
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

void write_to_stderr(const std::string& text) {
  std::fputs(text.c_str(), stderr);
  std::fflush(stderr);
}

}  // namespace

std::string progress_line(const Progress& progress, double seconds) {
  const auto steps = static_cast<double>(progress.steps);
  std::string line = fmt::format("epoch {}  step {}", progress.epochs, progress.steps);
  if (progress.loss) line += fmt::format("  loss {:.4g}", *progress.loss);
  if (!progress.total_steps) return fmt::format("{}  {}", line, duration_text(seconds));

  constexpr size_t cells = 16;
  const double done = *progress.total_steps > steps ? steps / *progress.total_steps : 1;
  const std::string filled(static_cast<size_t>(done * cells), '#');
  const std::string time =
      done > 0 && done < 1 ? duration_text(seconds * (1 - done) / done) + " left" : duration_text(seconds);
  return fmt::format("[{:.<{}}] {:3}%  {}  {}", filled, cells, static_cast<int>(100 * done), line, time);
}

ProgressBar::ProgressBar(std::optional<bool> wanted, std::function<void(const std::string&)> write)
    : visible_(wanted ? *wanted : isatty(STDERR_FILENO) != 0),
      write_(write ? std::move(write) : write_to_stderr) {}

ProgressBar::~ProgressBar() {
  try {
    if (width_ > 0) write_("\n");
  } catch (...) {
    return;  // The training's own result or error is the one to report.
  }
}

void ProgressBar::draw(const Progress& progress) {
  line_ = progress_line(progress, std::chrono::duration<double>(Clock::now() - start_).count());
  show_line();
}

void ProgressBar::show_line() {
  width_ = std::max(width_, line_.size());
  write_(fmt::format("\r{:<{}}", line_, width_));
}

void ProgressBar::erase() {
  if (width_ > 0) write_("\r" + std::string(width_, ' ') + "\r");
  width_ = 0;
}

void ProgressBar::aside(const std::function<void()>& callback) {
  erase();
  callback();
  if (line_.empty()) return;
  // A notebook's server drops output beyond a thousand messages a second.
  const Clock::time_point before = std::exchange(last_aside_, Clock::now());
  if (last_aside_ - before >= std::chrono::milliseconds(5)) show_line();
}

}  // namespace weft::detail
