// Saving a Trainer, and going on from what was saved.
#include "train/checkpoint.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "core/check.hpp"
#include "core/number.hpp"
#include "io/file.hpp"
#include "io/tensors.hpp"
#include "nn/module_state.hpp"
#include "nn/state_dict.hpp"
#include "train/migration.hpp"
#include "train/trainer_state.hpp"
#include "weft/io.hpp"
#include "weft/random.hpp"

namespace weft {
namespace {

using detail::DataPosition;
using detail::TrainerState;

/// Goes up when a saved Trainer's entries change their meaning.
constexpr int64_t format_version = 2;
const std::string version_name = "trainer.version";
const std::string progress_name = "trainer.progress";
const std::string part_rows_name = "trainer.epoch_rows";
const std::string part_sum_prefix = "trainer.epoch_sum.";
const std::string norm_name = "trainer.grad_norm";

bool is_count(int64_t value) { return value >= 0 && value < int64_t{1} << 60; }

/// Saved as one int64 vector.
struct SavedProgress {
  int64_t steps, epochs;
  DataPosition position;
  detail::Bookmark bookmark;
  int64_t pending;
};
constexpr int64_t progress_size = sizeof(SavedProgress) / sizeof(int64_t);

/// What a checkpoint calls the optimiser's parameters. One that is shared has the least of its names.
std::vector<std::string> parameter_names(const TrainerState& trainer) {
  std::unordered_map<const detail::VariableState*, std::string> in_model;
  for (const auto& [name, variable] : detail::state_variables(trainer.model)) {
    std::string& least = in_model.try_emplace(&variable.state(), name).first->second;
    least = std::min(least, name);
  }
  std::vector<std::string> names;
  for (size_t outside = 0; const Variable& parameter : trainer.parameters()) {
    const auto found = in_model.find(&parameter.state());
    names.push_back(found != in_model.end() ? "model." + found->second
                                            : fmt::format("trainer.parameter.{}", outside++));
  }
  return names;
}

/// All but the optimiser's state and what only a trace finds.
nn::Named<Variable> saved_variables(const TrainerState& trainer, const std::vector<std::string>& names) {
  nn::Named<Variable> named{{"trainer.random", random::state()}};
  for (const auto& [name, variable] : detail::state_variables(trainer.model)) {
    named.emplace_back("model." + name, variable);
  }
  if (const auto& scale = trainer.precision.loss_scale)
    std::ranges::copy(scale->variables(), std::back_inserter(named));
  // What is trained outside the model, such as a weight in the loss, would be lost otherwise.
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].starts_with("model.")) named.emplace_back(names[i], trainer.parameters()[i]);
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
  if (!is_count(part.rows)) fail<ValueError>("{}: \"{}\" is damaged.", function, part_rows_name);
  for (const auto& [name, sum] : detail::extract_prefixed(state, part_sum_prefix))
    part.sums[name.substr(part_sum_prefix.size())] = sum.item<double>();
  return part;
}

SavedProgress take_progress(const std::string& function, TensorDict& state) {
  std::array<int64_t, progress_size> words{};
  std::ranges::copy(take_integers(function, state, progress_name, {progress_size}), words.begin());
  const auto progress = std::bit_cast<SavedProgress>(words);
  const DataPosition& position = progress.position;
  const std::array counts{progress.steps, progress.epochs,         position.epoch,
                          position.batch, progress.bookmark.batch, progress.pending};
  if (!std::ranges::all_of(counts, is_count) ||
      static_cast<double>(position.epoch) * static_cast<double>(position.rows) > 0x1p60) {
    fail<ValueError>("{}: \"{}\" is damaged.", function, progress_name);
  }
  return progress;
}

/// Those of a saved Trainer, with their values waiting to be delivered.
detail::LossVariables take_loss_variables(const std::string& function, const TrainerState& trainer,
                                          TensorDict& state) {
  detail::LossVariables variables = trainer.loss_variables;
  const auto batch = variables.load(function, state);
  return batch ? trainer.with_found_variables(variables, *batch, nullptr) : variables;
}

