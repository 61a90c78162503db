#include "backends/cpu/run/governor.hpp"

#include <algorithm>

namespace weft::cpu {
namespace {

// The first runs of a trial wake threads and move data between caches.
constexpr int warming_runs = 3;
constexpr int timed_runs = 8;
// Trials cost about a hundredth of the time, and the way back from them as much.
constexpr double rest_per_loss = 100;

}  // namespace

void Governor::begin(Phase phase) {
  phase_ = phase;
  runs_ = 0;
  seconds_ = warming_seconds_ = 0;
}

void Governor::record(double seconds) {
  if (phase_ == Phase::resting) {
    rest_seconds_ -= seconds;
    if (rest_seconds_ <= 0) begin(Phase::favourite);
    return;
  }
  if (++runs_ <= warming_runs) {
    warming_seconds_ += seconds;
    return;
  }
  seconds_ += seconds;
  const int timed = runs_ - warming_runs;
  if (phase_ == Phase::challenger) {
    const bool has_lost = seconds_ > timed_runs * favourite_seconds_;
    if (has_lost || timed == timed_runs) end_trial(seconds_ / timed);
  } else if (timed == timed_runs) {
    favourite_seconds_ = seconds_ / timed;
    challenger_ = (challenger_ + 1) % ways_;
    if (challenger_ == favourite_) challenger_ = (challenger_ + 1) % ways_;
    begin(Phase::challenger);
  }
}

void Governor::end_trial(double challenger_seconds) {
  // A new favourite may owe its win to one slow run of the old, so the next trial comes soon.
  const double loss = std::max(0.0, warming_seconds_ + seconds_ - runs_ * favourite_seconds_);
  rest_seconds_ = rest_per_loss * (loss + favourite_seconds_);
  if (challenger_seconds < favourite_seconds_) favourite_ = challenger_;
  begin(Phase::resting);
}

}  // namespace weft::cpu
