// Pooling is separable, so it works along one axis at a time. The last axis goes first: a tie then goes to
// the first element in row-major order.
#include "weft/nn/pooling.hpp"

#include <limits>

#include "core/check.hpp"
#include "nn/module_state.hpp"
#include "nn/spatial.hpp"
#include "tensor/call.hpp"

namespace weft::nn {
namespace {

using detail::per_axis;
using detail::sizes_text;
using detail::TensorNest;
using detail::Window;
using ir::Expr;
using ir::Op;

using Statistic = ir::calls::Pooling::Statistic;

/// The pooling of one axis, in the view (samples, outer, size, inner). With the samples apart, a GPU's
/// block can take some of them through several layers.
struct Pool {
  Statistic statistic;
  Window window;
  bool is_adaptive = false;  // window i is then [floor(i * size / count), ceil((i + 1) * size / count))
  int64_t samples = 1, outer = 1, inner = 1;

  Shape input_view() const { return {samples, outer, window.size, inner}; }
  Shape output_view() const { return {samples, outer, window.count, inner}; }

  Expr start(Expr i) const {
    return is_adaptive ? ir::apply(Op::floor_div, i * window.size, i.like(window.count))
                       : i * window.stride - window.before;
  }
  Expr end(Expr i) const {
    return is_adaptive
               ? ir::apply(Op::floor_div, (i + 1) * window.size + (window.count - 1), i.like(window.count))
               : start(i) + window.span();
  }
  bool stays_inside(int64_t margin = 0) const {
    return !is_adaptive && window.before <= margin &&
           (window.count - 1) * window.stride + window.span() - window.before <= window.size + margin;
  }

  /// What the mean of window i divides by.
  Expr divisor(Expr i, DType dtype) const {
    const int64_t margin = statistic == Statistic::mean_with_padding ? window.before : 0;
    if (stays_inside(margin)) return i.builder->real(static_cast<double>(window.taps), dtype);
    const Expr last = ir::apply(Op::min, end(i), i.like(window.size + margin));
    return cast(last - ir::apply(Op::max, start(i), i.like(-margin)), dtype);
  }
};

/// A nest over the windows.
struct WindowNest : TensorNest {
  WindowNest(const Pool& windows, const Tensor& values)
      : TensorNest("pooling"), pool(windows), input(values), domain(loops(pool.output_view())) {}

  Expr position(Expr tap) const { return pool.start(domain[2]) + tap * pool.window.dilation; }
  Expr value(Expr tap) {
    return at(input, {domain[0], domain[1], position(tap), domain[3]}, {pool.input_view(), true});
  }
  Expr inside(Expr tap) {
    if (pool.stays_inside()) return integer(1, bool_);
    if (pool.is_adaptive) return position(tap) < pool.end(domain[2]);
    return (position(tap) >= 0) & (position(tap) < pool.window.size);
  }

