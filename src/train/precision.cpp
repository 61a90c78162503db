#include "train/precision.hpp"

#include <cmath>

#include "core/check.hpp"
#include "ops/host_values.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/numerics.hpp"
#include "weft/reduction.hpp"

namespace weft::detail {
namespace {

// PyTorch's numbers.
constexpr float first_scale = 65536;
constexpr int64_t growth_interval = 2000;
// A scale of 0 or infinity could never recover.
constexpr double least_scale = 0x1p-24, greatest_scale = 0x1p48;

constexpr const char* scale_name = "trainer.loss_scale";
constexpr const char* good_updates_name = "trainer.loss_scale_updates";

Tensor all_finite(const Gradients& gradients) {
  Tensor finite;
  for (const Tensor& gradient : gradients) {
    const Tensor own = all(isfinite(gradient));
    finite = finite.defined() ? logical_and(finite, own) : own;
  }
  return finite;
}

}  // namespace

LossScale::LossScale()
    : scale_(roaming_variable(host_scalar(first_scale))),
      good_updates_(roaming_variable(host_scalar(int64_t{0}))) {}

Tensor LossScale::scaled(const Tensor& loss) const { return loss * scale_; }

Gradients LossScale::unscaled(Gradients gradients) const {
  const Tensor factor = 1 / scale_.value();
  for (Tensor& gradient : gradients.leaves()) gradient = gradient * factor;
  return gradients;
}

Tensor LossScale::update(const Optimizers& optimizers, const Gradients& gradients) const {
  std::vector<Variable> updated = optimizers.parameters();
  for (const Variable& variable : optimizers.variables()) updated.push_back(variable);
  const Tensors before(updated.begin(), updated.end());
  optimizers.update(gradients);
  Tensor finite = all_finite(gradients);
  for (size_t i = 0; i < updated.size(); ++i) {
    const Tensor after = updated[i];
    if (&after.state() != &before[i].state()) updated[i].assign(where(finite, after, before[i]));
  }

  const Tensor good = where(finite, good_updates_ + 1, 0);
  const Tensor grows = good >= growth_interval;
  const Tensor next = where(finite, where(grows, scale_ * 2, scale_), scale_ / 2);
  scale_.assign(minimum(maximum(next, least_scale), greatest_scale));
  good_updates_.assign(where(grows, 0, good));
  return finite;
}

nn::Named<Variable> LossScale::variables() const {
  return {{scale_name, scale_}, {good_updates_name, good_updates_}};
}

Precision::Precision(std::string_view name) : is_reduced(name != "float32") {
  if (name == "float16") {
    loss_scale.emplace();
  } else if (name != "float32" && name != "tf32" && name != "bfloat16") {
    fail<ValueError>(R"(Trainer: precision must be "float32", "tf32", "bfloat16" or "float16", not "{}".)",
                     name);
  }
}

void Precision::check_scaling() const {
  if (is_reduced || current_precision() != "float16") return;
  fail<ValueError>(
      "Trainer: it was called under precision(\"float16\"), where small gradients vanish unless the loss is "
      "scaled. Give the Trainer itself the precision \"float16\".");
}

void Precision::adapt(TensorDict& state) const {
  for (const auto& [name, variable] : LossScale().variables()) {
    if (loss_scale) {
      state.try_emplace(name, variable.value());
    } else {
      state.erase(name);
    }
  }
  const auto saved = state.find(scale_name);
  if (saved == state.end() || saved->second.size() != 1) return;
  if (const auto scale = saved->second.item<double>(); !(scale > 0 && std::isfinite(scale))) {
    fail<ValueError>("Trainer: \"{}\" must be finite and positive, but it is {}.", scale_name, scale);
  }
}

}  // namespace weft::detail
