// Forward pass, backward pass and update as one compiled step, and the loop around it.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "weft/compile.hpp"
#include "weft/data.hpp"
#include "weft/error.hpp"
#include "weft/nn/module.hpp"
#include "weft/optim.hpp"

namespace weft {

namespace detail {
struct TrainerState;
}

/// A function of a batch. It takes the batch's arguments one by one, each a tensor or a tree such as a
/// TensorDict or an optional, or all the tensors as Tensors. It returns a scalar, or a tuple of a scalar and
/// a TensorDict of scalar metrics.
class Loss {
 public:
  using Result = std::tuple<Tensor, TensorDict>;

  template <class Function>
    requires(!std::is_same_v<Function, Loss>)
  Loss(Function function)
      : function_([function = std::move(function)](const detail::Batch& batch) mutable -> Result {
          auto result = detail::call_on_batch(function, batch);
          if constexpr (std::is_convertible_v<decltype(result), Tensor>) {
            return {std::move(result), TensorDict()};
          } else {
            return result;
          }
        }) {}

  Result operator()(const Tensors& batch) const { return function_({batch}); }

  /// For weft's own use.
  using OnBatch = std::function<Result(const detail::Batch&)>;
  explicit Loss(OnBatch function) : function_(std::move(function)) {}
  Result on(const detail::Batch& batch) const { return function_(batch); }

 private:
  OnBatch function_;
};

/// Returns `loss`, and tells a Trainer that it is a mean of `count` things, so that the batches of an update,
/// of an evaluation or of several processes are weighted by their counts. weft's own losses, `mean`, `sum`
/// and a division by a sum do not need it.
Tensor weighted(const Tensor& loss, const Operand& count);

struct TrainerOptions {
  /// A device's name, or "auto" for the one that should finish first, start-up included.
  std::string device = "auto";
  /// Of the products: "float32", "tf32", "bfloat16" or "float16". Weights, sums and losses stay float32.
  std::string precision = "float32";
  /// How many batches make one update, which is that of one batch of all their rows. In `fit`, the end of an
  /// epoch makes one from those that are left.
  int64_t accumulate = 1;
  std::optional<double> clip_grad_norm;
  /// Under mpirun, the processes train together: each is given the same batches and computes a share of their
  /// rows. All must make the same calls. Without mpirun it changes nothing.
  bool distributed = false;
  /// Keeps an exponential moving average of the trained weights, of which each update leaves this much.
  std::optional<double> ema_decay;
};

/// The loss or the weights are no longer finite.
struct DivergenceError : Error {
  using Error::Error;
};

/// What one call of `fit` did: for each epoch, or part of one, the values over all its rows.
struct History {
  std::vector<double> loss;
  std::vector<double> validation_loss;
  /// Those of the validation data have "validation_" before their names.
  std::map<std::string, std::vector<double>> metrics;
  /// The number of batches.
  int64_t steps = 0;
};

struct FitOptions {
  int64_t epochs = 1;
  /// Trains on this many batches instead, through as many epochs as that takes. Without data, it is the
  /// length of each epoch.
  std::optional<int64_t> steps;
  /// Evaluated after each epoch.
  data::Batches validation;
  /// Called after each epoch; false stops the training.
  std::function<bool(const History&)> on_epoch;
  /// Whether to draw a bar on standard error. By default, if that is a terminal.
  std::optional<bool> progress;
  /// Asked between steps, about every 50 ms; true stops the training. It may also save, or throw.
  std::function<bool()> interrupted;
  /// Gets the `metrics` and the "lr" of each step whose number is a multiple of `every`; false stops the
  /// training. The device does not wait for it: it is called min(every, 16) steps later, or when `fit` ends.
  std::function<bool(int64_t step, const std::map<std::string, double>& values)> on_step;
  int64_t every = 1;
  /// Takes the text of the bar, in place of standard error.
  std::function<void(const std::string&)> write_progress;
};

struct EvaluateOptions {
  /// Whether to use the average of the weights, if the Trainer keeps one.
  bool averaged = true;
};

struct CheckpointOptions {
  /// Whether to keep the part of the model that training does not change. Without it, the checkpoint loads
  /// only into a model that has the same values there.
  bool frozen = true;
};

/// Trains the optimiser's parameters. It moves the model and each batch to its device, and narrows floating
/// data where it meets the weights. A shared handle, for one thread at a time.
class Trainer {
 public:
  Trainer(const nn::Module& model, Loss loss, const optim::Optimizer& optimizer,
          const TrainerOptions& options = {});
  /// The same for a model whose class may override `train`.
  template <std::derived_from<nn::Module> Model>
  Trainer(const Model& model, Loss loss, const optim::Optimizer& optimizer,
          const TrainerOptions& options = {})
      : Trainer(static_cast<const nn::Module&>(model), std::move(loss), optimizer, options) {
    set_modes_through([typed = detail::typed_copy(model)](bool mode) { typed().train(mode); });
  }
  /// Several optimisers, over different parameters. Clipping takes the norm of all their gradients.
  Trainer(const nn::Module& model, Loss loss, const std::vector<optim::Optimizer>& optimizers,
          const TrainerOptions& options = {});
  template <std::derived_from<nn::Module> Model>
  Trainer(const Model& model, Loss loss, const std::vector<optim::Optimizer>& optimizers,
          const TrainerOptions& options = {})
      : Trainer(static_cast<const nn::Module&>(model), std::move(loss), optimizers, options) {
    set_modes_through([typed = detail::typed_copy(model)](bool mode) { typed().train(mode); });
  }

