// Where a nest's conditions on its indices hold. A join, a padding and the gradient of a slice all compare an
// index with a bound. With the loops cut at those bounds, each piece reads one part plainly.
#pragma once

#include <optional>
#include <vector>

#include "ir/analysis.hpp"

namespace weft::cpu {

class Regions {
 public:
  /// Only the first `loops` of the domain will be cut.
  Regions(const ir::Operation& operation, int loops);

  /// constant + the sum of slopes[loop] * index.
  struct Linear {
    int64_t constant = 0;
    Shape slopes;

    Linear& add(const Linear& other, int64_t factor);
  };
  const std::optional<Linear>& linear(ir::ExprId id) const { return linear_[id]; }

  /// Where the pieces of a loop of the domain start, and then its extent.
  std::vector<int64_t> cuts(int loop) const;
  /// Whether it pays to cut the loop that is on the lanes, although each piece ends in a short block.
  bool cuts_lanes(int loop, int block_lanes) const;

  /// From now on, the loop's index is at least `first` and below `last`.
  void keep_within(int loop, int64_t first, int64_t last) { ranges_[loop] = {first, last - 1}; }
  ir::Range range(const Linear& value) const;
  /// For a bool, and for whether a padded read is inside its view along an axis. Nothing unless all indices
  /// agree.
  std::optional<bool> holds(ir::ExprId id) const;
  std::optional<bool> is_inside(const ir::Read& read, size_t axis) const;

 private:
  std::optional<Linear> find_linear(ir::ExprId id) const;
  std::optional<Linear> linear(const ir::Affine& affine) const;
  /// The second argument of a comparison less its first.
  std::optional<Linear> margin(const ir::Instruction& comparison) const;
  std::optional<bool> is_between(const std::optional<Linear>& value, int64_t low, int64_t high) const;
  void cut_at(const std::optional<Linear>& value, int64_t bound);

  const ir::Nest& nest_;
  bool may_skip_;  // false if that could leave an index unchecked
  std::vector<ir::Range> ranges_;
  std::vector<std::optional<Linear>> linear_;
  std::vector<std::vector<int64_t>> cuts_;  // with one for each condition, even where they coincide
};

}  // namespace weft::cpu
