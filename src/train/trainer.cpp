#include "weft/trainer.hpp"

#include "core/check.hpp"
#include "train/resident_feed.hpp"
#include "train/trainer_state.hpp"
#include "weft/creation.hpp"

namespace weft {

using detail::ProgramCache;
using detail::TrainerState;

namespace {

/// What "auto" assumes when it is handed one batch at a time.
constexpr double usual_steps = 10'000;

void check_options(const TrainerOptions& options) {
  if (options.accumulate < 1) {
    fail<ValueError>("Trainer: accumulate must be positive, but it is {}.", options.accumulate);
  }
}

/// A program would keep the count that its trace saw.
int64_t untraced_count(std::string_view name, int64_t count) {
  if (!detail::is_tracing()) return count;
  fail<ValueError>(
      "Trainer: {} changes between calls, so a function that is being traced cannot read it. Count in a "
      "Variable, or set an attribute of the model in on_epoch.",
      name);
}

/// The kept call, bound to a batch for as long as this lives.
class StepCall {
 public:
  StepCall(TrainerState& trainer, detail::Batch&& batch, bool update)
      : call_(trainer.step_call), form_(trainer.step_form) {
    if (!trainer.has_device || trainer.parameters().front().device() != trainer.training.device) {
      trainer.place_for(detail::states_of(batch.tensors), batch.form, usual_steps, false);
    }
    const int64_t rows = trainer.parallel.exchanges() ? detail::batch_rows(batch.tensors) : 0;
    trainer.training.bring(batch.tensors);
    call_.inputs.swap(batch.tensors);
    call_.fixed[0] = trainer.training.phase(update);
    call_.fixed[1] = rows;
    if (!batch.form) return;
    form_ = std::move(batch.form);
    detail::add_form(call_, form_);
  }
  StepCall(const StepCall&) = delete;
  StepCall& operator=(const StepCall&) = delete;
  ~StepCall() {
    call_.inputs.clear();
    if (!form_) return;
    call_.fixed.resize(2);
    form_ = nullptr;
  }

  operator const ProgramCache::Call&() const { return call_; }

