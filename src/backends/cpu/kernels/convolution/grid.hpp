// Lays a convolution's images out so that each tap is one shift of a flat position.
//
// A channel's rows, and then its samples, follow each other with just enough zeros between them for the
// padding. With a stride, the input is dealt into phases, each a plane of its own. Then for every position q:
//
//   output[q] = sum(tap: weight[tap] * phase[tap.phase][q + tap.shift])
//
// Kernels copy only the stretch of the grid that they are working on.
#pragma once

#include <vector>

#include "backends/cpu/kernels/convolution/shape.hpp"
#include "backends/cpu/simd/window_kernels.hpp"

namespace weft::cpu {

/// The elements of an array that lie on the grid. Both lists start with the samples.
struct GridPlane {
  Shape extents, strides;
  int64_t offset = 0;
  int64_t channel = 0;  // the stride
};
using RunList = std::vector<Runs::Run>;

class Grid {
 public:
  explicit Grid(const ConvolutionShape& shape);

  struct Tap {
    int64_t phase, shift;
  };
  const std::vector<Tap>& taps() const { return taps_; }
  /// Those that some tap reads.
  const std::vector<GridPlane>& phases() const { return phases_; }
  const GridPlane& output() const { return output_; }
  int64_t size() const { return element_count(pitches_); }
  int64_t least_shift() const { return least_shift_; }
  int64_t greatest_shift() const { return greatest_shift_; }
  int64_t reach() const { return greatest_shift_ - least_shift_; }

  /// The plane's elements at positions from `first` up to `last`, for a buffer that starts at `first`.
  void find_runs(const GridPlane& plane, int64_t first, int64_t last, RunList& runs) const;

 private:
  Shape pitches_;
  std::vector<Tap> taps_;
  std::vector<GridPlane> phases_;
  GridPlane output_;
  int64_t least_shift_ = 0, greatest_shift_ = 0;
};

/// Where vectors start that cover the runs and do not overlap.
void cover(const RunList& runs, int lanes, std::vector<int64_t>& starts);

/// Room for this many elements and a vector more. An odd number of vectors spreads rows over the cache's
/// sets.
constexpr int64_t buffer_row(int64_t elements, int lanes) {
  return ((ceil_div(elements, lanes) + 1) | 1) * lanes;
}

}  // namespace weft::cpu
