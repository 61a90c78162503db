// What training and evaluation share: a step, its programs, and a Feed that gives it batches.
#pragma once

#include <functional>
#include <memory>

#include "ops/host_values.hpp"
#include "train/batch_mover.hpp"
#include "train/tally.hpp"
#include "train/team.hpp"
#include "weft/compile.hpp"
#include "weft/data.hpp"

namespace weft::detail {

/// This process's share of a batch, on the device.
struct ReadyBatch {
  Tensors share;
  int64_t rows = 1;  // of the whole batch
};

struct Stepper {
  /// Traces one step on this process's share of a batch of that many rows, and gives "loss" and the metrics.
  /// `update` is false while gradients only add up.
  std::function<TensorDict(const Tensors& share, int64_t rows, bool update)> step;
  /// Every how many steps `update` is true.
  int64_t period = 1;
  Device device;
  DType dtype = float32;
  Team team = Team();

  int64_t steps = 0;
  int64_t epochs = 0;
  Tally tally;
  /// How many rows of its Loader have gone by, over all epochs.
  Variable position = roaming_variable(host_scalar(int64_t{0}));
  ProgramCache on_batches, on_loader, shuffles;
  BatchMover mover;

  ReadyBatch make_ready(Tensors batch);
  bool updates_at(int64_t number) const { return number % period == period - 1; }

  /// Splits `count` steps, from step number `first` on, into runs `action(update, repeats)`.
  template <class Action>
  void in_runs(int64_t first, int64_t count, Action action) const {
    for (int64_t done = 0; done < count;) {
      const bool update = updates_at(first + done);
      const int64_t alike = period == 1 ? count : update ? 1 : period - 1 - (first + done) % period;
      const int64_t repeats = std::min(alike, count - done);
      action(update, repeats);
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

/// Queues `count` steps on one batch, and tallies them in the first slot.
void run_batch(Stepper& stepper, ReadyBatch batch, int64_t count = 1);
/// The call that does so. Its first fixed argument is `update`.
void bind_batch(Stepper& stepper, ReadyBatch batch, ProgramCache::Call& call);

}  // namespace weft::detail
