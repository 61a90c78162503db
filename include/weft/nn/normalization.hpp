// Batch, instance, group and RMS normalisation, with PyTorch's arguments and parameter names.
#pragma once

#include <concepts>

#include "weft/nn/layers.hpp"

namespace weft::nn::functional {
struct BatchNormOptions;
}

namespace weft::detail {
/// No template, because compilers disagree on the symbol of a constrained one.
Tensor batch_norm_by_statistics(const Tensor& input, const Tensor& mean, const Tensor& variance,
                                const nn::functional::BatchNormOptions& options);
}  // namespace weft::detail

namespace weft::nn {
namespace functional {

struct BatchNormOptions {
  Tensor weight;
  Tensor bias;
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};
/// Normalises each channel of (N, C, ...). Training uses the batch's statistics and updates the running
/// ones, if they are given. Otherwise the running ones are used.
Tensor batch_norm(const Tensor& input, const std::optional<Variable>& running_mean,
                  const std::optional<Variable>& running_var, const BatchNormOptions& options = {});
/// Outside training, the statistics may be plain tensors.
template <std::same_as<Tensor> Statistic>
Tensor batch_norm(const Tensor& input, const Statistic& running_mean, const Statistic& running_var,
                  const BatchNormOptions& options = {}) {
  return weft::detail::batch_norm_by_statistics(input, running_mean, running_var, options);
}

struct InstanceNormOptions {
  std::optional<Variable> running_mean;
  std::optional<Variable> running_var;
  Tensor weight;
  Tensor bias;
  bool use_input_stats = true;
  double momentum = 0.1;
  double eps = 1e-5;
};
/// Normalises each channel of each sample of (N, C, ...).
Tensor instance_norm(const Tensor& input, const InstanceNormOptions& options = {});

/// Normalises each group of channels of each sample of (N, C, ...). Weight and bias are by channel.
Tensor group_norm(const Tensor& input, int64_t num_groups, const LayerNormOptions& options = {});

struct RMSNormOptions {
  Tensor weight;
  std::optional<double> eps;  ///< by default the machine epsilon of float32, or of float64 for that type
};
/// Divides by the root mean square over the last axes, which must have the sizes `normalized_shape`.
Tensor rms_norm(const Tensor& input, const Shape& normalized_shape, const RMSNormOptions& options = {});

}  // namespace functional

struct BatchNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;  ///< std::nullopt weighs all batches equally
  bool affine = true;
  bool track_running_stats = true;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

/// Its buffers are running_mean, running_var and num_batches_tracked.
template <int Rank>
class BatchNorm : public detail::Layer<BatchNorm<Rank>> {
 public:
  explicit BatchNorm(int64_t num_features, const BatchNormOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  std::optional<Parameter> weight() const { return this->find_parameter("weight"); }
  std::optional<Parameter> bias() const { return this->find_parameter("bias"); }

 private:
  int64_t num_features_;
  BatchNormOptions options_;
};
using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;

struct InstanceNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

template <int Rank>
class InstanceNorm : public detail::Layer<InstanceNorm<Rank>> {
 public:
  explicit InstanceNorm(int64_t num_features, const InstanceNormOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  std::optional<Parameter> weight() const { return this->find_parameter("weight"); }
  std::optional<Parameter> bias() const { return this->find_parameter("bias"); }

 private:
  int64_t num_features_;
  InstanceNormOptions options_;
};
using InstanceNorm1d = InstanceNorm<1>;
using InstanceNorm2d = InstanceNorm<2>;
using InstanceNorm3d = InstanceNorm<3>;

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

class GroupNorm : public detail::Layer<GroupNorm> {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  std::optional<Parameter> weight() const { return find_parameter("weight"); }
  std::optional<Parameter> bias() const { return find_parameter("bias"); }

 private:
  int64_t num_groups_, num_channels_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps;
  bool elementwise_affine = true;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

class RMSNorm : public detail::Layer<RMSNorm> {
 public:
  explicit RMSNorm(Shape normalized_shape, const RMSNormOptions& options = {});
  explicit RMSNorm(std::initializer_list<int64_t> normalized_shape, const RMSNormOptions& options = {})
      : RMSNorm(Shape(normalized_shape), options) {}
  explicit RMSNorm(int64_t features, const RMSNormOptions& options = {})
      : RMSNorm(Shape{features}, options) {}
  Tensor operator()(const Tensor& input) const;

  std::optional<Parameter> weight() const { return find_parameter("weight"); }

 private:
  Shape normalized_shape_;
  std::optional<double> eps_;
};

}  // namespace weft::nn
