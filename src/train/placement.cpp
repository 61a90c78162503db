// Where a Trainer's model goes.
#include <algorithm>
#include <thread>
#include <unordered_set>

#include "backends/best_gpu.hpp"
#include "nn/module_state.hpp"
#include "tensor/narrowing.hpp"
#include "tensor/watching.hpp"
#include "train/choose_device.hpp"
#include "train/resident_types.hpp"
#include "train/trainer_state.hpp"

namespace weft::detail {
namespace {

bool is_gpu(Device device) { return device.kind() != Device::Kind::cpu; }

std::vector<Variable> own_variables(const TrainerState& trainer) {
  std::vector<Variable> variables = trainer.parameters();
  for (const auto& [name, variable] : state_variables(trainer.model)) variables.push_back(variable);
  return variables;
}

/// The device of anything that the step uses and the Trainer may not move, such as a second model.
std::optional<Device> required_device(const TrainerState& trainer, const Traced& step) {
  std::unordered_set<const VariableState*> own;
  for (const Variable& variable : own_variables(trainer)) own.insert(&variable.state());
  for (const Variable& variable : step.reads) {
    if (!variable.state().roaming && !own.contains(&variable.state())) return variable.device();
  }
  for (const Tensor& capture : step.captures) {
    if (placement_of(capture).placed) return capture.device();
  }
  return std::nullopt;
}

std::vector<TensorState> as_resident(std::vector<TensorState> batch, const ir::Graph& step) {
  for (size_t i = 0; i < batch.size(); ++i) {
    if (batch[i].type.dtype == float64) batch[i].type.dtype = type_needed(step, i, float32);
  }
  return batch;
}

Device choose_device(TrainerState& trainer, const std::vector<TensorState>& batch, const FormPointer& form,
                     double steps, bool resident) {
  // A GPU that is in use already has been chosen by the caller.
  const Device current = trainer.parameters().front().device();
  if (is_gpu(current)) return current;
  for (const TensorState& part : batch) {
    if (is_gpu(part.placement.device)) return part.placement.device;
  }
  const auto function = [&](const Tensors& inputs) {
    return Tensors{total_of(
        train_on(trainer, inputs, {.rows = batch_rows(inputs), .form = form}, true, Purpose::estimate)
            .at("loss"))};
  };
  const auto trace_with = [&](const std::vector<TensorState>& parts) {
    return trace_watched([&] { return trace("Trainer", parts, function); }).traced;
  };
  const Traced step = trace_with(batch);
  if (const std::optional<Device> required = required_device(trainer, step)) return *required;
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  Job job = job_of(step.graph, steps, resident);
  // No driver is started for a job that the best of cards would not repay.
  if (trainer.parallel.of_first(gpu_is_faster(job, cores) ? 1 : 0) == 0) return current;
  const std::optional<Gpu> gpu = best_gpu();
  if (gpu && gpu->float64_slowdown == 0 && resident) {
    const std::vector<TensorState> kept = as_resident(batch, step.graph);
    job = job_of(trace_with(kept).graph, steps, resident);
    // A batch's array stays on the device with all its rows.
    if (std::ranges::any_of(kept, [](const TensorState& part) { return part.type.dtype == float64; }))
      job.largest_float64 = INT64_MAX;
  }
  const bool is_faster = trainer.parallel.of_first(gpu && gpu_is_faster(job, cores, *gpu) ? 1 : 0) != 0;
  return is_faster && gpu ? trainer.parallel.own_card(gpu->device) : current;
}

}  // namespace

std::vector<TensorState> states_of(const Tensors& batch) {
  std::vector<TensorState> states;
  for (const Tensor& part : batch) states.push_back({type_of(part), placement_of(part)});
  return states;
}

std::vector<Variable> TrainerState::weights() const {
  std::vector<Variable> all = parameters();
  for (const nn::Parameter& parameter : model.parameters()) all.push_back(parameter);
  return all;
}

void TrainerState::place(Device device) {
  for (const Variable& variable : own_variables(*this)) move_variable(variable, device);
  training.device = evaluation.device = device;
  training.dtype = evaluation.dtype = narrowest_type(weights());
}

void TrainerState::place_for(const std::vector<TensorState>& batch, const FormPointer& form, double steps,
                             bool resident) {
  // The CPU is reconsidered whenever the job has doubled, so many short calls end up where one long call
  // does.
  const double total = static_cast<double>(training.steps) + steps;
  const bool is_in_place = has_device && parameters().front().device() == training.device;
  const bool still_holds = is_in_place && (is_gpu(training.device) || total < 2 * planned_steps);
  if (options.device != "auto" || still_holds) return place(training.device);
  place(choose_device(*this, batch, form, total, resident));
  has_device = true;
  planned_steps = total;
}

void TrainerState::place_for(const LoaderState& loader, const FitOptions& fit) {
  const double whole = static_cast<double>(fit.epochs) * static_cast<double>(loader.batches());
  place_for(loader.batch_types(), loader.form, fit.steps ? static_cast<double>(*fit.steps) : whole,
            !loader.is_streamed());
}

}  // namespace weft::detail
