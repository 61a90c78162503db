// Unless it is depthwise, all three definitions are matrix products whose columns are the positions of a
// whole image.
//
// The input is padded and unfolded once, along every spatial axis but the first:
//
//   u[n, (c,kw), (h,ow)] = x[n, c, h, ow + kw]
//   y[n, o, (oh,ow)]     = sum(kh, (c,kw): w[o, kh, (c,kw)] * u[n, (c,kw), (oh + kh, ow)])
//
// A tap of the first axis is then a shift by whole rows, so a 3 by 3 kernel copies the input three times, not
// nine. With a stride the rows would not run on, and that axis is unfolded too.
#include "ops/convolve.hpp"

#include <algorithm>

#include "ir/depthwise.hpp"
#include "tensor/call.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

constexpr std::string_view function = "convolution";

// The compiler reads through a plain copy, which would undo the layout that the product needs.
Tensor stored(TensorNest& nest, const Exprs& domain, Expr value, const Type& type) {
  return nest.run(domain, ir::apply(Op::after, value, nest.integer(1, bool_)), type);
}

Shape with_windows(Shape shape, const std::vector<Window>& windows, int64_t Window::* extent) {
  for (const Window& window : windows) shape.push_back(window.*extent);
  return shape;
}

class Products {
 public:
  explicit Products(const Convolution& convolution) : c_(convolution), unfolded_(c_.windows) {
    const Window& first = c_.windows[0];
    positions_ = element_count(with_windows({}, c_.windows, &Window::count));
    row_ = positions_ / first.count;
    if (first.stride == 1) {
      shifts_ = first.taps;
      shift_ = first.dilation * row_;
      unfolded_[0] = {.size = first.size, .before = first.before, .count = first.count + first.span() - 1};
    }
    taps_ = element_count(with_windows({}, unfolded_, &Window::taps));
    depth_ = c_.inputs * taps_;
  }

  Tensor output(const Tensor& input, const Tensor& weight) const {
    TensorNest nest(function);
    const Expr n = nest.loop(c_.batch), g = nest.loop(c_.groups), o = nest.loop(c_.outputs);
    const Expr p = nest.loop(positions_), k = nest.loop(shifts_), j = nest.loop(depth_);
    const Expr term =
        nest.at(by_shift(weight), {g, o, k, j}) * nest.at(unfold(input), {n, g, j, p + k * shift_});
    return nest.run(
        {n, g, o, p}, nest.reduce(Op::add, {k, j}, term),
        {input.dtype(), with_windows({c_.batch, c_.groups * c_.outputs}, c_.windows, &Window::count)});
  }

  Tensor input_gradient(const Tensor& cotangent, const Tensor& weight) const {
    std::vector<Window> windows = unfolded_;
    if (c_.windows[0].stride == 1) windows[0] = {.size = windows[0].size, .count = windows[0].size};
    const int64_t columns = windows[0].count * row_;
    const int64_t channels = c_.groups * c_.inputs;

    TensorNest nest(function);
    const Expr n = nest.loop(c_.batch), g = nest.loop(c_.groups), j = nest.loop(depth_);
    const Expr p = nest.loop(columns), k = nest.loop(shifts_), o = nest.loop(c_.outputs);
    const Expr term = nest.at(by_shift(weight), {g, o, k, j}) *
                      nest.at(with_margins(cotangent, columns), {n, g, o, p + (shifts_ - 1 - k) * shift_});
    const Shape shape =
        with_windows(with_windows({c_.batch, channels}, windows, &Window::taps), windows, &Window::count);
    const Tensor parts = nest.run({n, g, j, p}, nest.reduce(Op::add, {k, o}, term), {term.dtype(), shape});

    Fold fold(function);
    Exprs subscripts{fold.plain_axis(c_.batch), fold.plain_axis(channels)};
    subscripts.resize(shape.size());
    for (size_t axis = 0; axis < windows.size(); ++axis) {
      const Fold::Source source = fold.folded_axis(windows[axis]);
      subscripts[2 + axis] = source.tap;
      subscripts[2 + windows.size() + axis] = source.window;
    }
    return fold.sum(fold.nest.at(parts, subscripts, {.padded = true}),
                    {weight.dtype(), with_windows({c_.batch, channels}, windows, &Window::size)});
  }

  Tensor weight_gradient(const Tensor& input, const Tensor& cotangent) const {
    // A small weight has too few elements to share out, so each sample first gets a sum of its own.
    const int64_t parts = shifts_ * depth_ <= positions_ ? std::max<int64_t>(c_.batch, 1) : 1;
    TensorNest nest(function);
    const Expr part = nest.loop(parts), g = nest.loop(c_.groups), o = nest.loop(c_.outputs);
    const Expr k = nest.loop(shifts_), j = nest.loop(depth_);
    const Expr n = nest.loop(c_.batch / parts), p = nest.loop(positions_);
    const Expr term = nest.at(cotangent, {part + n, g, o, p},
                              {.view = Shape{c_.batch, c_.groups, c_.outputs, positions_}}) *
                      nest.at(unfold(input), {part + n, g, j, p + k * shift_});
    const Shape by_shifts{c_.groups * c_.outputs, shifts_, c_.inputs, taps_};
    const Tensor sums = nest.run({part, g, o, k, j}, nest.reduce(Op::add, {n, p}, term),
                                 {term.dtype(), {parts, element_count(by_shifts)}});
    const Tensor total = astype(sum(sums, {.axis = 0}), input.dtype());
    return with_shape(permute_dims(with_shape(total, by_shifts), {0, 2, 1, 3}),
                      with_windows({c_.groups * c_.outputs, c_.inputs}, c_.windows, &Window::taps));
  }

