#include "train/terms.hpp"

#include <cmath>

#include "core/check.hpp"
#include "ops/host_values.hpp"
#include "tensor/apply.hpp"
#include "tensor/trace.hpp"
#include "train/splitter.hpp"
#include "weft/ops.hpp"
#include "weft/trainer.hpp"

namespace weft::detail {
namespace {

std::string refusal_of(const std::string& name, std::string_view obstacle) {
  return fmt::format(
      "Trainer: {} is {}, so several batches or processes cannot give what one batch of all their rows "
      "would. "
      "Return a sum or a mean over the rows. To average each batch's own value instead, return "
      "wf.weighted(value, count), with a count such as len(x).",
      name == "loss" ? "the loss" : fmt::format("the metric \"{}\"", name), obstacle);
}

}  // namespace

Tensor total_of(const Terms& terms) {
  Tensor total;
  for (const auto& [key, term] : terms) total = total.defined() ? total + term.value : term.value;
  return total;
}

Tensor times_count(const Tensor& value, const Tensor& count) {
  const Tensor factor = astype(count, value.dtype());
  return where(factor == 0, 0, value * factor);
}

Tensor over_count(const Tensor& total, const Tensor& count) {
  const Tensor divisor = astype(count, total.dtype());
  return total * where(divisor == 0, 0, 1 / divisor);
}

LossRecord::LossRecord(const Measure& measure, Tensors batch) : batch(std::move(batch)) {
  const LossListener listener(notes);
  Tape(log).record([&] { values = measure(this->batch); });
}

Measured unsplit(const TensorDict& values) {
  Measured measured;
  for (const auto& [name, value] : values) measured[name][rows_term].value = value;
  return measured;
}

void Refusals::add(const std::string& name, std::string_view obstacle, const Tensor& applies) {
  const std::string message = refusal_of(name, obstacle);
  if (!flags_.contains(message)) {
    const EagerScope eager;
    flags_.emplace(message, roaming_variable(host_scalar(false)));
  }
  const Variable& flag = flags_.at(message);
  flag.assign(logical_or(flag, applies));
}

void Refusals::add_for_labels(const std::string& name, const Tensor& ignores_labels) {
  if (ignores_labels.defined())
    add(name, "made of means inside a scan or a vmap that each ignore labels of their own", ignores_labels);
}

void Refusals::raise() const {
  for (const auto& [message, flag] : flags_) {
    if (!flag.value().item<bool>()) continue;
    clear();
    throw ValueError(message);
  }
}

void Refusals::clear() const {
  for (const auto& [message, flag] : flags_) flag.assign(host_scalar(false));
}

Measured split_into_terms(const LossRecord& record, const BatchInfo& info, int processes,
                          const Measure& measure, Refusals* refusals) {
  Splitter splitter(record, info, processes, measure);
  Measured measured;
  for (const auto& [name, value] : record.values) {
    const bool has_gradients = refusals != nullptr && name == "loss";
    Split split = splitter.split(value, has_gradients ? Use::gradients : Use::report);
    if (!split.obstacle.empty()) throw ValueError(refusal_of(name, split.obstacle));
    if (has_gradients) refusals->add_for_labels(name, split.ignores_labels);
    measured.emplace(name, std::move(split.terms));
  }
  return measured;
}

}  // namespace weft::detail

namespace weft {

Tensor weighted(const Tensor& loss, const Operand& count) {
  if (loss.size() != 1) {
    fail<ShapeError>("weighted: the loss must be a scalar, but it has shape {}. Reduce it to its mean.",
                     shape_text(loss.shape()));
  }
  if (!count.is_scalar() && count.tensor().size() != 1) {
    fail<ShapeError>("weighted: the count must be a scalar, but it has shape {}. For a mask, pass sum(mask).",
                     shape_text(count.tensor().shape()));
  }
  if (count.is_scalar() && !(count.scalar().real() >= 0 && std::isfinite(count.scalar().real())))
    fail<ValueError>("weighted: the count must be finite and not negative, but it is {}.",
                     count.scalar().real());
  if (!detail::LossListener::is_listening()) return loss;
  const detail::Placement placement = detail::placement_of(loss);
  // Another name, so that other uses of the loss keep their meaning.
  Tensor mean = detail::Context::rename(reshape(loss, {}), placement);
  const auto counted = [=] {
    return count.is_scalar() ? detail::filled({float64, {}}, count.scalar().real(), placement)
                             : count.tensor();
  };
  return detail::noted({.loss = mean, .count = counted});
}

}  // namespace weft
