// Saving a Trainer, and going on from what was saved.
#include <algorithm>
#include <array>
#include <bit>
#include <unordered_set>

#include "core/check.hpp"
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

void load_trainer(const std::string& function, TrainerState& trainer, TensorDict state) {
  const int64_t version = take_integers(function, state, version_name, {})[0];
  if (version != format_version) {
    fail<ValueError>("{}: it was saved in format {}, but this version of weft reads format {}.", function,
                     version, format_version);
  }
  std::array<int64_t, progress_size> words{};
  std::ranges::copy(take_integers(function, state, progress_name, {progress_size}), words.begin());
  const auto progress = std::bit_cast<SavedProgress>(words);
  const auto is_count = [](int64_t value) { return value >= 0 && value < int64_t{1} << 60; };
  const DataPosition& position = progress.position;
  if (!std::ranges::all_of(std::array{progress.steps, progress.epochs, position.epoch, position.batch},
                           is_count) ||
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
}

}  // namespace

void TrainerState::note_position(const LoaderState& loader) {
  position = {loader.rows,         loader.used_rows,        loader.options.batch_size,
              loader.seed ? 1 : 0, loader.seed.value_or(0), loader.cursor.epoch,
              loader.cursor.batch};
}

void TrainerState::resume(LoaderState& loader) {
  if (!std::exchange(position_was_loaded, false)) return;
  if (position.rows != loader.rows || position.used_rows != loader.used_rows ||
      position.batch_size != loader.options.batch_size || position.batch >= loader.batches()) {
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
  return state;
}

void Trainer::load_state_dict(const TensorDict& state) const {
  load_trainer("Trainer::load_state_dict", *state_, state);
}

void Trainer::save(const std::string& path) const { weft::save(path, state_dict()); }

void Trainer::load(const std::string& path) const {
  load_trainer(path, *state_, weft::load(path, {.device = Device()}));
}

}  // namespace weft
