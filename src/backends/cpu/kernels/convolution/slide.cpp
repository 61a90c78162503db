// A convolution's output, or its input's gradient. The grid's positions are on the lanes, and each weight is
// spread over them.
#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/interpreter/code.hpp"
#include "backends/cpu/kernels/convolution/grid.hpp"
#include "backends/cpu/run/threads.hpp"

namespace weft::cpu {
namespace {

class Slide final : public Convolver {
 public:
  Slide(const ConvolutionShape& shape, int threads)
      : shape_(shape),
        grid_(shape),
        kernels_(window_kernels(shape.dtype)),
        is_forward_(shape.result == ConvolutionShape::Result::output),
        sources_(is_forward_ ? grid_.phases() : std::vector{grid_.output()}),
        channels_(is_forward_ ? shape.inputs : shape.outputs),
        rows_(is_forward_ ? shape.outputs : shape.inputs),
        size_(itemsize(compute_type(shape.dtype))),
        first_shift_(is_forward_ ? grid_.least_shift() : -grid_.greatest_shift()) {
    cut(threads);
    const int64_t taps = std::ssize(grid_.taps());
    channel_weights_ = is_forward_ ? taps : shape.inputs * taps;
    for (int64_t row = 0; row < rows_; ++row)
      row_offsets_.push_back(row * (is_forward_ ? shape.inputs : 1) * taps);
    for (int64_t i = 0; i < (is_forward_ ? 1 : std::ssize(grid_.phases())); ++i) add_target(i);
    // A link of a chain runs many times, on few stretches.
    constexpr int64_t most_listed = 8;
    if (const int64_t count = ceil_div(grid_.size(), stretch_); count <= most_listed) {
      for (int64_t i = 0; i < count; ++i) find_stretch(i, listed_.emplace_back());
    }
  }

  void run(const std::byte* source, const std::byte* weight, std::byte* result) const override {
    if (is_half(shape_.dtype)) weight = widened(weight);
    if (!is_forward_ && std::ssize(grid_.phases()) < shape_.all(&ConvolutionShape::Axis::stride))
      clear(result);
    run_parts(parts_, [&](int part) {
      Worker(*this, source, weight, result)
          .run(part_start(units(), parts_, part), part_start(units(), parts_, part + 1));
    });
  }

  std::string describe() const override {
    return fmt::format("{} channels of {} positions at a time, {} thread(s)", block_rows_, stretch_, parts_);
  }

 private:
  // A plane of the result, with the terms of as many channels as a panel can keep near the core.
  struct Target {
    GridPlane plane;
    std::vector<Windowed::Term> terms;
    int64_t taps = 0, channels = 0;
  };

  // Where a stretch of the grid lies in each source and each target.
  struct Stretch {
    std::vector<RunList> source_runs, target_runs;
    std::vector<std::vector<int64_t>> columns;
  };

  class Worker {
   public:
    Worker(const Slide& slide, const std::byte* source, const std::byte* weight, std::byte* result)
        : s_(slide),
          source_(source),
          weight_(weight),
          result_(result),
          sums_(scratch_memory(
              Scratch::own, (s_.block_rows_ * s_.sums_row_ + s_.channels_ * s_.copy_channel()) * s_.size_)),
          copy_(sums_ + s_.block_rows_ * s_.sums_row_ * s_.size_) {}

    void run(int64_t first, int64_t last) {
      const int64_t blocks = ceil_div(s_.rows_, s_.block_rows_), groups = s_.shape_.groups;
      for (int64_t unit = first; unit < last; ++unit) {
        const int64_t group = unit / blocks % groups;
        if (unit == first || unit % (blocks * groups) == 0) move_to(unit / (blocks * groups));
        if (unit == first || unit % blocks == 0) copy_source(group);
        for (size_t i = 0; i < s_.targets_.size(); ++i) sum_block(i, group, unit % blocks * s_.block_rows_);
      }
    }

   private:
    void move_to(int64_t stretch) {
      if (s_.listed_.empty()) s_.find_stretch(stretch, found_);
      at_ = s_.listed_.empty() ? &found_ : &s_.listed_[stretch];
    }

    void copy_source(int64_t group) {
      for (size_t i = 0; i < at_->source_runs.size(); ++i) {
        const GridPlane& plane = s_.sources_[i];
        s_.kernels_.gather(
            source_ + group * s_.channels_ * plane.channel * itemsize(s_.shape_.dtype),
            copy_ + i * s_.copy_row_ * s_.size_,
            {at_->source_runs[i], plane.strides.back(), s_.channels_, plane.channel, s_.copy_channel()},
            s_.copy_row_);
      }
    }

    void sum_block(size_t i, int64_t group, int64_t row) {
      const Target& target = s_.targets_[i];
      const int64_t rows = std::min(s_.block_rows_, s_.rows_ - row);
      const int64_t first_weight = group * (s_.shape_.weights() / s_.shape_.groups);
      for (int64_t channel = 0; channel < s_.channels_; channel += target.channels) {
        const int64_t terms = std::min(target.channels, s_.channels_ - channel) * target.taps;
        s_.kernels_.multiply({.a = weight_ + (first_weight + channel * s_.channel_weights_) * s_.size_,
                              .rows = std::span(s_.row_offsets_).subspan(row, rows),
                              .b = copy_ + channel * s_.copy_channel() * s_.size_,
                              .columns = at_->columns[i],
                              .terms = std::span(target.terms).first(terms),
                              .c = sums_,
                              .c_row = s_.sums_row_,
                              .accumulate = channel > 0});
      }
      const GridPlane& plane = target.plane;
      s_.kernels_.scatter(sums_,
                          result_ + (group * s_.rows_ + row) * plane.channel * itemsize(s_.shape_.dtype),
                          {at_->target_runs[i], plane.strides.back(), rows, plane.channel, s_.sums_row_});
    }