  const Pool& pool;
  const Tensor& input;
  ir::Exprs domain;
};

Tensor pooled(const Pool& pool, const Tensor& input, const Shape& shape) {
  WindowNest nest(pool, input);
  const Expr tap = nest.loop(pool.window.taps);
  const Expr value = nest.value(tap);
  if (pool.statistic == Statistic::maximum) {
    const Expr candidate = select(nest.inside(tap), value, -std::numeric_limits<double>::infinity());
    return nest.run(nest.domain, nest.reduce(Op::max, {tap}, candidate), {input.dtype(), shape});
  }
  const Expr total =
      nest.reduce(Op::add, {tap}, pool.is_adaptive ? select(nest.inside(tap), value, 0.0) : value);
  return nest.run(nest.domain, total / pool.divisor(nest.domain[2], total.dtype()), {input.dtype(), shape});
}

/// The first tap of each window that holds its maximum.
Tensor winners(const Pool& pool, const Tensor& input, const Tensor& maxima) {
  WindowNest nest(pool, input);
  const Expr maximum = nest.at(maxima, nest.domain, {pool.output_view()});
  const auto better = [&](Expr tap, Expr otherwise) {
    const Expr value = nest.value(tap);
    return select(nest.inside(tap) & ((value == maximum) | (value != value)), cast(tap, otherwise.dtype()),
                  otherwise);
  };
  // CPUs select among floats faster, and float32 counts exactly as far as this.
  constexpr int64_t most_exact = 1 << 24;
  Expr winner = cast(nest.integer(pool.window.taps - 1), pool.window.taps <= most_exact ? float32 : int64);
  // Without a reduction, a short window fuses with the gradient and need not read its last tap.
  constexpr int64_t most_unrolled = 4;
  if (pool.window.taps <= most_unrolled) {
    for (int64_t tap = pool.window.taps - 2; tap >= 0; --tap) winner = better(nest.integer(tap), winner);
  } else {
    const Expr tap = nest.loop(pool.window.taps);
    winner = nest.reduce(Op::min, {tap}, better(tap, winner));
  }
  // Where windows overlap, the table is stored until the backward pass.
  if (pool.window.span() > pool.window.stride && pool.window.taps <= UINT8_MAX) winner = cast(winner, uint8);
  return nest.run(nest.domain, winner, {winner.dtype(), pool.output_view()});
}

Tensor pool_gradient(const Pool& pool, const Tensor& input, const Tensor& output, const Tensor& cotangent) {
  detail::Fold fold("pooling");
  const Expr sample = fold.plain_axis(pool.samples), outer = fold.plain_axis(pool.outer);
  const auto [window, tap] = fold.folded_axis(pool.window);
  const ir::Exprs source{sample, outer, window, fold.plain_axis(pool.inner)};
  const Expr flow = fold.nest.at(cotangent, source, {pool.output_view(), true});
  if (pool.statistic == Statistic::maximum) {
    Expr winner = fold.nest.at(winners(pool, input, output), source, {.padded = true});
    if (winner.dtype() == uint8) winner = cast(winner, int32);
    return fold.sum(select(winner == cast(tap, winner.dtype()), flow, 0.0), detail::type_of(input));
  }
  const Expr share = flow / ir::apply(Op::max, pool.divisor(window, flow.dtype()), flow.like(1));
  return fold.sum(select((tap >= 0) & (tap < pool.window.taps), share, 0.0), detail::type_of(input));
}

Tensor pool_axis(Pool pool, const Tensor& input, int64_t axis) {
  Shape shape = input.shape();
  shape[axis] = pool.window.count;
  pool.samples = shape[0];
  pool.outer = element_count(std::span(shape).subspan(1, axis - 1));
  pool.inner = element_count(std::span(shape).subspan(axis + 1));
  const bool is_maximum = pool.statistic == Statistic::maximum;
  if (pool.is_adaptive && !is_maximum) return pooled(pool, input, shape);
  if (pool.is_adaptive) {
    const Tensor taps = winners(pool, input, pooled(pool, input, shape));
    TensorNest nest("pooling");
    const ir::Exprs i = nest.loops(pool.output_view());
    const Expr position = pool.start(i[2]) + cast(nest.at(taps, i), int64);
    return nest.run(i, nest.at(input, {i[0], i[1], position, i[3]}, {pool.input_view(), true}),
                    {input.dtype(), shape});
  }
  // The derived gradient would share ties, and divide by the stride for each element.
  const auto define = [&](const Tensors& inputs) { return Tensors{pooled(pool, inputs[0], shape)}; };
  const auto vjp = [pool, axis](const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents,
                                const std::vector<bool>& /*wanted*/) {
    const auto define_gradient = [&](const Tensors& all) {
      return Tensors{pool_gradient(pool, all[0], all[1], all[2])};
    };
    const Tensors operands{inputs[0], outputs[0], cotangents[0]};
    if (pool.statistic != Statistic::maximum) return define_gradient(operands);
    return detail::call({ir::calls::Pooling{pool.statistic, axis, pool.window, true}, define_gradient},
                        operands);
  };
  return detail::call({ir::calls::Pooling{pool.statistic, axis, pool.window}, define, {vjp}}, {input})[0];
}

/// The windows, as far as they do not depend on the input.
std::vector<Window> windows_of(std::string_view function, int64_t rank, const Sizes& kernel_size,
                               const functional::MaxPoolOptions& options) {
  const Shape taps = per_axis(function, "kernel_size", kernel_size, rank, 1);
  const Shape stride =
      options.stride.values.empty() ? taps : per_axis(function, "stride", options.stride, rank, 1);
  const Shape padding = per_axis(function, "padding", options.padding, rank, 0);
  const Shape dilation = per_axis(function, "dilation", options.dilation, rank, 1);
  std::vector<Window> windows;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (padding[axis] > taps[axis] / 2) {
      fail<ValueError>("{}: padding may be at most half of kernel_size {}, but it is {}.", function,
                       sizes_text(kernel_size), sizes_text(options.padding));
    }
    windows.push_back({0, taps[axis], stride[axis], dilation[axis], padding[axis]});
  }
  return windows;
}

Tensor pool(std::string_view function, int64_t rank, Statistic statistic, const Tensor& input,
            const Sizes& kernel_size, const functional::MaxPoolOptions& options) {
  std::vector<Window> windows = windows_of(function, rank, kernel_size, options);
  detail::check_spatial(function, input, rank);
  Tensor result = input;
  for (int64_t axis = input.ndim() - 1; !windows.empty(); --axis, windows.pop_back()) {
    Window& window = windows.back();
    window.size = input.shape()[axis];
    const int64_t padding = 2 * window.before + (options.ceil_mode ? window.stride - 1 : 0);
    detail::check_fits(function, input, window, padding);
    // The last window must start before the padding does.
    window.count = std::min((window.size + padding - window.span()) / window.stride + 1,
                            ceil_div(window.size + window.before, window.stride));
    result = pool_axis({statistic, window}, result, axis);
  }
  return result;
}

functional::MaxPoolOptions geometry(const functional::AvgPoolOptions& options) {
  return {options.stride, options.padding, 1, options.ceil_mode};
}

Tensor average(std::string_view function, int64_t rank, const Tensor& input, const Sizes& kernel_size,
               const functional::AvgPoolOptions& options) {
  return pool(function, rank, options.count_include_pad ? Statistic::mean_with_padding : Statistic::mean,
              input, kernel_size, geometry(options));
}

Tensor adapt(std::string_view function, int64_t rank, Statistic statistic, const Tensor& input,
             const Sizes& output_size) {
  const Shape counts = per_axis(function, "output_size", output_size, rank, 1);
  detail::check_spatial(function, input, rank);
  Tensor result = input;
  // Uneven windows along the last axis are gathers, so a mean takes those once the rest has shrunk.
  const bool starts_outside = statistic != Statistic::maximum && input.shape().back() % counts.back() != 0;
  for (int64_t turn = 0; turn < rank; ++turn) {
    const int64_t place = starts_outside ? turn : rank - 1 - turn, axis = input.ndim() - rank + place;
    const int64_t size = input.shape()[axis], count = counts[place];
    const bool is_uneven = size % count != 0;
    const int64_t taps = size / count + (is_uneven ? 2 : 0);
    result = pool_axis({statistic, {size, taps, taps, 1, 0, count}, is_uneven}, result, axis);
  }
  return result;
}

std::string details(const std::string& kind, int64_t rank, const Sizes& kernel_size,
                    const functional::MaxPoolOptions& options) {
  windows_of(kind, rank, kernel_size, options);
  return fmt::format("kernel_size={}, stride={}, padding={}", sizes_text(kernel_size),
                     sizes_text(options.stride.values.empty() ? kernel_size : options.stride),
                     sizes_text(options.padding));
}

}  // namespace