  /// Trains on one batch and returns its loss, without waiting.
  Tensor step(Tensors batch) const;
  template <std::convertible_to<Tensor>... Args>
  Tensor step(const Args&... batch) const {
    return step(Tensors{batch...});
  }
  template <class... Args>
    requires detail::Trees<Args...>
  Tensor step(const Args&... batch) const {
    return step_on(detail::batch_of(batch...));
  }

  /// The "loss" and the metrics of the last step, and if it clips, the "grad_norm" of the latest update
  /// before clipping. It does not wait.
  TensorDict metrics() const;

  /// Trains that much more, like `step` on each batch. The batches go on from where they stopped.
  /// A loss that is not finite raises DivergenceError, before any callback could save what it has spoilt.
  History fit(const data::Batches& batches, const FitOptions& options = {}) const;

  /// "loss" and the metrics in eval mode, as one batch of all the rows would give them.
  std::map<std::string, double> evaluate(const data::Batches& batches) const;
  std::map<std::string, double> evaluate(const data::Batches& batches, const EvaluateOptions& options) const;
  /// The model's state dict, with the average of each trained weight in its place. It needs an `ema_decay`.
  TensorDict averaged_state_dict() const;

  /// Compiles now what `step` or `fit` will run. Changes no Variable's value.
  void prepare(Tensors batch) const;
  template <std::convertible_to<Tensor>... Args>
  void prepare(const Args&... batch) const {
    prepare(Tensors{batch...});
  }
  template <class... Args>
    requires detail::Trees<Args...>
  void prepare(const Args&... batch) const {
    prepare_on(detail::batch_of(batch...));
  }
  void prepare(const data::Loader& loader, const FitOptions& options = {}) const;

  /// The program of `step`, or of `fit` on a full batch, as text for reading.
  std::string explain(const ExplainOptions& options, Tensors batch) const;
  template <std::convertible_to<Tensor>... Args>
  std::string explain(const ExplainOptions& options, const Args&... batch) const {
    return explain(options, Tensors{batch...});
  }
  template <std::convertible_to<Tensor>... Args>
  std::string explain(const Args&... batch) const {
    return explain(ExplainOptions{}, Tensors{batch...});
  }
  template <class... Args>
    requires detail::Trees<Args...>
  std::string explain(const ExplainOptions& options, const Args&... batch) const {
    return explain_on(options, detail::batch_of(batch...));
  }
  template <class... Args>
    requires detail::Trees<Args...>
  std::string explain(const Args&... batch) const {
    return explain_on({}, detail::batch_of(batch...));
  }
  std::string explain(const data::Loader& loader, const ExplainOptions& options = {}) const;

  /// The option of that name. From one number to another, it changes without compiling.
  std::optional<double> clip_grad_norm() const;
  void set_clip_grad_norm(std::optional<double> limit) const;

  /// How many programs it has built for training.
  int64_t compilations() const;
  /// Frees its programs and their buffers. It can go on training, and then compiles again.
  void release() const;
  /// Where it trains. "auto" chooses when it first sees data; until then this is the model's device.
  Device device() const;
  /// The batches that it has trained on and the epochs that it has finished, those before a `load` included.
  int64_t steps() const;
  int64_t epochs() const;

  /// The model ("model.NAME"), the optimiser ("optimizer.NAME"), the random state, whatever else the loss
  /// assigns, and the position in the data ("trainer.NAME"), from which the next `fit` after loading goes on.
  TensorDict state_dict() const;
  TensorDict state_dict(const CheckpointOptions& options) const;
  /// After an error, nothing has changed.
  void load_state_dict(const TensorDict& state) const;
  /// The same through a file with a checksum, which is replaced whole or not at all. A state that holds NaN
  /// is refused with DivergenceError. Of several processes, only the first writes, and all must load.
  void save(const std::string& path) const;
  void save(const std::string& path, const CheckpointOptions& options) const;
  void load(const std::string& path) const;

  /// For weft's own use.
  void set_modes_through(std::function<void(bool)> train) const;
  Tensor step_on(detail::Batch batch) const;
  void prepare_on(detail::Batch batch) const;
  std::string explain_on(const ExplainOptions& options, detail::Batch batch) const;

 private:
  std::shared_ptr<detail::TrainerState> state_;
};

}  // namespace weft
