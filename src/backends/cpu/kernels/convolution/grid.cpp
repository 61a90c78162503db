#include "backends/cpu/kernels/convolution/grid.hpp"

#include <algorithm>
#include <map>

namespace weft::cpu {
namespace {

using Axis = ConvolutionShape::Axis;

Grid::Tap tap_along(const Axis& axis, int64_t tap) {
  const int64_t element = tap * axis.dilation - axis.before;
  const int64_t phase = (element % axis.stride + axis.stride) % axis.stride;
  return {phase, (element - phase) / axis.stride};
}

GridPlane whole_plane(const ConvolutionShape& shape, int64_t channels, int64_t Axis::* extent) {
  GridPlane plane{.extents = {shape.batch}, .channel = shape.all(extent)};
  for (const Axis& axis : shape.windows) plane.extents.push_back(axis.*extent);
  plane.strides = row_major_strides(plane.extents);
  plane.strides[0] *= shape.groups * channels;
  return plane;
}

GridPlane phase_plane(const ConvolutionShape& shape, const Shape& phases) {
  GridPlane plane = whole_plane(shape, shape.inputs, &Axis::size);
  for (size_t i = 0; i < phases.size(); ++i) {
    plane.extents[i + 1] =
        ceil_div(std::max<int64_t>(shape.windows[i].size - phases[i], 0), shape.windows[i].stride);
    plane.offset += phases[i] * plane.strides[i + 1];
    plane.strides[i + 1] *= shape.windows[i].stride;
  }
  return plane;
}

}  // namespace

Grid::Grid(const ConvolutionShape& shape)
    : pitches_{shape.batch}, output_(whole_plane(shape, shape.outputs, &Axis::count)) {
  // A shift off either end of a row must land among the zeros, from the output's side and from the input's.
  for (const Axis& axis : shape.windows) {
    pitches_.push_back(
        std::max(ceil_div(axis.size, axis.stride) - std::min<int64_t>(tap_along(axis, 0).shift, 0),
                 axis.count + std::max<int64_t>(tap_along(axis, axis.taps - 1).shift, 0)));
  }
  const Shape strides = row_major_strides(pitches_);
  std::map<Shape, int64_t> numbers;
  for (int64_t tap = 0; tap < shape.all(&Axis::taps); ++tap) {
    Shape phases(shape.windows.size());
    int64_t shift = 0;
    for (int64_t i = std::ssize(phases) - 1, rest = tap; i >= 0; rest /= shape.windows[i--].taps) {
      const Tap own = tap_along(shape.windows[i], rest % shape.windows[i].taps);
      phases[i] = own.phase;
      shift += own.shift * strides[i + 1];
    }
    const auto [known, is_new] = numbers.emplace(phases, phases_.size());
    if (is_new) phases_.push_back(phase_plane(shape, phases));
    taps_.push_back({known->second, shift});
  }
  least_shift_ = taps_.front().shift;
  greatest_shift_ = taps_.back().shift;
}

void Grid::find_runs(const GridPlane& plane, int64_t first, int64_t last, RunList& runs) const {
  runs.clear();
  const size_t inner = pitches_.size() - 1;
  const int64_t pitch = pitches_[inner], step = plane.strides[inner];
  int64_t row = std::max<int64_t>(first, 0) / pitch;
  Shape index(inner);
  for (int64_t i = std::ssize(index) - 1, rest = row; i >= 0; rest /= pitches_[i--])
    index[i] = i == 0 ? rest : rest % pitches_[i];
  for (; row * pitch < last && index[0] < pitches_[0]; ++row) {
    bool is_inside = true;
    int64_t offset = plane.offset;
    for (size_t i = 0; i < inner; ++i) {
      is_inside &= index[i] < plane.extents[i];
      offset += index[i] * plane.strides[i];
    }
    const int64_t from = std::max(first, row * pitch);
    const int64_t count = std::min(last, row * pitch + plane.extents[inner]) - from;
    if (is_inside && count > 0) runs.push_back({offset + (from - row * pitch) * step, from - first, count});
    for (size_t i = inner - 1; ++index[i] == pitches_[i] && i > 0; --i) index[i] = 0;
  }
}

void cover(const RunList& runs, int lanes, std::vector<int64_t>& starts) {
  starts.clear();
  int64_t next = 0;
  for (const Runs::Run& run : runs) {
    for (next = std::max(next, run.buffer); next < run.buffer + run.count; next += lanes)
      starts.push_back(next);
  }
}

}  // namespace weft::cpu
