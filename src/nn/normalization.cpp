#include "weft/nn/normalization.hpp"

#include <array>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "ops/arguments.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "weft/grad.hpp"
#include "weft/ops.hpp"

namespace weft::nn {
namespace {

using detail::optional_parameter;
using ir::Expr;
using ir::Exprs;
using ir::Op;

/// The input as (samples, groups, channels of a group, positions). Each group has statistics, either for
/// each sample or for the whole batch.
struct Grouping {
  Grouping(const Shape& shape, int64_t groups, bool whole_batch)
      : view{shape[0], groups, shape[1] / groups, element_count(std::span(shape).subspan(2))},
        sets(whole_batch ? 1 : shape[0]),
        samples(whole_batch ? shape[0] : 1) {}

  int64_t values() const { return samples * view[2] * view[3]; }

  Shape view;
  int64_t sets, samples;  // of statistics, and in each set
};

struct GroupNest : detail::TensorNest {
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
    return run({set, sample, group, channel, position}, value, detail::type_of(like));
  }
  Tensor group_mean(const Exprs& over, Expr value) {
    return run({set, group}, reduce(Op::add, over, value) / g.values(), {value.dtype(), {g.sets, g.view[1]}});
  }
  Tensor group_mean(Expr value) { return group_mean({sample, channel, position}, value); }
  Tensor channel_sums(Expr value) {
    return run({set, group, channel}, reduce(Op::add, {sample, position}, value),
               {value.dtype(), {g.sets, g.view[1], g.view[2]}});
  }

