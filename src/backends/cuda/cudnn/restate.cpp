#include "backends/cuda/cudnn/restate.hpp"

#include <algorithm>
#include <numeric>

#include "ir/builder.hpp"

namespace weft::cuda::dnn {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::ValueId;

// Arrays are named here as they lie in memory, where a row of the image or the weight runs over columns and
// channels.
class Folding {
 public:
  explicit Folding(const Convolution& c)
      : c_(c),
        x_(c.layouts[0].shape),
        w_(c.layouts[1].shape),
        y_(c.layouts[2].shape),
        phases_(c.strides[0]),
        step_(c.strides[1] * x_[1]),
        taps_(ceil_div(w_[2], phases_)) {
    constexpr int64_t most_outputs = 128;
    windows_ = std::max<int64_t>(1, most_outputs / w_[0]);
    while (y_[3] % windows_ != 0) --windows_;
    used_ = (windows_ - 1) * step_ + w_[3] * w_[1];
    run_ = round_up(used_, std::max<int64_t>(8, 32 / std::gcd(phases_, 32)));
    image_ = {x_[0], y_[2] + taps_ - 1, y_[3] / windows_, phases_ * run_};
    weight_ = {windows_ * w_[0], taps_, 1, phases_ * run_};
    result_ = {y_[0], y_[2], y_[3] / windows_, windows_ * w_[0]};
  }

  ir::Node image(ValueId x) const {
    ir::Builder builder;
    const Exprs i = builder.loops(Shape{image_[0], image_[1], image_[2], phases_, run_});
    const Exprs place{i[0], i[1] * phases_ + i[3] - c_.padding[0],
                      i[2] * (windows_ * step_) + i[4] - c_.padding[1] * x_[1]};
    const Expr element = builder.read(x, {c_.dtype, {x_[0], x_[2], x_[3] * x_[1]}}, place, {.padded = true});
    return builder.finish(i, {select(i[4] < builder.integer(used_), element, 0.0)}, {{c_.dtype, image_}});
  }

  ir::Node weight(ValueId w) const {
    ir::Builder builder;
    const Exprs i = builder.loops(spread_weight());
    const Expr element =
        builder.read(w, {c_.dtype, plain_weight()}, {i[1], i[2], i[3] - i[0] * step_}, {.padded = true});
    return builder.finish(i, {element}, {{c_.dtype, weight_}});
  }

  ir::Node weight_gradient(ValueId folded, const Type& type) const {
    ir::Builder builder;
    const Exprs i = builder.loops(plain_weight());
    const Expr window = builder.loop(windows_);
    const Expr term =
        builder.read(folded, {c_.dtype, spread_weight()}, {window, i[0], i[1], i[2] + window * step_});
    return builder.finish(i, {builder.reduce(ir::Op::add, {window}, term)}, {type});
  }

  /// The forward call, or that for the weight's gradient.
  ir::OperationPtr call() const {
    const bool is_forward = c_.direction->slots[2] == 2;
    const std::vector<Type> inputs{{c_.dtype, image_}, {c_.dtype, is_forward ? weight_ : result_}};
    const Type output{c_.dtype, is_forward ? result_ : weight_};

    ir::Builder builder;
    const Exprs y = builder.loops(result_);
    const Exprs w{y[3], builder.loop(taps_), builder.integer(0), builder.loop(weight_[3])};
    const Expr pixel = builder.read(0, inputs[0], {y[0], y[1] + w[1], y[2], w[3]});
    const Expr term = pixel * builder.read(1, inputs[1], is_forward ? w : y);
    const Expr sum =
        builder.reduce(ir::Op::add, is_forward ? Exprs{w[1], w[3]} : Exprs{y[0], y[1], y[2]}, term);
    ir::Graph definition;
    for (const Type& type : inputs) definition.add_input(type);
    definition.outputs = definition.add(builder.finish(is_forward ? y : w, {sum}, {output}));

    const ir::calls::Convolution folded{.batch = x_[0],
                                        .inputs = weight_[3],
                                        .outputs = weight_[0],
                                        .windows = {{.size = image_[1], .taps = taps_, .count = y_[2]},
                                                    {.size = image_[2], .count = image_[2]}},
                                        .result = c_.direction->result};
    ir::Call call{.kind = folded, .definition = std::make_shared<const ir::Graph>(std::move(definition))};
    for (const Shape& shape : {image_, inputs[1].shape, output.shape})
      call.layouts.push_back(with_channels_last({shape[0], shape[3], shape[1], shape[2]}));
    return ir::make_operation(std::move(call), inputs, {output});
  }

