// Sums of the loss and the metrics that stay on the device until somebody needs them.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "train/terms.hpp"

namespace weft::detail {

using Means = std::map<std::string, double>;

/// What the part of an epoch has added up.
struct EpochPart {
  /// By "TERM.NAME", such as "rows.loss". A term with a count also has "TERM_count.NAME" and
  /// "TERM_rows.NAME".
  std::map<std::string, double> sums;
  int64_t rows = 0;

  /// The loss and the metrics, as one batch of these rows would give them.
  Means means() const;
};

/// Each epoch adds to a slot of its own, so that many can pass in one launch.
class RunningMetrics {
 public:
  static constexpr int64_t slots = 64;

  /// Inside a step: adds the terms of a batch of that many rows. Without a `slot` they go to the first.
  void add(const Measured& measured, int64_t rows, const Tensor& slot = {});
  /// On the host: notes the rows that queued steps will add.
  void count(int64_t slot, int64_t rows) { open_rows_[slot] += rows; }

  /// Ends the epochs so far and empties their slots, without waiting.
  void close();
  /// The means of the closed epochs that have not been taken yet, in order. Waits if there are any.
  std::vector<Means> take();
  /// The mean loss so far in the latest open epoch, if there is one. Waits.
  std::optional<double> running_loss() const;
  /// All the sums of that epoch. Waits.
  EpochPart running() const;
  /// Counts what an earlier process added up towards the first epoch from now.
  void carry(EpochPart part) { carried_ = std::move(part); }
  /// Forgets everything.
  void clear();

 private:
  using Rows = std::array<int64_t, slots>;
  struct Closed {
    TensorDict sums;
    Rows rows;
    EpochPart carried;
  };

  void add_to(const std::string& key, const Tensor& value, double factor, const Tensor& slot);

  std::map<std::string, Variable> sums_;
  Rows open_rows_{};
  EpochPart carried_;
  std::vector<Closed> closed_;
};

}  // namespace weft::detail
