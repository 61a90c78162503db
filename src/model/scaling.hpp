// Brings features to mean 0 and variance 1, and notices values that are unlike those of the training data.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>

namespace weft::model {

struct Range {
  double low = 0;
  double high = 0;
  double typical = 0;  // about the geometric mean of the sizes that are not 0, which outliers hardly move
};

struct Scale {
  double mean = 0;
  double deviation = 1;        // 0 for a feature that was constant, and so says nothing
  std::optional<Range> range;  // not for flags, nor in a model of format 1

  /// A missing value, NaN, becomes the mean.
  float apply(double value) const {
    return deviation == 0 || std::isnan(value) ? 0.0f : static_cast<float>((value - mean) / deviation);
  }
  double undo(float value) const { return mean + deviation * value; }
};

/// Sums about the first value, so that a large offset costs no precision.
class Moments {
 public:
  /// Skips NaN.
  void add(double value) {
    if (std::isnan(value)) return;
    if (count_ == 0) origin_ = value;
    count_ += 1;
    sum_ += value - origin_;
    squares_ += (value - origin_) * (value - origin_);
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
    // The bits of a positive number grow as its logarithm does.
    bits_ += static_cast<double>(std::bit_cast<int64_t>(std::abs(value)));
    nonzero_ += value != 0 ? 1 : 0;
  }

  int64_t nonzero() const { return nonzero_; }

  /// Without a range if there was no value.
  Scale scale() const {
    if (count_ == 0) return {0, 0};
    const double shift = sum_ / count_;
    const auto typical = static_cast<int64_t>(bits_ / static_cast<double>(std::max<int64_t>(nonzero_, 1)));
    return {origin_ + shift, std::sqrt(std::fmax(0, squares_ / count_ - shift * shift)),
            Range{low_, high_, std::bit_cast<double>(typical)}};
  }

 private:
  double origin_ = 0, count_ = 0, sum_ = 0, squares_ = 0, low_ = INFINITY, high_ = -INFINITY, bits_ = 0;
  int64_t nonzero_ = 0;
};

/// Whether some values lie far outside the training range, or all are far smaller than is usual there, as
/// after a change of units.
bool is_far(const Scale& trained, const Moments& given);

/// The words that follow the feature's name in a warning.
std::string describe_far(const Scale& trained, const Moments& given);

/// Past this, sums of squares could overflow.
inline constexpr double max_magnitude = 1e100;

}  // namespace weft::model
