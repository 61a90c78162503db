// The function that a Trainer traces.
#include "core/check.hpp"
#include "nn/layer_name.hpp"
#include "tensor/autocast.hpp"
#include "tensor/numerics.hpp"
#include "train/averaging.hpp"
#include "train/trainer_state.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/manipulation.hpp"
#include "weft/reduction.hpp"

namespace weft::detail {
namespace {

/// Adds the batch's gradients to the sums. For an update, gives their mean and empties them.
Gradients accumulate(const std::vector<Variable>& sums, Gradients gradients, int64_t rows, bool update) {
  const Tensor total_rows = sums.back() + rows;
  const auto keep = [&](const Variable& sum, const Tensor& value) {
    sum.assign(update ? zeros_like(value) : value);
  };
  for (size_t i = 0; i < gradients.size(); ++i) {
    const DType dtype = sums[i].dtype();
    const Tensor sum = sums[i] + astype(gradients[i], dtype) * rows;
    gradients.leaves()[i] = sum / astype(total_rows, dtype);
    keep(sums[i], sum);
  }
  keep(sums.back(), total_rows);
  return gradients;
}

}  // namespace

void check_batch_arity(size_t given, size_t expected) {
  if (given == expected) return;
  fail<ValueError>("Trainer: the loss takes {} tensors, but a batch has {}.", expected, given);
}

TensorDict measure(const TrainerState& trainer, const Tensors& batch) {
  const DType dtype = trainer.optimizer.parameters().front().dtype();
  std::optional<PrecisionScope> own_precision;
  if (trainer.precision.is_reduced) {
    if (dtype != float32) {
      fail<TypeError>(
          "Trainer: precision \"{}\" needs float32 weights, but they are {}. Convert the model with to().",
          trainer.options.precision, to_string(dtype));
    }
    own_precision.emplace(trainer.options.precision);
  }
  if (precision_allows_tf32()) TracedNumerics::allow_tf32();
  Tensors arguments;
  for (const Tensor& part : batch)
    arguments.push_back(is_floating(part.dtype()) ? astype(part, dtype) : part);
  const InLayer root(trainer.model);
  auto [loss, values] = trainer.loss(arguments);
  if (loss.size() != 1 || !is_floating(loss.dtype())) {
    fail<ValueError>("Trainer: the loss must be a floating scalar, but it is {}. Reduce it with mean or sum.",
                     to_string(type_of(loss)));
  }
  if (values.contains("loss")) fail<ValueError>("Trainer: a metric must not be named \"loss\".");
  for (auto& [name, value] : values) {
    value = value.ndim() > 0 ? mean(value) : widened(value);
  }
  values.emplace("loss", widened(loss.ndim() == 0 ? loss : reshape(loss, {})));
  return values;
}

TensorDict evaluate_share(const TrainerState& trainer, const Tensors& share, int64_t rows) {
  const Averaging averaging(trainer.team, trainer.model, share, rows);
  TensorDict values = measure(trainer, share);
  averaging.finish(values);
  return values;
}

TensorDict train_on(const TrainerState& trainer, const Tensors& batch, int64_t rows, bool update) {
  trainer.precision.check_scaling();
  const Averaging averaging(trainer.team, trainer.model, batch, rows);
  TensorDict values;
  const std::vector<Variable>& parameters = trainer.optimizer.parameters();
  const std::optional<LossScale>& scale = trainer.precision.loss_scale;
  const auto loss = [&](const Tensors& /*none*/) {
    values = measure(trainer, batch);
    return scale ? scale->scaled(values.at("loss")) : values.at("loss");
  };
  Gradients gradients(parameters, value_and_grad(loss, {}, parameters).gradients);
  averaging.finish(values, gradients.leaves());
  if (scale) gradients = scale->unscaled(gradients);
  if (!trainer.accumulated.empty()) {
    gradients = accumulate(trainer.accumulated, gradients, rows, update);
  }
  if (!update) return values;
  gradients = std::get<0>(trainer.gradient_limit.apply(gradients));
  scale ? scale->update(trainer.optimizer, gradients) : trainer.optimizer.update(gradients);
  return values;
}

}  // namespace weft::detail
