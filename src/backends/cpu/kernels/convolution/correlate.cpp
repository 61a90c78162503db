// The gradient of a convolution's weight, a block of output and input channels at a time.
//
// With enough output channels those are on the lanes. Otherwise the grid's positions are, in dot products.
// A small weight has too few blocks to share out, so fixed shares of the grid get sums of their own.
#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/interpreter/code.hpp"
#include "backends/cpu/kernels/convolution/grid.hpp"
#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/product_kernels.hpp"

namespace weft::cpu {
namespace {

class Correlation final : public Convolver {
 public:
  Correlation(const ConvolutionShape& shape, int threads)
      : shape_(shape),
        grid_(shape),
        kernels_(window_kernels(shape.dtype)),
        wide_kernels_(window_kernels(compute_type(shape.dtype))),
        pack_(product_kernels(compute_type(shape.dtype)).pack),
        size_(itemsize(compute_type(shape.dtype))),
        taps_(std::ssize(grid_.taps())),
        by_dots_(shape.outputs < 2 * kernels_.lanes && shape.outputs != kernels_.lanes) {
    cut(threads);
    for (int64_t i = 0; i < block_inputs_ * taps_; ++i) {
      const Grid::Tap& tap = grid_.taps()[i % taps_];
      input_offsets_.push_back(i / taps_ * input_channel() + tap.phase * input_row_ + tap.shift -
                               grid_.least_shift());
    }
    for (int64_t i = 0; i < block_outputs_; i += by_dots_ ? 1 : kernels_.lanes)
      output_offsets_.push_back(by_dots_ ? i * output_row_ : i);
    // Every block goes through every stretch, and a small block has little else to do there.
    constexpr int64_t most_listed = 1 << 18;
    for (int64_t i = 0; blocks() > 1 && grid_.size() <= most_listed && i < stretches(); ++i)
      find_stretch(i, listed_.emplace_back());
  }

  void run(const std::byte* input, const std::byte* output, std::byte* result) const override {
    std::byte* sums =
        shares_ == 1 ? result : scratch_memory(Scratch::shared, shares_ * shape_.weights() * size_);
    run_parts(parts_, [&](int part) {
      Worker worker(*this, input, output);
      const int64_t last = part_start(shares_ * blocks(), parts_, part + 1);
      for (int64_t job = part_start(shares_ * blocks(), parts_, part); job < last; ++job)
        worker.run(job / blocks(), job % blocks(), sums);
    });
    if (shares_ > 1) add_up(sums, shares_, shape_.weights(), shape_.dtype, result, parts_);
  }

  std::string describe() const override {
    return fmt::format("{} x {} channels of {} positions at a time{}, {} share(s), {} thread(s)",
                       block_outputs_, block_inputs_, stretch_, by_dots_ ? " in dot products" : "", shares_,
                       parts_);
  }

 private:
  // Where a stretch of the grid lies in each phase of the input, and in the output.
  struct Stretch {
    std::vector<RunList> input_runs;
    RunList output_runs;
    std::vector<Windowed::Term> terms;
  };

  class Worker {
   public:
    Worker(const Correlation& correlation, const std::byte* input, const std::byte* output)
        : c_(correlation), input_(input), output_(output) {
      const int64_t inputs = c_.block_inputs_ * c_.input_channel();
      const int64_t outputs = c_.block_outputs_ * c_.output_row_;
      const int64_t sums = c_.block_outputs_ * c_.sums_row_;
      inputs_ = scratch_memory(Scratch::own, (inputs + 2 * outputs + 2 * sums) * c_.size_);
      outputs_ = inputs_ + inputs * c_.size_;
      turned_outputs_ = outputs_ + outputs * c_.size_;
      sums_ = turned_outputs_ + outputs * c_.size_;
      turned_sums_ = sums_ + sums * c_.size_;
    }

