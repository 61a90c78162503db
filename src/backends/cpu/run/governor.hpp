// Chooses among ways to run a program that differ only in speed, by timing the runs that it makes anyway.
//
// Whether threads pay for a short program depends on the distance between cores and on what else the
// machine is doing, which no estimate knows.
#pragma once

namespace weft::cpu {

class Governor {
 public:
  /// Way 0 is the first favourite.
  explicit Governor(int ways) : ways_(ways) {}

  /// The way for the next run.
  int way() const { return phase_ == Phase::challenger ? challenger_ : favourite_; }
  /// How long that run took.
  void record(double seconds);

 private:
  enum class Phase { resting, favourite, challenger };

  void begin(Phase phase);
  void end_trial(double challenger_seconds);

  int ways_;
  Phase phase_ = Phase::favourite;
  int favourite_ = 0, challenger_ = 0;
  int runs_ = 0;
  double seconds_ = 0;            // in this phase
  double warming_seconds_ = 0;    // before those
  double rest_seconds_ = 0;       // until the next trial
  double favourite_seconds_ = 0;  // of one run
};

}  // namespace weft::cpu
