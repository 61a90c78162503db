#include "ir/depthwise.hpp"

#include <algorithm>

#include "ir/builder.hpp"

namespace weft::ir {
namespace {

using calls::Window;

class Depthwise {
 public:
  Depthwise(const calls::Convolution& c, DType dtype, bool channels_last)
      : c_(c),
        channels_last_(channels_last),
        taps_(sizes(&Window::taps)),
        image_{dtype, arranged(c.batch, c.groups, sizes(&Window::size))},
        result_{dtype, arranged(c.batch, c.groups, sizes(&Window::count))},
        weight_{dtype, with_channel(c.groups, taps_, false)} {
    weight_.shape.insert(weight_.shape.begin() + 1, 1);
  }

  // The output and the input's gradient, which differ in where a tap reads.
  Graph slide(bool forward) {
    const ValueId source = graph_.add_input(forward ? image_ : result_), weight = weight_by_taps();
    const Expr n = b_.loop(c_.batch);
    Expr channel = channels_last_ ? Expr() : b_.loop(c_.groups);
    const Exprs own = b_.loops(sizes(forward ? &Window::count : &Window::size));
    if (channels_last_) channel = b_.loop(c_.groups);
    const Exprs taps = b_.loops(taps_);
    Exprs places;
    Expr is_met = b_.integer(1, bool_);
    for (size_t axis = 0; axis < own.size(); ++axis) {
      const Window& window = c_.windows[axis];
      const Expr start = own[axis] + window.before - taps[axis] * window.dilation,
                 stride = b_.integer(window.stride);
      places.push_back(forward ? element(window, own[axis], taps[axis])
                               : apply(Op::floor_div, start, stride));
      if (!forward && window.stride > 1) is_met = is_met & (apply(Op::mod, start, stride) == 0);
    }
    const Expr term =
        b_.read(source, graph_.values[source], arranged(n, channel, places), {.padded = true}) *
        b_.read(weight, graph_.values[weight], with_channel(channel, taps), {with_channel(c_.groups, taps_)});
    return finished(arranged(n, channel, own), b_.reduce(Op::add, taps, select(is_met, term, 0.0)),
                    forward ? result_ : image_);
  }

  // The input's gradient where windows have strides. Each place within a stride meets only some of the taps,
  // and so has a shorter window of its own, without a stride.
  Graph spread() {
    const ValueId flow = graph_.add_input(result_), weight = weight_by_taps();
    const Expr n = b_.loop(c_.batch), channel = b_.loop(c_.groups);
    Exprs own, summed, places, taps;
    for (const Window& window : c_.windows) {
      const int64_t behind = (window.taps - 1 - window.before) / window.stride,
                    ahead = (window.stride - 1 + window.before) / window.stride;
      const Expr step = b_.loop(window.size / window.stride), within = b_.loop(window.stride);
      const Expr shift = summed.emplace_back(b_.loop(behind + 1 + ahead)) - behind;
      own.insert(own.end(), {step, within});
      places.push_back(step + shift);
      taps.push_back(within + window.before - shift * window.stride);
    }
    const Expr term = b_.read(flow, result_, arranged(n, channel, places), {.padded = true}) *
                      b_.read(weight, graph_.values[weight], with_channel(channel, taps),
                              {with_channel(c_.groups, taps_), true});
    return finished(arranged(n, channel, own), b_.reduce(Op::add, summed, term), image_);
  }