    void run(int64_t share, int64_t block, std::byte* result) {
      const ConvolutionShape& shape = c_.shape_;
      const int64_t across = ceil_div(shape.inputs, c_.block_inputs_),
                    down = ceil_div(shape.outputs, c_.block_outputs_);
      const int64_t group = block / (across * down);
      const int64_t input = block % across * c_.block_inputs_,
                    output = block / across % down * c_.block_outputs_;
      input_count_ = std::min(c_.block_inputs_, shape.inputs - input);
      output_count_ = std::min(c_.block_outputs_, shape.outputs - output);
      const int64_t first_output = group * shape.outputs + output;

      std::fill_n(c_.by_dots_ ? sums_ : turned_sums_, c_.block_outputs_ * c_.sums_row_ * c_.size_,
                  std::byte{0});
      const int64_t last = part_start(c_.stretches(), c_.shares_, share + 1);
      for (int64_t i = part_start(c_.stretches(), c_.shares_, share); i < last; ++i) {
        if (c_.listed_.empty()) c_.find_stretch(i, found_);
        at_ = c_.listed_.empty() ? &found_ : &c_.listed_[i];
        if (at_->terms.empty()) continue;
        copy_inputs(group * shape.inputs + input);
        const std::byte* from = output_ + first_output * c_.grid_.output().channel * itemsize(shape.dtype);
        c_.by_dots_ ? add_dots(from) : add_products(from);
      }

      const Runs::Run run{share * shape.weights() + (first_output * shape.inputs + input) * c_.taps_, 0,
                          depth()};
      if (!c_.by_dots_)
        c_.pack_(turned_sums_, 1, c_.block_outputs_, output_count_, depth(), sums_, c_.sums_row_);
      (c_.shares_ == 1 ? c_.kernels_ : c_.wide_kernels_)
          .scatter(sums_, result, {{&run, 1}, 1, output_count_, shape.inputs * c_.taps_, c_.sums_row_});
    }

   private:
    int64_t depth() const { return input_count_ * c_.taps_; }

    void copy_inputs(int64_t channel) {
      std::byte* to = inputs_;
      for (size_t i = 0; i < at_->input_runs.size(); ++i) {
        const GridPlane& plane = c_.grid_.phases()[i];
        c_.kernels_.gather(
            input_ + channel * plane.channel * itemsize(c_.shape_.dtype), to,
            {at_->input_runs[i], plane.strides.back(), input_count_, plane.channel, c_.input_channel()},
            c_.input_row_);
        to += c_.input_row_ * c_.size_;
      }
    }

    void copy_outputs(const std::byte* from, int64_t zeros) {
      c_.kernels_.gather(from, outputs_,
                         {at_->output_runs, 1, output_count_, c_.grid_.output().channel, c_.output_row_},
                         zeros);
    }

    void add_dots(const std::byte* from) {
      copy_outputs(from, c_.output_row_);
      c_.kernels_.dots({outputs_, std::span(c_.output_offsets_).first(output_count_), inputs_,
                        std::span(c_.input_offsets_).first(depth()), at_->terms, sums_, c_.sums_row_, true});
    }

    void add_products(const std::byte* from) {
      constexpr int64_t most_terms = 128;
      copy_outputs(from, 0);
      const int64_t count = std::ssize(at_->terms), slice = ceil_div(count, ceil_div(count, most_terms));
      c_.pack_(outputs_, 1, c_.output_row_, count, output_count_, turned_outputs_, c_.block_outputs_);
      for (int64_t first = 0; first < count; first += slice) {
        c_.kernels_.multiply({inputs_, std::span(c_.input_offsets_).first(depth()), turned_outputs_,
                              std::span(c_.output_offsets_).first(ceil_div(output_count_, c_.kernels_.lanes)),
                              std::span(at_->terms).subspan(first, std::min(slice, count - first)),
                              turned_sums_, c_.block_outputs_, true});
      }
    }

    const Correlation& c_;
    const std::byte *input_, *output_;
    std::byte *inputs_, *outputs_, *turned_outputs_, *sums_, *turned_sums_;
    int64_t input_count_ = 0, output_count_ = 0;
    Stretch found_;
    const Stretch* at_ = nullptr;
  };