void load_trainer(const std::string& function, TrainerState& trainer, TensorDict state) {
  const std::vector<std::string> names = parameter_names(trainer);
  const int64_t version = take_integers(function, state, version_name, {})[0];
  if (version == 1) {
    state = detail::migrate_from_format_1(state, names, trainer.training.period);
  } else if (version != format_version) {
    fail<ValueError>("{}: it was saved in format {}, but this version of weft reads up to format {}.",
                     function, version, format_version);
  }
  const SavedProgress progress = take_progress(function, state);
  detail::EpochPart part = take_epoch_part(function, state);
  detail::LossVariables loss_variables = take_loss_variables(function, trainer, state);
  const auto load_optimizers = trainer.optimizers.loading(function, state, names);
  const detail::Assignments averages = trainer.average.take(function, state, names);
  detail::StepReports reports = detail::StepReports::loaded(function, state);
  const auto left_out = detail::FrozenWeights::take(function, trainer.model, state);
  const TensorDict accumulated = detail::extract_prefixed(state, detail::Accumulator::prefix);
  trainer.precision.adapt(state);
  nn::Named<Variable> variables = saved_variables(trainer, names);
  std::erase_if(variables, [&](const auto& each) { return left_out.contains(&each.second.state()); });
  variables.emplace_back(norm_name, trainer.gradient_limit.norm());
  state.try_emplace(norm_name, detail::host_scalar(0.0));
  const detail::Assignments assignments = detail::assignments_from(function, variables, state);
  const auto load_accumulated = trainer.accumulator.loading(function, accumulated, names);

  for (const auto& [variable, value] : assignments) variable.assign(value);
  for (const auto& [variable, value] : averages) variable.assign(value);
  load_optimizers();
  trainer.frozen.note_loaded(trainer.model, left_out);
  trainer.reports = std::move(reports);
  trainer.training.last = {};
  load_accumulated();
  loss_variables.deliver();
  trainer.loss_variables = std::move(loss_variables);
  trainer.training.steps = progress.steps;
  trainer.training.epochs = progress.epochs;
  trainer.training.pending = progress.pending;
  trainer.position = progress.position;
  trainer.position_was_loaded = true;
  trainer.bookmark = progress.bookmark;
  trainer.bookmarks = {.loaded = progress.bookmark};
  trainer.loaded_part = std::move(part);
  trainer.training.metrics.clear();
}

/// All that training changes must be finite, unless it never was: a buffer may start at infinity.
void check_not_spoilt(const std::string& path, const TrainerState& trainer, const io::Arrays& arrays) {
  const std::vector<std::string> names = parameter_names(trainer);
  for (const std::string& name : names) detail::check_worth_saving(path, name, arrays.at(name));
  for (const nn::Named<Variable>& variables :
       {saved_variables(trainer, names), trainer.loss_variables.variables()}) {
    for (const auto& [name, variable] : variables) {
      const auto watched = trainer.was_finite.find(&variable.state());
      if (watched != trainer.was_finite.end() && watched->second.second && arrays.contains(name))
        detail::check_worth_saving(path, name, arrays.at(name));
    }
  }
  for (const auto& [name, array] : arrays) {
    if (trainer.optimizers.is_slot(name) || name.starts_with(detail::WeightAverage::prefix))
      detail::check_worth_saving(path, name, array);
  }
}

}  // namespace

bool detail::is_worth_saving(const HostArray& values) {
  const Type stored = stored_type(values.type);
  const auto [dtype, count] = std::pair(stored.dtype, stored.size());
  std::array<double, 1024> wide{};
  for (int64_t done = 0; done < count; done += std::ssize(wide)) {
    const int64_t part = std::min<int64_t>(count - done, std::ssize(wide));
    convert_elements(&values.bytes[done * itemsize(dtype)], dtype, wide.data(), float64, part);
    if (!std::all_of(wide.begin(), wide.begin() + part, [](double value) { return value < HUGE_VAL; }))
      return false;
  }
  return true;
}