 private:
  /// (batch, groups, depth, columns).
  Tensor unfold(const Tensor& input) const {
    const Shape shape{c_.batch, c_.groups, depth_, unfolded_[0].count * row_};
    const auto changes_nothing = [](const Window& window) {
      return window.taps == 1 && window.stride == 1 && window.before == 0 && window.count == window.size;
    };
    if (std::ranges::all_of(unfolded_, changes_nothing)) return with_shape(input, shape);
    TensorNest nest(function);
    Exprs domain{nest.loop(c_.batch), nest.loop(c_.groups * c_.inputs)};
    Exprs subscripts = domain;
    for (const Window& window : unfolded_) domain.push_back(nest.loop(window.taps));
    for (size_t axis = 0; axis < unfolded_.size(); ++axis) {
      domain.push_back(nest.loop(unfolded_[axis].count));
      subscripts.push_back(unfolded_[axis].element(domain.back(), domain[2 + axis]));
    }
    return stored(nest, domain, nest.at(input, subscripts, {.padded = true}), {input.dtype(), shape});
  }

  /// (groups, outputs, shifts, depth).
  Tensor by_shift(const Tensor& weight) const {
    const Shape shape{c_.groups, c_.outputs, shifts_, depth_};
    if (shifts_ == 1 || c_.inputs == 1) return with_shape(weight, shape);
    TensorNest nest(function);
    const Shape view{c_.groups * c_.outputs, c_.inputs, shifts_, taps_};
    const Exprs i = nest.loops(view);
    return stored(nest, {i[0], i[2], i[1], i[3]}, nest.at(weight, i, {view}), {weight.dtype(), shape});
  }

  /// The cotangent with rows of zeros around it, so that every shift can read `columns` elements.
  Tensor with_margins(const Tensor& cotangent, int64_t columns) const {
    const int64_t reach = (shifts_ - 1) * shift_;
    const int64_t margin = c_.windows[0].stride == 1 ? reach - c_.windows[0].before * row_ : 0;
    const Shape view{c_.batch, c_.groups, c_.outputs, positions_};
    const Shape shape{c_.batch, c_.groups, c_.outputs, columns + reach};
    TensorNest nest(function);
    const Exprs i = nest.loops(shape);
    return nest.run(i, nest.at(cotangent, {i[0], i[1], i[2], i[3] - margin}, {view, true}),
                    {cotangent.dtype(), shape});
  }

  const Convolution& c_;
  std::vector<Window> unfolded_;
  int64_t positions_, row_;         // of the result: in one channel, and in one step of its first axis
  int64_t shifts_ = 1, shift_ = 0;  // the taps that are not unfolded, and the columns between them
  int64_t taps_, depth_;            // the taps that are, and as many for each channel
};

using Product = Tensor (Products::*)(const Tensor&, const Tensor&) const;
/// The gradient in the first or the second of the inputs a and b.
using Rule = Tensor (*)(const Convolution&, bool first, const Tensor& a, const Tensor& b, const Tensor& flow);

Tensor named(Convolution::Result result, Convolution c, const Tensors& operands, Product product, Rule rule) {
  c.result = result;
  const auto define = [&](const Tensors& inputs) {
    if (ir::is_depthwise(c) && c.batch > 0)
      return replay(ir::depthwise_graph(c, inputs[0].dtype(), false), inputs, placement_of(inputs[0]));
    return Tensors{(Products(c).*product)(inputs[0], inputs[1])};
  };
  const auto vjp = [c, rule](const Tensors& inputs, const Tensors& /*outputs*/, const Tensors& cotangents,
                             const std::vector<bool>& wanted) {
    Tensors gradients(2);
    for (size_t i = 0; i < 2; ++i) {
      if (wanted[i]) gradients[i] = rule(c, i == 0, inputs[0], inputs[1], cotangents[0]);
    }
    return gradients;
  };
  return call({c, define, {vjp}}, operands)[0];
}

}  // namespace

Tensor convolve(const Convolution& convolution, const Tensor& input, const Tensor& weight) {
  return named(Convolution::Result::output, convolution, {input, weight}, &Products::output,
               [](const Convolution& c, bool first, const Tensor& x, const Tensor& w, const Tensor& flow) {
                 return first ? input_gradient(c, flow, w) : weight_gradient(c, x, flow);
               });
}

Tensor input_gradient(const Convolution& convolution, const Tensor& cotangent, const Tensor& weight) {
  return named(Convolution::Result::input, convolution, {cotangent, weight}, &Products::input_gradient,
               [](const Convolution& c, bool first, const Tensor& y, const Tensor& w, const Tensor& flow) {
                 return first ? convolve(c, flow, w) : weight_gradient(c, flow, y);
               });
}

Tensor weight_gradient(const Convolution& convolution, const Tensor& input, const Tensor& cotangent) {
  return named(Convolution::Result::weight, convolution, {input, cotangent}, &Products::weight_gradient,
               [](const Convolution& c, bool first, const Tensor& x, const Tensor& y, const Tensor& flow) {
                 return first ? input_gradient(c, y, flow) : convolve(c, x, flow);
               });
}

}  // namespace weft::detail