  void find_stretch(int64_t number, Stretch& stretch) const {
    const int64_t position = number * stretch_, first = position + grid_.least_shift();
    auto& [input_runs, runs, terms] = stretch;
    input_runs.resize(grid_.phases().size());
    for (size_t i = 0; i < input_runs.size(); ++i)
      grid_.find_runs(grid_.phases()[i], first, first + stretch_ + grid_.reach(), input_runs[i]);
    grid_.find_runs(grid_.output(), position, position + stretch_, runs);
    terms.clear();
    if (by_dots_) {
      std::vector<int64_t> starts;
      cover(runs, kernels_.lanes, starts);
      for (const int64_t start : starts) terms.push_back({start, start});
      return;
    }
    // Only the positions that have an output are copied, one after another.
    size_t joined = 0;
    for (const auto [array, start, count] : runs) {
      const bool runs_on = joined > 0 && runs[joined - 1].array + runs[joined - 1].count == array;
      if (!runs_on) runs[joined++] = {array, std::ssize(terms), 0};
      runs[joined - 1].count += count;
      for (int64_t i = 0; i < count; ++i) terms.push_back({start + i, std::ssize(terms) * block_outputs_});
    }
    runs.resize(joined);
  }

  int64_t input_channel() const { return std::ssize(grid_.phases()) * input_row_; }
  int64_t stretches() const { return ceil_div(grid_.size(), stretch_); }
  int64_t blocks() const {
    return shape_.groups * ceil_div(shape_.outputs, block_outputs_) * ceil_div(shape_.inputs, block_inputs_);
  }

  // Only the last line may depend on the threads.
  void cut(int threads) {
    constexpr int64_t most_depth = 576, most_planes = 128, shortest = 256, longest = 2048;
    constexpr int64_t wanted_jobs = 32;
    const int64_t phases = std::ssize(grid_.phases());
    const int64_t most_inputs = std::max<int64_t>(1, std::min(most_depth / taps_, most_planes / phases));
    block_inputs_ = ceil_div(shape_.inputs, ceil_div(shape_.inputs, most_inputs));
    block_outputs_ = by_dots_
                         ? shape_.outputs
                         : round_up(ceil_div(shape_.outputs, ceil_div(shape_.outputs, 64)), kernels_.lanes);
    const int64_t row_bytes = (block_inputs_ * phases + block_outputs_) * size_;
    const int64_t wanted =
        std::max(std::clamp(host_target().cache(0.5) / row_bytes, shortest, longest), grid_.reach());
    stretch_ = round_up(ceil_div(grid_.size(), ceil_div(grid_.size(), wanted)), kernels_.lanes);
    shares_ = std::clamp<int64_t>(wanted_jobs / blocks(), 1, ceil_div(stretches(), 2));
    if (shares_ > 8) shares_ -= shares_ % 8;
    stretch_ = round_up(ceil_div(grid_.size(), round_up(stretches(), shares_)), kernels_.lanes);
    input_row_ = buffer_row(stretch_ + grid_.reach(), kernels_.lanes);
    output_row_ = buffer_row(stretch_, kernels_.lanes);
    sums_row_ = buffer_row(block_inputs_ * taps_, kernels_.lanes);
    parts_ = static_cast<int>(std::min<int64_t>(threads, shares_ * blocks()));
  }

  ConvolutionShape shape_;
  Grid grid_;
  WindowKernels kernels_, wide_kernels_;
  decltype(ProductKernels::pack) pack_;
  int64_t size_, taps_;
  bool by_dots_;
  int64_t block_inputs_ = 0, block_outputs_ = 0, stretch_ = 0, shares_ = 1;
  int64_t input_row_ = 0, output_row_ = 0, sums_row_ = 0;
  std::vector<int64_t> input_offsets_, output_offsets_;
  std::vector<Stretch> listed_;  // all of them, or none
  int parts_ = 1;
};

}  // namespace

ConvolverPtr correlate(const ConvolutionShape& shape, int threads) {
  return std::make_unique<Correlation>(shape, threads);
}

void add_up(const std::byte* parts, int64_t count, int64_t length, DType dtype, std::byte* total,
            int threads) {
  const WindowKernels kernels = window_kernels(dtype);
  const int64_t vectors = ceil_div(length, kernels.lanes);
  threads = parts_for(4 * static_cast<double>(count * vectors), threads, host_target().costs);
  run_parts(threads, [&](int part) {
    const int64_t first = part_start(vectors, threads, part) * kernels.lanes;
    const int64_t last = std::min(part_start(vectors, threads, part + 1) * kernels.lanes, length);
    kernels.add_up(parts + first * itemsize(compute_type(dtype)), count, length, last - first,
                   total + first * itemsize(dtype));
  });
}

}  // namespace weft::cpu
