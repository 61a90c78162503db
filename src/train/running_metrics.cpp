#include "train/running_metrics.hpp"

#include <algorithm>
#include <utility>

#include "backends/registry.hpp"
#include "ops/host_values.hpp"
#include "tensor/apply.hpp"
#include "tensor/context.hpp"
#include "weft/creation.hpp"

namespace weft::detail {
namespace {

const Type sums_type{float64, {RunningMetrics::slots}};

/// Copies the sums out and zeroes them where they are, so that a GPU's graph keeps its addresses.
Tensor drain(const Variable& sums) {
  static constexpr std::array<double, RunningMetrics::slots> zeros{};
  const Device device = sums.device();
  Tensor copy = allocate_tensor(sums_type, {device, true});
  std::byte* const home = sums.state().claim(device);
  backend_for(device).copy(copy.state().buffer->data(), home, sizeof zeros);
  backend_for(device).upload(home, zeros.data(), sizeof zeros);
  return copy;
}

}  // namespace

Means EpochPart::means() const {
  Means values;
  for (const auto& [key, sum] : sums) {
    const std::string term = key.substr(0, key.find('.')), name = key.substr(key.find('.') + 1);
    const auto beside = [&](const char* suffix) {
      const auto found = sums.find(term + suffix + name);
      return found == sums.end() ? 0 : found->second;
    };
    if (term == sum_term) {
      values[name] += sum;
    } else if (term == rows_term) {
      values[name] += sum / static_cast<double>(rows);
    } else if (term.find('_') == std::string::npos) {
      // If the loss changed on the way, a term counts for the rows that had it.
      const double count = beside("_count.");
      values[name] += count == 0 ? 0 : sum / count * (beside("_rows.") / static_cast<double>(rows));
    }
  }
  return values;
}

void RunningMetrics::add_to(const std::string& key, const Tensor& value, double factor, const Tensor& slot) {
  if (!sums_.contains(key)) {
    const EagerScope eager;
    sums_.emplace(key, roaming_variable(host_zeros(sums_type)));
  }
  const Variable& sums = sums_.at(key);
  TensorNest nest("Trainer");
  const ir::Expr i = nest.loop(slots);
  const ir::Expr chosen = slot.defined() ? nest.at(slot, {}) : nest.integer(0);
  const ir::Expr term =
      value.defined() ? cast(nest.at(value, {}), float64) * factor : nest.real(factor, float64);
  sums.assign(nest.run({i}, nest.at(sums, {i}) + select(i == chosen, term, 0.0), sums_type));
}

void RunningMetrics::add(const Measured& measured, int64_t rows, const Tensor& slot) {
  for (const auto& [name, terms] : measured) {
    for (const auto& [key, term] : terms) {
      if (!term.count.defined()) {
        add_to(key + "." + name, term.value, key == sum_term ? 1 : static_cast<double>(rows), slot);
        continue;
      }
      add_to(key + "." + name, times_count(astype(term.value, float64), term.count), 1, slot);
      add_to(key + "_count." + name, term.count, 1, slot);
      add_to(key + "_rows." + name, {}, static_cast<double>(rows), slot);
    }
  }
}

void RunningMetrics::close() {
  if (open_rows_ == Rows{}) return;
  Closed& closed =
      closed_.emplace_back(Closed{{}, std::exchange(open_rows_, {}), std::exchange(carried_, {})});
  for (const auto& [name, sums] : sums_) closed.sums.emplace(name, drain(sums));
}

std::vector<Means> RunningMetrics::take() {
  std::vector<Means> epochs;
  for (const Closed& closed : std::exchange(closed_, {})) {
    std::map<std::string, std::vector<double>> sums;
    for (const auto& [key, tensor] : closed.sums) sums.emplace(key, tensor.to_vector<double>());
    EpochPart part = closed.carried;
    for (int64_t slot = 0; slot < slots; ++slot) {
      if (closed.rows[slot] == 0) continue;
      part.rows += closed.rows[slot];
      for (const auto& [key, values] : sums) part.sums[key] += values[slot];
      epochs.push_back(std::exchange(part, {}).means());
    }
  }
  return epochs;
}

EpochPart RunningMetrics::running() const {
  int64_t slot = slots - 1;
  while (slot >= 0 && open_rows_[slot] == 0) --slot;
  if (slot < 0) return carried_;
  const bool is_first = std::count(open_rows_.begin(), open_rows_.end(), 0) == slots - 1;
  EpochPart part = is_first ? carried_ : EpochPart();
  part.rows += open_rows_[slot];
  for (const auto& [name, sums] : sums_) part.sums[name] += sums.value().to_vector<double>()[slot];
  return part;
}

std::optional<double> RunningMetrics::running_loss() const {
  const EpochPart part = running();
  return part.rows == 0 ? std::nullopt : std::optional(part.means()["loss"]);
}

void RunningMetrics::clear() {
  close();
  closed_.clear();
  carried_ = {};
}

}  // namespace weft::detail