  // The weights are too few to share out, so a few rows or samples at a time first get sums of their own.
  Graph correlate() {
    const ValueId image = graph_.add_input(image_), flow = graph_.add_input(result_);
    Shape counts = sizes(&Window::count);
    // A GPU wants so many partial sums, although each then has fewer terms.
    constexpr int64_t wanted_sums = 1 << 19;
    const int64_t taps_in_all = element_count(taps_), rows = counts[0];
    const int64_t enough = std::clamp(result_.size() * taps_in_all / wanted_sums, taps_in_all,
                                      std::max<int64_t>(4 * taps_in_all, 128));
    counts[0] = least_divisor(rows, ceil_div(enough * rows, std::max<int64_t>(element_count(counts), 1)));
    const int64_t samples =
        least_divisor(c_.batch, ceil_div(enough, std::max<int64_t>(element_count(counts), 1)));
    const Shape parts{c_.batch / samples, rows / counts[0]};

    Exprs domain = b_.loops(parts), summed = b_.loops(counts);
    const Expr sample = b_.loop(samples), channel = b_.loop(c_.groups), n = domain[0] * samples + sample;
    const Exprs taps = b_.loops(taps_);
    Exprs windows = summed, places;
    windows[0] = domain[1] * counts[0] + windows[0];
    for (size_t axis = 0; axis < taps.size(); ++axis)
      places.push_back(element(c_.windows[axis], windows[axis], taps[axis]));
    const Expr term = b_.read(image, image_, arranged(n, channel, places), {.padded = true}) *
                      b_.read(flow, result_, arranged(n, channel, windows));
    summed.insert(summed.begin(), sample);
    for (const Expr index : with_channel(channel, taps)) domain.push_back(index);
    Type table{term.dtype(), with_channel(c_.groups, taps_)};
    table.shape.insert(table.shape.begin(), element_count(parts));
    const ValueId partial = graph_.add(b_.finish(domain, {b_.reduce(Op::add, summed, term)}, {table}))[0];

    Exprs at = with_channel(channel, taps);
    at.insert(at.begin(), b_.loop(table.shape[0]));
    const Type sums{weight_.dtype, with_channel(c_.groups, taps_)};
    const ValueId total = graph_.add(b_.finish(
        with_channel(channel, taps),
        {b_.cast(b_.reduce(Op::add, {at[0]}, b_.read(partial, table, at)), sums.dtype)}, {sums}))[0];
    return finished(with_channel(channel, taps, false), b_.read(total, sums, with_channel(channel, taps)),
                    weight_);
  }

 private:
  static Expr element(const Window& window, Expr position, Expr tap) {
    return position * window.stride + tap * window.dilation - window.before;
  }

  static int64_t least_divisor(int64_t number, int64_t from) {
    while (from < number && number % from != 0) ++from;
    return std::max<int64_t>(std::min(from, number), 1);
  }

  Shape sizes(int64_t Window::* extent) const {
    Shape found;
    for (const Window& window : c_.windows) found.push_back(window.*extent);
    return found;
  }

  template <class T>
  std::vector<T> with_channel(T channel, std::vector<T> others, std::optional<bool> last = {}) const {
    others.insert(last.value_or(channels_last_) ? others.end() : others.begin(), channel);
    return others;
  }

  template <class T>
  std::vector<T> arranged(T sample, T channel, const std::vector<T>& others) const {
    std::vector<T> all = with_channel(channel, others);
    all.insert(all.begin(), sample);
    return all;
  }

  // The second input, with its channels where the image has them. `after` keeps that copy from being read
  // through.
  ValueId weight_by_taps() {
    const ValueId weight = graph_.add_input(weight_);
    if (!channels_last_) return weight;
    const Exprs i = b_.loops(Shape{element_count(taps_), c_.groups});
    const Expr value = b_.read(weight, weight_, {i[1], i[0]}, {Shape{c_.groups, element_count(taps_)}});
    return graph_.add(b_.finish(i, {apply(Op::after, value, b_.integer(1, bool_))},
                                {{value.dtype(), with_channel(c_.groups, taps_)}}))[0];
  }

  Graph finished(const Exprs& domain, Expr value, const Type& type) {
    graph_.outputs = graph_.add(b_.finish(domain, {value}, {type}));
    return std::move(graph_);
  }

  const calls::Convolution& c_;
  bool channels_last_;
  Shape taps_;
  Type image_, result_, weight_;
  Graph graph_;
  Builder b_;
};

}  // namespace

Graph depthwise_graph(const calls::Convolution& convolution, DType dtype, bool channels_last) {
  using Result = calls::Convolution::Result;
  Depthwise depthwise(convolution, dtype, channels_last);
  const auto has_stride = [](const Window& window) { return window.stride > 1; };
  const auto is_regular = [](const Window& window) {
    return window.dilation == 1 && window.size % window.stride == 0 && window.before >= 0 &&
           window.before < window.taps;
  };
  if (channels_last && convolution.result == Result::input &&
      std::ranges::any_of(convolution.windows, has_stride) &&
      std::ranges::all_of(convolution.windows, is_regular))
    return depthwise.spread();
  return convolution.result == Result::weight ? depthwise.correlate()
                                              : depthwise.slide(convolution.result == Result::output);
}

}  // namespace weft::ir
