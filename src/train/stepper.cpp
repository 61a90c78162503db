#include "train/stepper.hpp"

namespace weft::detail {

ReadyBatch Stepper::make_ready(Tensors batch) {
  const int64_t rows = batch_rows(batch);
  team.keep_share(batch);
  mover.move(batch, device);
  return {std::move(batch), rows};
}

void bind_batch(Stepper& stepper, ReadyBatch batch, ProgramCache::Call& call) {
  call.inputs = std::move(batch.share);
  call.fixed = {1, stepper.team.exchanges() ? batch.rows : 0};
  call.function = [&stepper, &call, rows = batch.rows](const Tensors& inputs) {
    stepper.tally.add(stepper.step(inputs, rows, call.fixed[0] != 0), rows);
    return ProgramCache::Result{};
  };
}

void run_batch(Stepper& stepper, ReadyBatch batch, int64_t count) {
  const int64_t rows = batch.rows;
  ProgramCache::Call call;
  bind_batch(stepper, std::move(batch), call);
  stepper.in_runs(stepper.steps, count, [&](bool update, int64_t repeats) {
    call.fixed[0] = update ? 1 : 0;
    stepper.tally.count(0, rows * repeats);
    stepper.on_batches.run(call, repeats);
    stepper.steps += repeats;
  });
}

}  // namespace weft::detail