void detail::check_worth_saving(const std::string& path, const std::string& name, const HostArray& weights) {
  if (is_worth_saving(weights)) return;
  fail<DivergenceError>("\"{}\" is no longer finite, so \"{}\" was left as it is.", name, path);
}

void TrainerState::share_state() const {
  if (parallel.size() == 1) return;
  nn::Named<Variable> variables = saved_variables(*this, parameter_names(*this));
  for (const Variable& variable : optimizers.variables()) variables.emplace_back("", variable);
  int64_t bytes = 0;
  for (const auto& [name, variable] : variables) bytes += variable.state().type.bytes();
  parallel.check_same("model, optimiser and options",
                      {std::ssize(variables), bytes, options.accumulate, options.device == "auto" ? 1 : 0,
                       std::bit_cast<int64_t>(options.ema_decay.value_or(-1))});
  for (const auto& [name, variable] : variables) {
    HostArray array = detail::to_host(variable.value());
    parallel.copy_from_first(array);
    variable.assign(io::to_tensor(array, variable.device()));
  }
}

void TrainerState::note_position(const Bookmark& mark) {
  position = {};
  bookmark = mark;
}

void TrainerState::note_position(const LoaderState& loader) {
  bookmark = {};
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

TensorDict Trainer::state_dict() const { return state_dict({}); }

TensorDict Trainer::state_dict(const CheckpointOptions& options) const {
  const std::vector<std::string> names = parameter_names(*state_);
  TensorDict state = detail::snapshot(saved_variables(*state_, names));
  if (!options.frozen) state_->frozen.leave_out(state_->model, state);
  state.merge(state_->optimizers.save(names));
  state.merge(state_->average.save(names));
  state.merge(state_->reports.save());
  // The steps between two updates still report it.
  if (state_->training.accumulates() && clip_grad_norm())
    state.emplace(norm_name, state_->gradient_limit.norm());
  state.merge(state_->accumulator.save(names));
  state.merge(state_->loss_variables.save());
  const SavedProgress progress{steps(), epochs(), state_->position, state_->bookmark,
                               state_->training.pending};
  state.emplace(version_name, detail::host_scalar(format_version));
  state.emplace(progress_name, detail::from_host(&progress, {int64, {progress_size}}, {}));
  const detail::EpochPart part =
      state_->loaded_part.rows > 0 ? state_->loaded_part : state_->training.metrics.running();
  if (state_->position.batch + state_->bookmark.batch == 0 || part.rows == 0) return state;
  state.emplace(part_rows_name, detail::host_scalar(part.rows));
  for (const auto& [name, sum] : part.sums) state.emplace(part_sum_prefix + name, detail::host_scalar(sum));
  return state;
}

void Trainer::load_state_dict(const TensorDict& state) const {
  load_trainer("Trainer::load_state_dict", *state_, state);
}

void Trainer::save(const std::string& path) const { save(path, {}); }

void Trainer::save(const std::string& path, const CheckpointOptions& options) const {
  if (state_->parallel.rank() != 0) return;
  const TensorDict state = state_dict(options);
  io::Archive archive{io::to_arrays(state),
                      {{"format", "weft-trainer"}, {"version", std::to_string(format_version)}}};
  check_not_spoilt(path, *state_, archive.arrays);
  if (io::has_extension(path, ".npz") || io::has_extension(path, ".npy")) return weft::save(path, state);
  io::add_checksum(archive);
  io::write_safetensors(path, archive);
}

void Trainer::load(const std::string& path) const {
  state_->parallel.meet();  // the first process may still be writing it
  load_trainer(path, *state_, weft::load(path, {.device = Device()}));
}

}  // namespace weft
