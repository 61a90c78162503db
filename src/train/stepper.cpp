#include "train/stepper.hpp"

namespace weft::detail {

int64_t batch_rows(const Tensors& batch) {
  for (const Tensor& part : batch) {
    if (part.ndim() > 0) return part.shape()[0];
  }
  return 1;
}

void run_batch(Stepper& stepper, Tensors batch, int64_t count) {
  const int64_t rows = batch_rows(batch);
  ProgramCache::Call call{std::move(batch), {0}};
  call.function = [&stepper, &call](const Tensors& inputs) {
    stepper.tally.add(stepper.step(inputs, call.fixed[0] != 0), batch_rows(inputs));
    return ProgramCache::Result{};
  };
  stepper.in_runs(stepper.steps, count, [&](bool update, int64_t repeats) {
    call.fixed[0] = update ? 1 : 0;
    stepper.tally.count(0, rows * repeats);
    stepper.on_batches.run(call, repeats);
    stepper.steps += repeats;
  });
}

}  // namespace weft::detail