 private:
  Shape plain_weight() const { return {w_[0], w_[2], w_[3] * w_[1]}; }
  Shape spread_weight() const { return {windows_, w_[0], taps_ * phases_, run_}; }

  const Convolution& c_;
  Shape x_, w_, y_;  // in the calls' order of axes
  int64_t phases_, step_, taps_;
  int64_t windows_, used_, run_;  // taken together; the elements of a row under them; and those with padding
  Shape image_, weight_, result_;
};

}  // namespace

std::optional<Job> as_product(const Convolution& c, Job job) {
  const int64_t inputs = c.layouts[0].shape[1], outputs = c.layouts[2].shape[1];
  const auto all_are = [](const std::vector<int64_t>& values, int64_t value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  if (element_count(c.layouts[1].shape) != inputs * outputs || c.layouts[1].shape[1] != inputs ||
      !all_are(c.strides, 1) || !all_are(c.padding, 0) || !c.has_channels_last()) {
    return std::nullopt;
  }
  const int64_t points = element_count(c.layouts[0].shape) / inputs;
  const std::array<int64_t, 3> extents{points, outputs, inputs};
  // The rows and columns of x, w and y, among those loops.
  constexpr std::array<std::array<int, 2>, 3> loops_of{{{0, 2}, {1, 2}, {0, 1}}};
  std::array<std::array<int, 2>, 3> by_slot{};
  for (size_t i = 0; i < 3; ++i) by_slot[c.direction->slots[i]] = loops_of[i];

  ir::Builder builder;
  const ir::Exprs loops = builder.loops(Shape(extents.begin(), extents.end()));
  const auto type_at = [&](int slot) {
    return Type{c.dtype, {extents[by_slot[slot][0]], extents[by_slot[slot][1]]}};
  };
  const auto loops_at = [&](int slot) { return ir::Exprs{loops[by_slot[slot][0]], loops[by_slot[slot][1]]}; };
  const ir::Expr first = builder.read(0, type_at(0), loops_at(0));
  const ir::Expr term = first * builder.read(1, type_at(1), loops_at(1));
  const ir::Expr sum = builder.reduce(ir::Op::add, {loops[3 - by_slot[2][0] - by_slot[2][1]]}, term);
  const ir::Node node = builder.finish(loops_at(2), {sum}, {type_at(2)});
  if (node.inputs != ir::ValueIds{0, 1}) return std::nullopt;
  job.operation = node.operation;
  return job;
}

std::optional<ir::Graph> with_taps_as_channels(const Convolution& c, const ir::Operation& operation) {
  const int64_t channels = c.layouts[0].shape[1];
  if (channels > 8 || c.layouts[1].shape[1] != channels || c.dilations != Shape{1, 1} ||
      !c.has_channels_last() || c.direction->slots[0] != 0) {
    return std::nullopt;
  }
  const Folding folding(c);
  ir::Graph graph;
  for (const Type& type : operation.inputs) graph.add_input(type);
  const ValueId image = graph.add(folding.image(graph.inputs[0]))[0];
  if (c.direction->slots[1] == 1) {
    const ValueId weight = graph.add(folding.weight(graph.inputs[1]))[0];
    graph.outputs = graph.add({folding.call(), {image, weight}});
  } else {
    const ValueId folded = graph.add({folding.call(), {image, graph.inputs[1]}})[0];
    graph.outputs = graph.add(folding.weight_gradient(folded, operation.outputs[0]));
  }
  return graph;
}

}  // namespace weft::cuda::dnn
