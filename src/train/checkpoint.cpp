// Saving a Trainer, and going on from what was saved.
#include "train/checkpoint.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <unordered_set>

#include "core/check.hpp"
#include "core/number.hpp"
#include "io/file.hpp"
#include "io/tensors.hpp"
#include "nn/module_state.hpp"
#include "nn/state_dict.hpp"
#include "optim/optimizer.hpp"
#include "train/trainer_state.hpp"
#include "weft/io.hpp"
#include "weft/random.hpp"

namespace weft {
namespace {

using detail::DataPosition;
using detail::TrainerState;

/// Goes up when a saved Trainer's entries change their meaning.
constexpr int64_t format_version = 1;
const std::string version_name = "trainer.version";
const std::string progress_name = "trainer.progress";
const std::string part_rows_name = "trainer.epoch_rows";
const std::string part_sum_prefix = "trainer.epoch_sum.";

/// Saved as one int64 vector.
struct SavedProgress {
  int64_t steps, epochs;
  DataPosition position;
};
constexpr int64_t progress_size = sizeof(SavedProgress) / sizeof(int64_t);

nn::Named<Variable> saved_variables(const TrainerState& trainer) {
  nn::Named<Variable> named{{"trainer.random", random::state()}};
  for (const auto& [name, variable] : detail::state_variables(trainer.model)) {
    named.emplace_back("model." + name, variable);
  }
  for (const auto& [name, variable] : trainer.optimizer.state().variables()) {
    named.emplace_back("optimizer." + name, variable);
  }
  for (size_t i = 0; i < trainer.accumulated.size(); ++i) {
    named.emplace_back(fmt::format("trainer.accumulated.{}", i), trainer.accumulated[i]);
  }
  if (const auto& scale = trainer.precision.loss_scale)
    std::ranges::copy(scale->variables(), std::back_inserter(named));
  // What is trained outside the model, such as a weight in the loss, would be lost otherwise.
  std::unordered_set<const detail::VariableState*> listed;
  for (const auto& [name, variable] : named) listed.insert(&variable.state());
  const std::vector<Variable>& parameters = trainer.optimizer.parameters();
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!listed.contains(&parameters[i].state())) {
      named.emplace_back(fmt::format("trainer.parameter.{}", i), parameters[i]);
    }
  }
  return named;
}

/// Takes an int64 entry out of the state.
std::vector<int64_t> take_integers(const std::string& function, TensorDict& state, const std::string& name,
                                   const Shape& shape) {
  const auto entry = state.extract(name);
  if (!entry || detail::type_of(entry.mapped()) != Type{int64, shape}) {
    fail<ValueError>(
        "{}: this is not a saved Trainer, because it lacks a valid \"{}\". For weights alone, use the "
        "model's "
        "load_state_dict.",
        function, name);
  }
  return entry.mapped().to_vector<int64_t>();
}

detail::EpochPart take_epoch_part(const std::string& function, TensorDict& state) {
  detail::EpochPart part;
  if (!state.contains(part_rows_name)) return part;
  part.rows = take_integers(function, state, part_rows_name, {})[0];
  for (auto entry = state.lower_bound(part_sum_prefix);
       entry != state.end() && entry->first.starts_with(part_sum_prefix); entry = state.erase(entry)) {
    part.sums[entry->first.substr(part_sum_prefix.size())] = entry->second.item<double>();
  }
  return part;
}

void load_trainer(const std::string& function, TrainerState& trainer, TensorDict state) {
  const int64_t version = take_integers(function, state, version_name, {})[0];
  if (version != format_version) {
    fail<ValueError>("{}: it was saved in format {}, but this version of weft reads format {}.", function,
                     version, format_version);
  }
  std::array<int64_t, progress_size> words{};
  std::ranges::copy(take_integers(function, state, progress_name, {progress_size}), words.begin());
  const auto progress = std::bit_cast<SavedProgress>(words);
  detail::EpochPart part = take_epoch_part(function, state);
  const auto is_count = [](int64_t value) { return value >= 0 && value < int64_t{1} << 60; };
  const DataPosition& position = progress.position;
  if (!std::ranges::all_of(
          std::array{progress.steps, progress.epochs, position.epoch, position.batch, part.rows}, is_count) ||
      static_cast<double>(position.epoch) * static_cast<double>(position.rows) > 0x1p60) {
    fail<ValueError>("{}: \"{}\" is damaged.", function, progress_name);
  }
  trainer.optimizer.state().check_saved_rates(state, "optimizer.");
  trainer.precision.adapt(state);
  detail::restore(function, saved_variables(trainer), state, true);
  trainer.training.steps = progress.steps;
  trainer.training.epochs = progress.epochs;
  trainer.position = position;
  trainer.position_was_loaded = true;
  trainer.loaded_part = std::move(part);
  trainer.training.tally.clear();
}

}  // namespace