    const Slide& s_;
    const std::byte *source_, *weight_;
    std::byte* result_;
    Stretch found_;
    const Stretch* at_ = nullptr;
    std::byte *sums_, *copy_;
  };

  void find_stretch(int64_t number, Stretch& stretch) const {
    const int64_t position = number * stretch_, start = position + first_shift_;
    stretch.source_runs.resize(sources_.size());
    stretch.target_runs.resize(targets_.size());
    stretch.columns.resize(targets_.size());
    for (size_t i = 0; i < sources_.size(); ++i)
      grid_.find_runs(sources_[i], start, start + stretch_ + grid_.reach(), stretch.source_runs[i]);
    for (size_t i = 0; i < targets_.size(); ++i) {
      grid_.find_runs(targets_[i].plane, position, position + stretch_, stretch.target_runs[i]);
      cover(stretch.target_runs[i], kernels_.lanes, stretch.columns[i]);
    }
  }

  int64_t copy_channel() const { return std::ssize(sources_) * copy_row_; }
  int64_t units() const {
    return ceil_div(grid_.size(), stretch_) * shape_.groups * ceil_div(rows_, block_rows_);
  }

  void cut(int threads) {
    constexpr int64_t shortest = 512, longest = 2048, most_rows = 96, fewest_rows = 12;
    const int64_t row_bytes = (channels_ * std::ssize(sources_) + std::min(rows_, most_rows)) * size_;
    const int64_t wanted =
        std::max(std::clamp(host_target().cache(0.75) / row_bytes, shortest, longest), grid_.reach());
    int64_t stretches = ceil_div(grid_.size(), wanted);
    if (stretches > threads) stretches = round_up(stretches, threads);
    stretch_ = round_up(ceil_div(grid_.size(), stretches), 4 * kernels_.lanes);
    for (int64_t blocks = ceil_div(rows_, most_rows);; ++blocks) {
      block_rows_ = round_up(ceil_div(rows_, blocks), 6);
      if (units() % threads == 0 || units() > 8 * threads || block_rows_ <= fewest_rows) break;
    }
    parts_ = static_cast<int>(std::min<int64_t>(threads, units()));
    sums_row_ = buffer_row(stretch_, kernels_.lanes);
    copy_row_ = buffer_row(stretch_ + grid_.reach(), kernels_.lanes);
  }

  void add_target(int64_t phase) {
    constexpr int64_t most_terms = 256, most_channels = 64;
    Target& target = targets_.emplace_back(Target{is_forward_ ? grid_.output() : grid_.phases()[phase]});
    for (int64_t i = 0; i < std::ssize(grid_.taps()); ++i) {
      const Grid::Tap& tap = grid_.taps()[i];
      if (is_forward_) target.terms.push_back({i, tap.phase * copy_row_ + tap.shift - first_shift_});
      if (!is_forward_ && tap.phase == phase) target.terms.push_back({i, -tap.shift - first_shift_});
    }
    target.taps = std::ssize(target.terms);
    const int64_t most = std::clamp<int64_t>(most_terms / target.taps, 1, most_channels);
    target.channels = ceil_div(channels_, ceil_div(channels_, most));
    for (int64_t i = target.taps; i < target.channels * target.taps; ++i) {
      const auto [a, b] = target.terms[i - target.taps];
      target.terms.push_back({a + channel_weights_, b + copy_channel()});
    }
  }

  const std::byte* widened(const std::byte* weight) const {
    const int64_t vectors = ceil_div(shape_.weights(), kernels_.lanes);
    std::byte* wide = scratch_memory(Scratch::shared, vectors * kernels_.lanes * size_);
    run_parts(parts_, [&](int part) {
      const int64_t first = part_start(vectors, parts_, part) * kernels_.lanes;
      const int64_t last = std::min(part_start(vectors, parts_, part + 1) * kernels_.lanes, shape_.weights());
      const Runs::Run run{first, first, last - first};
      kernels_.gather(weight, wide, {{&run, 1}}, 0);
    });
    return wide;
  }

  // For the elements that no window covers.
  void clear(std::byte* result) const {
    const int64_t bytes = shape_.batch * grid_.phases()[0].strides[0] * itemsize(shape_.dtype);
    run_parts(parts_, [&](int part) {
      std::fill(result + part_start(bytes, parts_, part), result + part_start(bytes, parts_, part + 1),
                std::byte{0});
    });
  }

  ConvolutionShape shape_;
  Grid grid_;
  WindowKernels kernels_;
  bool is_forward_;
  std::vector<GridPlane> sources_;
  int64_t channels_, rows_;  // of one group, in the source and in the result
  int64_t size_;             // of a sum
  int64_t first_shift_;
  int64_t channel_weights_ = 0;  // from one channel of the source to the next
  std::vector<int64_t> row_offsets_;
  std::vector<Target> targets_;
  std::vector<Stretch> listed_;  // all of them, or none
  int64_t stretch_ = 0, block_rows_ = 0, sums_row_ = 0, copy_row_ = 0;
  int parts_ = 1;
};

}  // namespace

ConvolverPtr slide_weights(const ConvolutionShape& shape, int threads) {
  return std::make_unique<Slide>(shape, threads);
}

}  // namespace weft::cpu
