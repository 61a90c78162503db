#include "train/stepper.hpp"

namespace weft::detail {

ReadyBatch Stepper::make_ready(Batch batch) {
  const int64_t rows = batch_rows(batch.tensors);
  bring(batch.tensors);
  return {std::move(batch.tensors), {.rows = rows, .form = std::move(batch.form)}};
}

ProgramCache::Result Stepper::values_of(const Measured& measured) const {
  if (!keeps_last) return {};
  std::vector<std::string> names{"loss"};
  Tensors values{total_of(measured.at("loss"))};
  for (const auto& [name, terms] : measured) {
    if (name == "loss") continue;
    names.push_back(name);
    values.push_back(total_of(terms));
  }
  return {std::move(values), std::make_shared<const std::any>(std::move(names))};
}

void Stepper::release() {
  for (const ProgramCache* programs : {&on_batches, &on_loader, &on_pending, &shuffles, &type_probes})
    programs->release();
  mover = {};
}

ProgramCache::Call Stepper::pending_call() const {
  return {{}, {}, [this](const Tensors& /*none*/) {
            update_from_pending();
            return ProgramCache::Result{};
          }};
}

void Stepper::finish_pending() {
  if (pending > 0) on_pending.run(pending_call());
  pending = 0;
}

void bind_batch(Stepper& stepper, ReadyBatch batch, ProgramCache::Call& call) {
  call.inputs = std::move(batch.share);
  const BatchInfo info = batch.info;
  call.fixed = {stepper.phase(true), stepper.parallel.exchanges() ? info.rows : 0,
                info.has_fixed_rows ? 1 : 0, info.not_negative};
  add_form(call, info.form);
  call.function = [&stepper, &call, info](const Tensors& inputs) {
    const Measured measured = stepper.step(inputs, info, call.fixed[0] != 0);
    stepper.metrics.add(measured, info.rows);
    return stepper.values_of(measured);
  };
}

void run_batch(Stepper& stepper, ReadyBatch batch, int64_t count) {
  const int64_t rows = batch.info.rows;
  ProgramCache::Call call;
  bind_batch(stepper, std::move(batch), call);
  stepper.in_runs(count, [&](bool update, int64_t repeats) {
    call.fixed[0] = stepper.phase(update);
    stepper.metrics.count(0, rows * repeats);
    stepper.run(stepper.on_batches, call, repeats);
    stepper.steps += repeats;
  });
}

}  // namespace weft::detail