 private:
  ProgramCache::Call& call_;
  detail::FormPointer& form_;
};

detail::LoaderState& ready_loader(TrainerState& trainer, const data::Loader& loader,
                                  const FitOptions& options) {
  trainer.resume(loader.state());
  trainer.place_for(loader.state(), options);
  return loader.state();
}

}  // namespace

TrainerState::TrainerState(const nn::Module& model, Loss loss, Optimizers optimizers, TrainerOptions options)
    : model(model), loss(std::move(loss)), optimizers(std::move(optimizers)), options(std::move(options)) {
  training.period = this->options.accumulate;
  training.keeps_last = true;
  training.parallel = evaluation.parallel = parallel;
  training.step = [this](const Tensors& share, const BatchInfo& info, bool update) {
    return train_on(*this, share, info, update, Purpose::fit);
  };
  training.update_from_pending = [this] { apply_accumulated(*this); };
  evaluation.step = [this](const Tensors& share, const BatchInfo& info, bool /*update*/) {
    return evaluate_share(*this, share, info);
  };
  step_call.fixed = {0, 0};
  step_call.function = [this](const Tensors& share) {
    const int64_t rows = parallel.exchanges() ? step_call.fixed[1] : detail::batch_rows(share);
    const Measured measured =
        train_on(*this, share, {.rows = rows, .form = step_form}, step_call.fixed[0] != 0, Purpose::step);
    return training.values_of(measured);
  };
  for (const auto& [name, buffer] : model.named_buffers()) watch_finite(buffer);
}

TensorDict TrainerState::last_values() const {
  if (training.last.tensors.empty()) return {};
  const auto& names = std::any_cast<const std::vector<std::string>&>(*training.last.structure);
  TensorDict values;
  for (size_t i = 0; i < names.size(); ++i) values.emplace(names[i], training.last.tensors[i]);
  if (gradient_limit.get()) values.emplace("grad_norm", gradient_limit.norm());
  return values;
}

Trainer::Trainer(const nn::Module& model, Loss loss, const optim::Optimizer& optimizer,
                 const TrainerOptions& options)
    : Trainer(model, std::move(loss), std::vector{optimizer}, options) {}

Trainer::Trainer(const nn::Module& model, Loss loss, const std::vector<optim::Optimizer>& optimizers,
                 const TrainerOptions& options) {
  check_options(options);
  state_ = std::make_shared<TrainerState>(model, std::move(loss), detail::Optimizers(optimizers), options);
  state_->share_state();
  if (options.device == "auto") return;
  state_->place(state_->parallel.device_named(options.device));
  state_->has_device = true;
}

Tensor Trainer::step(Tensors batch) const { return step_on({std::move(batch)}); }
void Trainer::prepare(Tensors batch) const { prepare_on({std::move(batch)}); }
std::string Trainer::explain(const ExplainOptions& options, Tensors batch) const {
  return explain_on(options, {std::move(batch)});
}

Tensor Trainer::step_on(detail::Batch batch) const {
  detail::Stepper& stepper = state_->training;
  if (state_->parallel.exchanges()) state_->parallel.check_same_batch(batch.tensors, stepper.steps);
  const bool update = stepper.updates_next();
  stepper.run(state_->on_steps, StepCall(*state_, std::move(batch), update), 1);
  stepper.pending = update ? 0 : stepper.pending + 1;
  ++stepper.steps;
  state_->refusals.raise();
  return stepper.last.tensors[0];
}

TensorDict Trainer::metrics() const {
  TensorDict values = state_->last_values();
  if (const auto norm = values.find("grad_norm"); norm != values.end())
    norm->second = astype(norm->second, values.at("loss").dtype());
  return values;
}

std::map<std::string, double> Trainer::evaluate(const data::Batches& batches) const {
  return evaluate(batches, {});
}

std::map<std::string, double> Trainer::evaluate(const data::Batches& batches,
                                                const EvaluateOptions& options) const {
  return detail::evaluate_on(*state_, batches, options);
}

TensorDict Trainer::averaged_state_dict() const {
  detail::check_not_transformed("averaged_state_dict");
  if (!state_->options.ema_decay)
    fail<ValueError>(
        "Trainer: it keeps no average of the weights. Make it with an ema_decay, such as 0.999.");
  TensorDict state;
  state_->average.in_place_of_weights([&] { state = state_->model.state_dict(); });
  return state;
}

void Trainer::release() const {
  state_->on_steps.release();
  state_->on_rates.release();
  state_->training.release();
  state_->evaluation.release();
  state_->reports.release();
}

void Trainer::prepare_on(detail::Batch batch) const {
  if (state_->training.period > 1) state_->on_steps.prepare(StepCall(*state_, detail::Batch(batch), false));
  state_->on_steps.prepare(StepCall(*state_, std::move(batch), true));
}

std::string Trainer::explain_on(const ExplainOptions& options, detail::Batch batch) const {
  return state_->on_steps.explain(StepCall(*state_, std::move(batch), true), options.stage);
}

void Trainer::prepare(const data::Loader& loader, const FitOptions& options) const {
  detail::LoaderState& data = ready_loader(*state_, loader, options);
  const auto feed = detail::loader_feed(state_->training, data, data.cursor, data.options.shuffle);
  for (const int64_t position : {int64_t{0}, data.batches() - 1}) {
    feed->prepare(position, true);
    if (state_->training.period > 1) feed->prepare(position, false);
  }
  const detail::Stepper& stepper = state_->training;
  if (stepper.accumulates()) stepper.on_pending.prepare(stepper.pending_call());
}

std::string Trainer::explain(const data::Loader& loader, const ExplainOptions& options) const {
  detail::LoaderState& data = ready_loader(*state_, loader, {});
  return detail::loader_feed(state_->training, data, data.cursor, data.options.shuffle)
      ->explain(options.stage);
}

std::optional<double> Trainer::clip_grad_norm() const { return state_->gradient_limit.get(); }
void Trainer::set_clip_grad_norm(std::optional<double> limit) const { state_->gradient_limit.set(limit); }

int64_t Trainer::compilations() const {
  const detail::Stepper& stepper = state_->training;
  return state_->on_steps.compilations() + stepper.on_batches.compilations() +
         stepper.on_loader.compilations() + stepper.on_pending.compilations();
}

Device Trainer::device() const {
  return state_->has_device ? state_->training.device : state_->parameters().front().device();
}

void Trainer::set_modes_through(std::function<void(bool)> train) const {
  state_->set_mode = std::move(train);
}

int64_t Trainer::steps() const { return untraced_count("steps", state_->training.steps); }
int64_t Trainer::epochs() const { return untraced_count("epochs", state_->training.epochs); }

}  // namespace weft