  const Grouping& g;
  Expr set, sample, group, channel, position;
};

struct Moments {
  Tensor mean, variance;
};

/// The median of three of a group's values, from different samples. It is seldom far from the mean.
Expr pivot(GroupNest& nest, const Tensor& input) {
  const auto pick = [&](int64_t sixths) {
    const auto at = [&](int64_t size) { return nest.integer(size * sixths / 6); };
    const Shape& view = nest.g.view;
    return nest.at(input, {at(nest.g.samples), nest.group, at(view[2]), at(view[3])}, {view});
  };
  const Expr a = pick(1), b = pick(3), c = pick(5);
  const Expr median = apply(Op::max, apply(Op::min, a, b), apply(Op::min, apply(Op::max, a, b), c));
  return apply(Op::stop_gradient, median);
}

/// Two sums that do not wait for each other. Around the pivot, the mean square hardly cancels.
Moments moments_in_one_pass(const Grouping& grouping, const Tensor& input) {
  const auto power_mean = [&](bool squared) {
    GroupNest nest(grouping);
    const Expr apart = nest.element(input) - pivot(nest, input);
    return nest.group_mean(squared ? apart * apart : apart);
  };
  const Tensor offset = power_mean(false), square = power_mean(true);
  GroupNest nest(grouping);
  const Tensor mean =
      nest.run({nest.set, nest.group}, pivot(nest, input) + nest.of_group(offset), detail::type_of(offset));
  return {mean, maximum(square - offset * offset, 0)};
}

Moments moments(const Grouping& grouping, const Tensor& input) {
  // Fewer values than this stay in a cache between two passes.
  constexpr int64_t least_for_one_pass = 2048;
  if (grouping.samples >= 3 && grouping.values() >= least_for_one_pass)
    return moments_in_one_pass(grouping, input);
  GroupNest first(grouping);
  const Tensor mean = first.group_mean(first.element(input));
  // A second pass, because the mean square less the squared mean cancels far from zero.
  GroupNest second(grouping);
  const Expr centred = second.element(input) - second.of_group(mean);
  return {mean, second.group_mean(centred * centred)};
}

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

/// `are_own` says that the moments are the input's.
Tensor normalize(const Grouping& grouping, const Tensor& input, const Moments& given, bool are_own,
                 const functional::LayerNormOptions& options) {
  const auto or_constant = [&](const Tensor& value, double fill) {
    return value.defined()
               ? value
               : detail::filled({input.dtype(), {input.shape()[1]}}, fill, detail::placement_of(input));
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
  return detail::call({"normalisation", {grouping.sets, grouping.view[1]}, define, {vjp}}, operands)[0];
}

void check_channels(std::string_view function, const Tensor& input,
                    const functional::LayerNormOptions& options) {
  detail::check_floating(function, "the input", input);
  if (input.ndim() < 2) {
    fail<ShapeError>("{}: the input must have shape (N, C, ...), but it has {}.", function,
                     shape_text(input.shape()));
  }
  detail::check_companion(function, "weight", input, options.weight, {input.shape()[1]});
  detail::check_companion(function, "bias", input, options.bias, {input.shape()[1]});
}

void follow(const Variable& running, const Tensor& values, const Operand& momentum) {
  const Tensor old = astype(running, values.dtype());
  running.assign(astype(old + (mean(stop_gradient(values), {.axis = 0}) - old) * momentum, running.dtype()));
}

/// Batch norm or instance norm. `momentum` stands in for the options' own.
Tensor by_channel(std::string_view function, const Tensor& input, bool whole_batch,
                  const functional::InstanceNormOptions& options, const Operand& momentum) {
  const functional::LayerNormOptions affine{options.weight, options.bias, options.eps};
  check_channels(function, input, affine);
  const int64_t channels = input.shape()[1];
  const bool tracks = options.running_mean && options.running_var;
  if (!tracks && (options.running_mean || options.running_var || !options.use_input_stats)) {
    fail<ValueError>("{}: give both running_mean and running_var. Only training can do without them.",
                     function);
  }
  if (tracks) {
    detail::check_companion(function, "running_mean", input, *options.running_mean, {channels});
    detail::check_companion(function, "running_var", input, *options.running_var, {channels});
  }
  if (input.size() == 0) return input;
  if (!options.use_input_stats) {
    return normalize({input.shape(), channels, true}, input, {*options.running_mean, *options.running_var},
                     false, affine);
  }
  const Grouping grouping(input.shape(), channels, whole_batch);
  const auto values = static_cast<double>(grouping.values());
  if (values == 1) {
    fail<ShapeError>("{}: training needs more than one value per channel, but the input has shape {}.{}",
                     function, shape_text(input.shape()),
                     whole_batch ? " Use larger batches, drop_last for the last one, or eval()." : "");
  }
  const Moments own = moments(grouping, input);
  Tensor result = normalize(grouping, input, own, true, affine);
  if (tracks) {
    follow(*options.running_mean, own.mean, momentum);
    follow(*options.running_var, own.variance * (values / (values - 1)), momentum);
  }
  return result;
}

Tensor by_group(std::string_view function, const Tensor& input, int64_t groups,
                const functional::LayerNormOptions& options) {
  check_channels(function, input, options);
  if (groups < 1 || input.shape()[1] % groups != 0) {
    fail<ShapeError>("{}: num_groups must divide the channels of the input {}, but it is {}.", function,
                     shape_text(input.shape()), groups);
  }
  if (input.size() == 0) return input;
  const Grouping grouping(input.shape(), groups, false);
  const Tensor wide = detail::widened(input);
  return normalize(grouping, wide, moments(grouping, wide), true, options);
}

void add_affine(const Module& layer, int64_t channels, const CreationOptions& where) {
  layer.add("weight", Parameter(ones({channels}, where)));
  layer.add("bias", Parameter(zeros({channels}, where)));
}

template <class Options>
void initialise(const Module& layer, int64_t channels, const Options& options) {
  const std::string& kind = layer.state().kind;
  detail::check_positive(kind, "num_features", static_cast<double>(channels));
  detail::check_probability(kind, "momentum", std::optional<double>(options.momentum).value_or(0));
  layer.state().details = fmt::format("{}, eps={}, affine={}, track_running_stats={}", channels, options.eps,
                                      options.affine, options.track_running_stats);
  const CreationOptions where{options.dtype, options.device};
  if (options.affine) add_affine(layer, channels, where);
  if (!options.track_running_stats) return;
  layer.add("running_mean", Variable(zeros({channels}, where)));
  layer.add("running_var", Variable(ones({channels}, where)));
  layer.add("num_batches_tracked", Variable(zeros({}, {int64, options.device})));
}

/// `axes` names the spatial axes, for the message.
void check_input(const Module& layer, const Tensor& input, bool has_rank, int64_t channels,
                 std::string_view axes) {
  if (has_rank && input.shape()[1] == channels) return;
  fail<ShapeError>("{}: the input must have shape (N, {}{}), but it has {}.", layer.state().kind, channels,
                   axes, shape_text(input.shape()));
}
constexpr std::array spatial_axes{", L", ", H, W", ", D, H, W"};

functional::InstanceNormOptions state_of(const Module& layer, double eps) {
  const std::optional<Variable> running_mean = layer.find_buffer("running_mean");
  return {.running_mean = running_mean,
          .running_var = layer.find_buffer("running_var"),
          .weight = optional_parameter(layer, "weight"),
          .bias = optional_parameter(layer, "bias"),
          .use_input_stats = !running_mean || layer.training(),
          .eps = eps};
}

}  // namespace

Tensor functional::batch_norm(const Tensor& input, const std::optional<Variable>& running_mean,
                              const std::optional<Variable>& running_var, const BatchNormOptions& options) {
  return by_channel("batch_norm", input, true,
                    {running_mean, running_var, options.weight, options.bias, options.training,
                     options.momentum, options.eps},
                    options.momentum);
}

Tensor functional::instance_norm(const Tensor& input, const InstanceNormOptions& options) {
  return by_channel("instance_norm", input, false, options, options.momentum);
}

Tensor functional::group_norm(const Tensor& input, int64_t num_groups, const LayerNormOptions& options) {
  return by_group("group_norm", input, num_groups, options);
}

template <int Rank>
BatchNorm<Rank>::BatchNorm(int64_t num_features, const BatchNormOptions& options)
    : detail::Layer<BatchNorm>(fmt::format("BatchNorm{}d", Rank)),
      num_features_(num_features),
      options_(options) {
  initialise(*this, num_features, options);
}

template <int Rank>
Tensor BatchNorm<Rank>::operator()(const Tensor& input) const {
  const detail::InLayer layer_name(*this);
  const bool is_flat = Rank == 1 && input.ndim() == 2;
  check_input(*this, input, is_flat || input.ndim() == Rank + 2, num_features_,
              is_flat ? "" : spatial_axes[Rank - 1]);
  const functional::InstanceNormOptions members = state_of(*this, options_.eps);
  const std::optional<Variable> batches = this->find_buffer("num_batches_tracked");
  const bool counts = batches && members.use_input_stats;
  const Operand momentum =
      counts && !options_.momentum
          ? Operand(1 / astype(batches->value() + 1, compute_type(detail::floating_type(input.dtype()))))
          : options_.momentum.value_or(0);
  Tensor result = by_channel(this->state().kind, input, true, members, momentum);
  if (counts) batches->assign(batches->value() + 1);
  return result;
}

template <int Rank>
InstanceNorm<Rank>::InstanceNorm(int64_t num_features, const InstanceNormOptions& options)
    : detail::Layer<InstanceNorm>(fmt::format("InstanceNorm{}d", Rank)),
      num_features_(num_features),
      options_(options) {
  initialise(*this, num_features, options);
}

template <int Rank>
Tensor InstanceNorm<Rank>::operator()(const Tensor& input) const {
  const detail::InLayer layer_name(*this);
  const Tensor batch = input.ndim() == Rank + 1 ? expand_dims(input) : input;
  check_input(*this, batch, batch.ndim() == Rank + 2, num_features_, spatial_axes[Rank - 1]);
  return reshape(
      by_channel(this->state().kind, batch, false, state_of(*this, options_.eps), options_.momentum),
      input.shape());
}

template class BatchNorm<1>;
template class BatchNorm<2>;
template class BatchNorm<3>;
template class InstanceNorm<1>;
template class InstanceNorm<2>;
template class InstanceNorm<3>;

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : Layer("GroupNorm",
            fmt::format("{}, {}, eps={}, affine={}", num_groups, num_channels, options.eps, options.affine)),
      num_groups_(num_groups),
      num_channels_(num_channels),
      eps_(options.eps) {
  if (num_groups < 1 || num_channels < 1 || num_channels % num_groups != 0) {
    fail<ValueError>(
        "GroupNorm: num_channels must be a positive multiple of num_groups, but they are {} and {}.",
        num_channels, num_groups);
  }
  if (options.affine) add_affine(*this, num_channels, {options.dtype, options.device});
}

Tensor GroupNorm::operator()(const Tensor& input) const {
  const detail::InLayer layer_name(*this);
  check_input(*this, input, input.ndim() >= 2, num_channels_, ", ...");
  return by_group("GroupNorm", input, num_groups_,
                  {optional_parameter(*this, "weight"), optional_parameter(*this, "bias"), eps_});
}

}  // namespace weft::nn