void detail::check_worth_saving(const std::string& path, const std::string& name, const HostArray& weights) {
  const auto [dtype, count] = std::pair(weights.type.dtype, weights.type.size());
  std::array<double, 1024> values{};
  for (int64_t done = 0; done < count; done += std::ssize(values)) {
    const int64_t part = std::min(count - done, std::ssize(values));
    convert_elements(&weights.bytes[done * itemsize(dtype)], dtype, values.data(), float64, part);
    if (std::all_of(values.begin(), values.begin() + part, [](double value) { return value < HUGE_VAL; }))
      continue;
    fail<DivergenceError>("\"{}\" is no longer finite, so \"{}\" was left as it is.", name, path);
  }
}

void TrainerState::share_state() const {
  if (team.size() == 1) return;
  const nn::Named<Variable> variables = saved_variables(*this);
  int64_t bytes = 0;
  for (const auto& [name, variable] : variables) bytes += variable.state().type.bytes();
  team.check_same("model, optimiser and options",
                  {std::ssize(variables), bytes, options.accumulate, options.device == "auto" ? 1 : 0});
  for (const auto& [name, variable] : variables) {
    HostArray array = detail::to_host(variable.value());
    team.copy_from_first(array);
    variable.assign(io::to_tensor(array, variable.device()));
  }
}

void TrainerState::note_position(const LoaderState& loader) {
  position = {loader.rows,         loader.used_rows,        loader.options.batch_size,
              loader.seed ? 1 : 0, loader.seed.value_or(0), loader.cursor.epoch,
              loader.cursor.batch};
}

void TrainerState::resume(LoaderState& loader) {
  if (!std::exchange(position_was_loaded, false)) return;
  if (position.rows != loader.rows || position.used_rows != loader.used_rows ||
      position.batch_size != loader.options.batch_size || position.batch >= loader.batches()) {
    loaded_part = {};
    return;
  }
  if (position.has_seed != 0) loader.seed = position.seed;
  loader.cursor = {position.epoch, position.batch};
}

TensorDict Trainer::state_dict() const {
  TensorDict state = detail::snapshot(saved_variables(*state_));
  const SavedProgress progress{steps(), epochs(), state_->position};
  state.emplace(version_name, detail::host_scalar(format_version));
  state.emplace(progress_name, detail::from_host(&progress, {int64, {progress_size}}, {}));
  const detail::EpochPart part =
      state_->loaded_part.rows > 0 ? state_->loaded_part : state_->training.tally.running();
  if (state_->position.batch == 0 || part.rows == 0) return state;
  state.emplace(part_rows_name, detail::host_scalar(part.rows));
  for (const auto& [name, sum] : part.sums) state.emplace(part_sum_prefix + name, detail::host_scalar(sum));
  return state;
}

void Trainer::load_state_dict(const TensorDict& state) const {
  load_trainer("Trainer::load_state_dict", *state_, state);
}

void Trainer::save(const std::string& path) const {
  if (state_->team.rank() != 0) return;
  io::Archive archive{io::to_arrays(state_dict()),
                      {{"format", "weft-trainer"}, {"version", std::to_string(format_version)}}};
  std::unordered_set<const detail::VariableState*> trained;
  for (const Variable& parameter : state_->optimizer.parameters()) trained.insert(&parameter.state());
  for (const auto& [name, variable] : saved_variables(*state_)) {
    if (trained.contains(&variable.state())) detail::check_worth_saving(path, name, archive.arrays.at(name));
  }
  if (io::has_extension(path, ".npz") || io::has_extension(path, ".npy"))
    return weft::save(path, state_dict());
  io::add_checksum(archive);
  io::write_safetensors(path, archive);
}

void Trainer::load(const std::string& path) const {
  state_->team.meet();  // the first process may still be writing it
  load_trainer(path, *state_, weft::load(path, {.device = Device()}));
}

}  // namespace weft
