#include "train/stepper.hpp"

namespace weft::detail {

ReadyBatch Stepper::make_ready(Batch batch) {
  const int64_t rows = batch_rows(batch.tensors);
  parallel.keep_share(batch.tensors);
  mover.move(batch.tensors, device);
  return {std::move(batch.tensors), {.rows = rows, .form = std::move(batch.form)}};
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
    stepper.metrics.add(stepper.step(inputs, info, call.fixed[0] != 0), info.rows);
    return ProgramCache::Result{};
  };
}

void run_batch(Stepper& stepper, ReadyBatch batch, int64_t count) {
  const int64_t rows = batch.info.rows;
  ProgramCache::Call call;
  bind_batch(stepper, std::move(batch), call);
  stepper.in_runs(count, [&](bool update, int64_t repeats) {
    call.fixed[0] = stepper.phase(update);
    stepper.metrics.count(0, rows * repeats);
    stepper.on_batches.run(call, repeats);
    stepper.steps += repeats;
  });
}

}  // namespace weft::detail
