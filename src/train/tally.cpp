#include "train/tally.hpp"

#include <algorithm>
#include <utility>

#include "backends/registry.hpp"
#include "ops/host_values.hpp"
#include "tensor/apply.hpp"
#include "tensor/context.hpp"

namespace weft::detail {
namespace {

const Type sums_type{float64, {Tally::slots}};

/// Copies the sums out and zeroes them where they are, so that a GPU's graph keeps its addresses.
Tensor drain(const Variable& sums) {
  static constexpr std::array<double, Tally::slots> zeros{};
  const Device device = sums.device();
  Tensor copy = allocate_tensor(sums_type, {device, true});
  std::byte* const home = sums.state().claim(device);
  backend_for(device).copy(copy.state().buffer->data(), home, sizeof zeros);
  backend_for(device).upload(home, zeros.data(), sizeof zeros);
  return copy;
}

std::pair<double, int64_t> part_of(const EpochPart& part, const std::string& name) {
  const auto found = part.sums.find(name);
  if (found == part.sums.end()) return {0, 0};
  return {found->second, part.rows};
}

}  // namespace

void Tally::add(const TensorDict& values, int64_t rows, const Tensor& slot) {
  for (const auto& [name, value] : values) {
    if (!sums_.contains(name)) {
      const EagerScope eager;
      sums_.emplace(name, roaming_variable(host_zeros(sums_type)));
    }
    const Variable& sums = sums_.at(name);
    TensorNest nest("Trainer");
    const ir::Expr i = nest.loop(slots);
    const ir::Expr chosen = slot.defined() ? nest.at(slot, {}) : nest.integer(0);
    const ir::Expr term = cast(nest.at(value, {}), float64) * static_cast<double>(rows);
    sums.assign(nest.run({i}, nest.at(sums, {i}) + select(i == chosen, term, 0.0), sums_type));
  }
}

void Tally::close() {
  if (open_rows_ == Rows{}) return;
  Closed& closed =
      closed_.emplace_back(Closed{{}, std::exchange(open_rows_, {}), std::exchange(carried_, {})});
  for (const auto& [name, sums] : sums_) closed.sums.emplace(name, drain(sums));
}

std::vector<Means> Tally::take() {
  std::vector<Means> epochs;
  for (const Closed& closed : std::exchange(closed_, {})) {
    const size_t first = epochs.size();
    for (const auto& [name, tensor] : closed.sums) {
      const std::vector<double> sums = tensor.to_vector<double>();
      size_t epoch = first;
      for (int64_t slot = 0; slot < slots; ++slot) {
        if (closed.rows[slot] == 0) continue;
        if (epoch == epochs.size()) epochs.emplace_back();
        const auto [sum, rows] = epoch == first ? part_of(closed.carried, name) : std::pair(0.0, int64_t{0});
        epochs[epoch++][name] = (sum + sums[slot]) / static_cast<double>(rows + closed.rows[slot]);
      }
    }
  }
  return epochs;
}

EpochPart Tally::running() const {
  int64_t slot = slots - 1;
  while (slot >= 0 && open_rows_[slot] == 0) --slot;
  if (slot < 0) return carried_;
  const bool is_first = std::count(open_rows_.begin(), open_rows_.end(), 0) == slots - 1;
  EpochPart part = is_first ? carried_ : EpochPart();
  part.rows += open_rows_[slot];
  for (const auto& [name, sums] : sums_) part.sums[name] += sums.value().to_vector<double>()[slot];
  return part;
}

std::optional<double> Tally::running_loss() const {
  const auto [sum, rows] = part_of(running(), "loss");
  return rows == 0 ? std::nullopt : std::optional(sum / static_cast<double>(rows));
}

void Tally::clear() {
  close();
  closed_.clear();
  carried_ = {};
}

}  // namespace weft::detail
