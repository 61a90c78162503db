// The arguments, running statistics and parameters of batch, instance and group norm.
#include "weft/nn/normalization.hpp"

#include <array>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/grouping.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "ops/arguments.hpp"
#include "ops/standard.hpp"
#include "tensor/autocast.hpp"
#include "weft/grad.hpp"
#include "weft/ops.hpp"

namespace weft::nn {
namespace {

using detail::Grouping;
using detail::Moments;
using detail::optional_parameter;
using detail::StandardFunctions;

Tensor by_group(std::string_view function, const Tensor& given, int64_t groups,
                const functional::LayerNormOptions& options);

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

void check_statistics(std::string_view function, const Tensor& input, const Moments& running) {
  detail::check_companion(function, "running_mean", input, running.mean, {input.shape()[1]});
  detail::check_companion(function, "running_var", input, running.variance, {input.shape()[1]});
}

Tensor by_statistics(std::string_view function, const Tensor& given, const Moments& running,
                     const functional::LayerNormOptions& affine) {
  Tensor input = detail::layer_input(given, running.mean);
  check_channels(function, input, affine);
  check_statistics(function, input, running);
  if (input.size() == 0) return input;
  if (StandardFunctions::are_marked()) {
    return StandardFunctions::mark(
        {detail::StandardFunction::Kind::batch_norm, {}, affine.eps},
        {input, affine.weight, affine.bias, running.mean, running.variance}, [&](const Tensors& all) {
          return by_statistics(function, all[0], {all[3], all[4]}, {all[1], all[2], affine.eps});
        });
  }
  return detail::normalize({input.shape(), input.shape()[1], true}, input, running, false, affine);
}

/// Batch norm or instance norm. `momentum` stands in for the options' own.
Tensor by_channel(std::string_view function, const Tensor& given, bool whole_batch,
                  const functional::InstanceNormOptions& options, const Operand& momentum) {
  Tensor input =
      detail::layer_input(given, options.running_mean ? options.running_mean->value() : options.weight);
  const functional::LayerNormOptions affine{options.weight, options.bias, options.eps};
  check_channels(function, input, affine);
  const int64_t channels = input.shape()[1];
  const bool tracks = options.running_mean && options.running_var;
  if (!tracks && (options.running_mean || options.running_var || !options.use_input_stats)) {
    fail<ValueError>("{}: give both running_mean and running_var. Only training can do without them.",
                     function);
  }
  if (!options.use_input_stats)
    return by_statistics(function, input, {*options.running_mean, *options.running_var}, affine);
  if (tracks) check_statistics(function, input, {*options.running_mean, *options.running_var});
  if (input.size() == 0) return input;
  const Grouping grouping(input.shape(), channels, whole_batch);
  const auto values = static_cast<double>(grouping.values());
  if (values == 1) {
    fail<ShapeError>("{}: training needs more than one value per channel, but the input has shape {}.{}",
                     function, shape_text(input.shape()),
                     whole_batch ? " Use larger batches, drop_last for the last one, or eval()." : "");
  }
  if (!whole_batch && !tracks && StandardFunctions::are_marked())
    return astype(by_group(function, input, channels, affine), input.dtype());
  const Moments own = moments(grouping, input);
  Tensor result = normalize(grouping, input, own, true, affine);
  if (tracks) {
    follow(*options.running_mean, own.mean, momentum);
    follow(*options.running_var, own.variance * (values / (values - 1)), momentum);
  }
  return result;
}

Tensor by_group(std::string_view function, const Tensor& given, int64_t groups,
                const functional::LayerNormOptions& options) {
  Tensor input = detail::layer_input(given, options.weight);
  check_channels(function, input, options);
  if (groups < 1 || input.shape()[1] % groups != 0) {
    fail<ShapeError>("{}: num_groups must divide the channels of the input {}, but it is {}.", function,
                     shape_text(input.shape()), groups);
  }
  if (input.size() == 0) return input;
  if (StandardFunctions::are_marked()) {
    return StandardFunctions::mark({detail::StandardFunction::Kind::group_norm, {groups}, options.eps},
                                   {input, options.weight, options.bias}, [&](const Tensors& all) {
                                     return by_group(function, all[0], groups, {all[1], all[2], options.eps});
                                   });
  }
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
  const bool is_flat = Rank == 1 && input.ndim() <= 2;
  check_input(*this, input, input.ndim() == (is_flat ? 2 : Rank + 2), num_features_,
              is_flat ? "" : spatial_axes[Rank - 1]);
  const functional::InstanceNormOptions members = state_of(*this, options_.eps);
  const std::optional<Variable> batches = this->find_buffer("num_batches_tracked");
  const bool counts = batches && members.use_input_stats;
  const Operand momentum =
      counts && !options_.momentum
          ? Operand(1 / astype(batches->value() + 1,
                               compute_type(members.running_mean ? members.running_mean->dtype() : float32)))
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

weft::Tensor weft::detail::batch_norm_by_statistics(const Tensor& input, const Tensor& mean,
                                                    const Tensor& variance,
                                                    const nn::functional::BatchNormOptions& options) {
  if (options.training) {
    fail<TypeError>(
        "batch_norm: training updates running_mean and running_var, so they must be Variables. Make them "
        "Variables, or leave them out.");
  }
  return nn::by_statistics("batch_norm", input, {mean, variance},
                           {options.weight, options.bias, options.eps});
}
