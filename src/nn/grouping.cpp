#include "nn/grouping.hpp"

#include "ops/statistics.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

struct GroupNest : TensorNest {
  explicit GroupNest(const Grouping& grouping)
      : TensorNest("normalisation"),
        g(grouping),
        set(loop(g.sets)),
        sample(loop(g.samples)),
        group(loop(g.view[1])),
        channel(loop(g.view[2])),
        position(loop(g.view[3])) {}

  Expr element(const Tensor& x) { return at(x, {set + sample, group, channel, position}, {g.view}); }
  Expr of_group(const Tensor& x) { return at(x, {set, group}, {Shape{g.sets, g.view[1]}}); }
  Expr of_channel(const Tensor& x) { return at(x, {group, channel}, {Shape{g.view[1], g.view[2]}}); }
  Expr standardised(const Tensor& x, const Tensor& mean, const Tensor& gain) {
    return (element(x) - of_group(mean)) * of_group(gain);
  }

  Tensor for_elements(Expr value, const Tensor& like) {
    return run({set, sample, group, channel, position}, value, type_of(like));
  }
  Tensor group_mean(const Exprs& over, Expr value) {
    return run({set, group}, reduce(Op::add, over, value) / g.values(), {value.dtype(), {g.sets, g.view[1]}});
  }
  Tensor channel_sums(Expr value) {
    return run({set, group, channel}, reduce(Op::add, {sample, position}, value),
               {value.dtype(), {g.sets, g.view[1], g.view[2]}});
  }

  const Grouping& g;
  Expr set, sample, group, channel, position;
};

/// The operands are the input, mean, gain, weight and bias.
Tensor scale_and_shift(const Grouping& grouping, const Tensors& operands) {
  GroupNest nest(grouping);
  const Expr standard = nest.standardised(operands[0], operands[1], operands[2]);
  return nest.for_elements(standard * nest.of_channel(operands[3]) + nest.of_channel(operands[4]),
                           operands[0]);
}

/// The input's gradient includes what passes through its moments. That takes two sums over the input, where
/// the derived gradient takes five.
Tensors gradients(const Grouping& grouping, const Tensors& operands, const Tensor& cotangent) {
  const Tensor &input = operands[0], &mean = operands[1], &gain = operands[2], &weight = operands[3];
  GroupNest first(grouping), second(grouping), last(grouping);
  const Tensor flows = first.channel_sums(first.element(cotangent));
  const Tensor overlaps =
      second.channel_sums(second.element(cotangent) * second.standardised(input, mean, gain));
  const auto weighted_mean = [&](const Tensor& sums) {
    GroupNest nest(grouping);
    return last.of_group(nest.group_mean(
        {nest.channel}, nest.at(sums, {nest.set, nest.group, nest.channel}) * nest.of_channel(weight)));
  };
  const auto total = [&](const Tensor& sums) {
    return astype(reshape(sum(sums, {.axis = 0}), weight.shape()), weight.dtype());
  };
  const Expr centred = last.element(cotangent) * last.of_channel(weight) - weighted_mean(flows);
  const Expr flow = centred - last.standardised(input, mean, gain) * weighted_mean(overlaps);
  return {last.for_elements(flow * last.of_group(gain), input), {}, {}, total(overlaps), total(flows)};
}

}  // namespace

Moments moments(const Grouping& grouping, const Tensor& input) {
  GroupNest nest(grouping);
  const auto [mean, squares] = deviations({nest.sample, nest.channel, nest.position}, nest.element(input));
  const Type type{mean.dtype(), {grouping.sets, grouping.view[1]}};
  // A single value needs no reduction, and a nest without a rule has one output.
  if (grouping.values() == 1) {
    return {nest.run({nest.set, nest.group}, mean, type), nest.run({nest.set, nest.group}, squares, type)};
  }
  const Tensors both = nest.run_all({nest.set, nest.group}, {mean, squares / grouping.values()}, type);
  return {both[0], both[1]};
}

Tensor normalize(const Grouping& grouping, const Tensor& input, const Moments& given, bool are_own,
                 const nn::functional::LayerNormOptions& options) {
  const auto or_constant = [&](const Tensor& value, double fill) {
    return value.defined() ? value : filled({input.dtype(), {input.shape()[1]}}, fill, placement_of(input));
  };
  const Tensor gain = 1 / sqrt(astype(given.variance, compute_type(input.dtype())) + options.eps);
  const Tensors operands{input, given.mean, gain, or_constant(options.weight, 1),
                         or_constant(options.bias, 0)};
  if (!are_own) return scale_and_shift(grouping, operands);
  const auto define = [&](const Tensors& inputs) { return Tensors{scale_and_shift(grouping, inputs)}; };
  const auto vjp = [grouping](const Tensors& inputs, const Tensors& /*outputs*/, const Tensors& cotangents,
                              const std::vector<bool>& /*wanted*/) {
    return gradients(grouping, inputs, cotangents[0]);
  };
  return call({"normalisation", {grouping.sets, grouping.view[1]}, define, {vjp}}, operands)[0];
}

}  // namespace weft::detail