#define WEFT_POOLING_FUNCTIONS(rank)                                                             \
  Tensor functional::max_pool##rank##d(const Tensor& input, const Sizes& kernel_size,            \
                                       const MaxPoolOptions& options) {                          \
    return pool("max_pool" #rank "d", rank, Statistic::maximum, input, kernel_size, options);    \
  }                                                                                              \
  Tensor functional::avg_pool##rank##d(const Tensor& input, const Sizes& kernel_size,            \
                                       const AvgPoolOptions& options) {                          \
    return average("avg_pool" #rank "d", rank, input, kernel_size, options);                     \
  }                                                                                              \
  Tensor functional::adaptive_max_pool##rank##d(const Tensor& input, const Sizes& output_size) { \
    return adapt("adaptive_max_pool" #rank "d", rank, Statistic::maximum, input, output_size);   \
  }                                                                                              \
  Tensor functional::adaptive_avg_pool##rank##d(const Tensor& input, const Sizes& output_size) { \
    return adapt("adaptive_avg_pool" #rank "d", rank, Statistic::mean, input, output_size);      \
  }                                                                                              \
  template class MaxPool<rank>;                                                                  \
  template class AvgPool<rank>;                                                                  \
  template class AdaptiveMaxPool<rank>;                                                          \
  template class AdaptiveAvgPool<rank>

template <int Rank>
MaxPool<Rank>::MaxPool(const Sizes& kernel_size, const functional::MaxPoolOptions& options)
    : detail::Layer<MaxPool>(fmt::format("MaxPool{}d", Rank)), kernel_size_(kernel_size), options_(options) {
  this->state().details = details(this->state().kind, Rank, kernel_size, options);
}

template <int Rank>
Tensor MaxPool<Rank>::operator()(const Tensor& input) const {
  return pool(this->state().kind, Rank, Statistic::maximum, input, kernel_size_, options_);
}

template <int Rank>
AvgPool<Rank>::AvgPool(const Sizes& kernel_size, const functional::AvgPoolOptions& options)
    : detail::Layer<AvgPool>(fmt::format("AvgPool{}d", Rank)), kernel_size_(kernel_size), options_(options) {
  this->state().details = details(this->state().kind, Rank, kernel_size, geometry(options));
}

template <int Rank>
Tensor AvgPool<Rank>::operator()(const Tensor& input) const {
  return average(this->state().kind, Rank, input, kernel_size_, options_);
}

template <int Rank>
AdaptiveMaxPool<Rank>::AdaptiveMaxPool(const Sizes& output_size)
    : detail::Layer<AdaptiveMaxPool>(fmt::format("AdaptiveMaxPool{}d", Rank),
                                     "output_size=" + sizes_text(output_size)),
      output_size_(per_axis(this->state().kind, "output_size", output_size, Rank, 1)) {}

template <int Rank>
Tensor AdaptiveMaxPool<Rank>::operator()(const Tensor& input) const {
  return adapt(this->state().kind, Rank, Statistic::maximum, input, output_size_);
}

template <int Rank>
AdaptiveAvgPool<Rank>::AdaptiveAvgPool(const Sizes& output_size)
    : detail::Layer<AdaptiveAvgPool>(fmt::format("AdaptiveAvgPool{}d", Rank),
                                     "output_size=" + sizes_text(output_size)),
      output_size_(per_axis(this->state().kind, "output_size", output_size, Rank, 1)) {}

template <int Rank>
Tensor AdaptiveAvgPool<Rank>::operator()(const Tensor& input) const {
  return adapt(this->state().kind, Rank, Statistic::mean, input, output_size_);
}

WEFT_POOLING_FUNCTIONS(1);
WEFT_POOLING_FUNCTIONS(2);
WEFT_POOLING_FUNCTIONS(3);
#undef WEFT_POOLING_FUNCTIONS

}  // namespace weft::nn
