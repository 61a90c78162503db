// What training and evaluation share: a step, its programs, and a Feed that gives it batches.
#pragma once

#include <functional>
#include <memory>

#include "ops/host_values.hpp"
#include "train/batch_mover.hpp"
#include "train/data_parallel.hpp"
#include "train/running_metrics.hpp"
#include "weft/compile.hpp"
#include "weft/data.hpp"

namespace weft::detail {

/// This process's share of a batch, on the device.
struct ReadyBatch {
  Tensors share;
  BatchInfo info;
};

struct Stepper {
  /// Traces one step on this process's share of a batch. `update` is false while gradients only add up.
  std::function<Measured(const Tensors& share, const BatchInfo& info, bool update)> step;
  /// Every how many steps `update` is true.
  int64_t period = 1;
  Device device;
  DType dtype = float32;  // the narrowest of the weights
  DataParallel parallel = DataParallel();

  int64_t steps = 0;
  int64_t epochs = 0;
  /// The steps since the last update, and the function that makes one from their gradients.
  int64_t pending = 0;
  std::function<void()> update_from_pending;
  RunningMetrics metrics;
  /// How many rows of its Loader have gone by, over all epochs.
  Variable position = roaming_variable(host_scalar(int64_t{0}));
  ProgramCache on_batches, on_loader, on_pending, shuffles;
  ProgramCache type_probes;  // see resident_types.hpp
  BatchMover mover;

  /// What `values_of` gave for the last step, if it `keeps_last`.
  ProgramCache::Result last;
  bool keeps_last = false;

  /// Inside a step: its results. The loss comes first, and the structure is a vector of their names.
  ProgramCache::Result values_of(const Measured& measured) const;
  void run(const ProgramCache& programs, const ProgramCache::Call& call, int64_t repeats) {
    // Freed first, their memory serves again, so a GPU's graph keeps its addresses.
    last.tensors.clear();
    last = programs.run(call, repeats);
  }
  /// Frees the programs and the room for batches.
  void release();

  /// Leaves this process's share, on the device.
  void bring(Tensors& batch) {
    if (parallel.exchanges()) parallel.keep_share(batch);
    mover.move(batch, device);
  }
  ReadyBatch make_ready(Batch batch);
  bool accumulates() const { return period > 1 || pending > 0; }
  bool updates_next() const { return pending + 1 >= period; }
  /// What a step's program depends on besides its batch: 0 if it only adds its gradients up, 1 if it updates
  /// from its own, and 2 if from the sums.
  int64_t phase(bool update) const { return !update ? 0 : accumulates() ? 2 : 1; }
  ProgramCache::Call pending_call() const;
  /// At the end of an epoch, no batch is left waiting for its update.
  void finish_pending();

  /// Splits the next `count` steps into runs `action(update, repeats)`.
  template <class Action>
  void in_runs(int64_t count, Action action) {
    for (int64_t done = 0; done < count;) {
      const bool update = updates_next();
      const int64_t alike = !accumulates() ? count : update ? 1 : period - 1 - pending;
      const int64_t repeats = std::min(alike, count - done);
      action(update, repeats);
      pending = update ? 0 : pending + repeats;
      done += repeats;
    }
  }
};

class Feed {
 public:
  struct Advance {
    int64_t steps = 0;
    int64_t epochs = 0;  // that ended
  };

  virtual ~Feed() = default;

  /// Queues at least one step or ends an epoch, within both limits.
  virtual Advance advance(int64_t max_steps, int64_t max_epochs) = 0;
  /// Sends the next batch on its way, before the host waits for the device.
  virtual void prefetch() {}
  /// After an error: brings the counts back to the steps that really ran.
  virtual void recover() {}
};

/// A Feed of a Loader, whose batches are known beforehand.
class LoaderFeed : public Feed {
 public:
  /// Compiles the step on the batch at that position in an epoch.
  virtual void prepare(int64_t position, bool update) = 0;
  /// The step on a full batch.
  virtual std::string explain(std::string_view stage) = 0;
};

/// Makes the call's program depend on the form of its batch. This comes after its other fixed arguments.
inline void add_form(ProgramCache::Call& call, const FormPointer& form) {
  if (form) call.fixed.insert(call.fixed.end(), form->words.begin(), form->words.end());
}

/// Queues `count` steps on one batch, and adds their metrics up in the first slot.
void run_batch(Stepper& stepper, ReadyBatch batch, int64_t count = 1);
/// The call that does so. Its first fixed argument is the Stepper's `phase`.
void bind_batch(Stepper& stepper, ReadyBatch batch, ProgramCache::Call& call);

}  // namespace weft::detail
