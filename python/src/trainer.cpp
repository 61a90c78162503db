// The library's side of the Trainer.
#include "weft/trainer.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>

#include <exception>

#include "batch.hpp"
#include "bind.hpp"
#include "optim.hpp"
#include "path.hpp"
#include "weft/distributed.hpp"

namespace weft::python {
namespace {

struct BoundTrainer {
  Trainer trainer;
  nb::list kept;  // what a step calls back, the optimisers, the function that sets the mode, and `open_pass`
  bool busy = false;
  Watches watches{kept};
};

/// The Trainer that this thread is inside, which its callbacks may use again.
thread_local const BoundTrainer* entered = nullptr;

/// Runs one of the Trainer's methods without the GIL. A Trainer is for one thread at a time.
template <class Function>
auto exclusively(BoundTrainer& self, const Function& function) {
  if (self.busy && entered != &self) throw Error("Trainer: another thread is using it.");
  struct Visit {
    BoundTrainer& self;
    bool was_busy = std::exchange(self.busy, true);
    const BoundTrainer* outer = std::exchange(entered, &self);
    ~Visit() {
      self.busy = was_busy;
      entered = outer;
    }
  } const visit{self};
  const Watching watching(self.watches, PyList_GET_ITEM(self.kept.ptr(), 0));
  return unlocked([&] { return function(self.trainer); });
}

Loss to_loss(nb::handle loss) {
  return Loss(Loss::OnBatch([loss](const detail::Batch& batch) -> Loss::Result {
    const Locked scope;
    const nb::object result = call_back(loss, to_arguments(batch));
    if (!PyTuple_Check(result.ptr())) return {argument<Tensor>("Trainer", result), {}};
    if (nb::len(result) != 2)
      throw TypeError("Trainer: the loss must return a scalar, or a scalar and a dict.");
    return {argument<Tensor>("Trainer", result[0]), argument<TensorDict>("Trainer", result[1])};
  }));
}

/// A callback goes on unless it returns something false other than None.
bool goes_on(nb::handle callback, const nb::tuple& arguments) {
  const nb::object answer = call_back(callback, arguments);
  return answer.is_none() || static_cast<bool>(nb::bool_(answer));
}

History fit(BoundTrainer& self, nb::handle batches, Raw<int64_t> epochs, Raw<OptionalInt> steps,
            nb::handle validation, nb::handle on_epoch, Raw<bool> progress, nb::handle write_progress,
            nb::handle on_step, Raw<int64_t> every) {
  const nb::dict validation_pass;
  FitOptions options{argument<int64_t>("epochs", epochs.object), argument<OptionalInt>("steps", steps.object),
                     to_batches(validation, validation_pass)};
  options.progress = progress.get();
  options.every = argument<int64_t>("every", every.object);
  if (!on_step.is_none()) {
    options.on_step = [on_step](int64_t step, const std::map<std::string, double>& values) {
      const Locked scope;
      return goes_on(on_step, nb::make_tuple(step, nb::cast(values)));
    };
  }
  if (!on_epoch.is_none()) {
    options.on_epoch = [on_epoch](const History& history) {
      const Locked scope;
      return goes_on(on_epoch, nb::make_tuple(History(history)));
    };
  }
  // The loop ends in good order first, and only then is the signal's exception raised.
  std::exception_ptr interruption;
  options.interrupted = [&] {
    const Locked scope;
    if (!interruption && PyErr_CheckSignals() != 0)
      interruption = std::make_exception_ptr(nb::python_error());
    return interruption != nullptr;
  };
  options.write_progress = [&](const std::string& text) {
    const Locked scope;
    try {
      call_back(write_progress, nb::make_tuple(text));
    } catch (const nb::python_error&) {
      if (!interruption) interruption = std::current_exception();
    }
  };
  const data::Batches source = to_batches(batches, self.kept[3].ptr());
  History history = exclusively(self, [&](const Trainer& trainer) { return trainer.fit(source, options); });
  if (interruption) std::rethrow_exception(interruption);
  return history;
}

const data::Loader* only_loader(const nb::args& args) {
  const bool is_one = args.size() == 1 && nb::isinstance<data::Loader>(args[0]);
  return is_one ? nb::cast<const data::Loader*>(args[0]) : nullptr;
}

void prepare(BoundTrainer& self, const nb::args& args, int64_t epochs, OptionalInt steps) {
  const data::Loader* loader = only_loader(args);
  const detail::Batch batch = loader != nullptr ? detail::Batch() : to_batch(args);
  exclusively(self, [&](const Trainer& trainer) {
    loader != nullptr ? trainer.prepare(*loader, {epochs, steps}) : trainer.prepare_on(batch);
  });
}

std::string explain(BoundTrainer& self, const nb::args& args, const std::string& stage) {
  const data::Loader* loader = only_loader(args);
  const detail::Batch batch = loader != nullptr ? detail::Batch() : to_batch(args);
  const ExplainOptions options{stage};
  return exclusively(self, [&](const Trainer& trainer) {
    return loader != nullptr ? trainer.explain(*loader, options) : trainer.explain_on(options, batch);
  });
}

void bind_history(nb::module_& core) {
  nb::class_<History>(core, "History",
                      "What one call of `fit` did: for each epoch, the values over all its rows.")
      .def_ro("loss", &History::loss)
      .def_ro("validation_loss", &History::validation_loss)
      .def_ro("metrics", &History::metrics, "Those of the validation data start with 'validation_'.")
      .def_ro("steps", &History::steps, "The number of batches.")
      .def("__repr__",
           [](const History& self) {
             const nb::object last = self.loss.empty() ? nb::none() : nb::cast(self.loss.back());
             return nb::str("History(epochs={}, steps={}, last loss={})")
                 .format(self.loss.size(), self.steps, last);
           })
      .def("__getstate__",
           [](const History& self) -> nb::object {
             return nb::make_tuple(self.loss, self.validation_loss, self.metrics, self.steps);
           })
      .def("__setstate__", [](History& self, nb::handle state) {
        new (&self) History{nb::cast<std::vector<double>>(state[0]), nb::cast<std::vector<double>>(state[1]),
                            nb::cast<decltype(self.metrics)>(state[2]), from<int64_t>(state[3])};
      });
}

}  // namespace

void bind_trainer(nb::module_& core) {
  using Self = BoundTrainer&;
  bind_history(core);
  def(
      core, "weighted", [](const Tensor& loss, const Operand& count) { return weighted(loss, count); },
      "loss"_a, "count"_a,
      "Returns the loss, and tells a Trainer that it is a mean of `count` things, where weft cannot know "
      "that.");
  core.def("distributed_rank", [] { return unlocked(distributed::rank); });
  core.def("distributed_size", [] { return unlocked(distributed::size); });
  nb::class_<BoundTrainer>(core, "Trainer", collects_kept<BoundTrainer>())
      .def(
          "__init__",
          [](BoundTrainer* self, const nn::Module& model, const nb::callable& set_mode,
             const nb::callable& loss, const nb::tuple& handles, Raw<std::string> device,
             Raw<std::string> precision, int64_t accumulate, std::optional<double> clip, bool distributed,
             Raw<std::optional<double>> ema_decay) {
            const TrainerOptions options{argument<std::string>("device", device.object),
                                         argument<std::string>("precision", precision.object),
                                         accumulate,
                                         clip,
                                         distributed,
                                         argument<std::optional<double>>("ema_decay", ema_decay.object)};
            std::vector<optim::Optimizer> optimizers;
            for (const nb::handle handle : handles)
              optimizers.push_back(nb::cast<BoundOptimizer&>(handle).optimizer);
            Trainer trainer = unlocked([&] { return Trainer(model, to_loss(loss), optimizers, options); });
            trainer.set_modes_through([train = nb::handle(set_mode)](bool mode) {
              const Locked scope;
              call_back(train, nb::make_tuple(mode));
            });
            new (self) BoundTrainer{
                std::move(trainer),
                nb::list(nb::make_tuple(nb::make_tuple(loss, handles), handles, set_mode, nb::dict()))};
          },
          "model"_a, "set_mode"_a, "loss"_a, "optimizers"_a, "device"_a, "precision"_a, "accumulate"_a,
          "clip_grad_norm"_a.none(), "distributed"_a, "ema_decay"_a.none())
      .def(
          "step",
          [](Self self, const nb::args& args) {
            detail::Batch batch = to_batch(args);
            return exclusively(self,
                               [&](const Trainer& trainer) { return trainer.step_on(std::move(batch)); });
          },
          nb::sig("def step(self, *batch: object) -> Tensor"),
          "Trains on one batch and returns its loss, without waiting.")
      .def("_fit", fit, "batches"_a.none(), "epochs"_a, "steps"_a.none(), "validation"_a.none(),
           "on_epoch"_a.none(), "progress"_a, "write_progress"_a, "on_step"_a.none(), "every"_a)
      .def(
          "_evaluate",
          [](Self self, nb::handle batches, Raw<bool> averaged) {
            const EvaluateOptions options{argument<bool>("averaged", averaged.object)};
            const nb::dict open_pass;
            const data::Batches source = to_batches(batches, open_pass);
            return exclusively(self,
                               [&](const Trainer& trainer) { return trainer.evaluate(source, options); });
          },
          "batches"_a.none(), "averaged"_a)
      .def("_averaged_state_dict",
           [](Self self) {
             return to_dict(
                 exclusively(self, [](const Trainer& trainer) { return trainer.averaged_state_dict(); }));
           })
      .def(
          "release",
          [](Self self) {
            exclusively(self, [](const Trainer& trainer) { trainer.release(); });
            self.watches.clear();
          },
          "Frees its programs and their buffers. It can go on training, and then compiles again.")
      .def_prop_ro(
          "metrics",
          [](Self self) {
            return to_dict(exclusively(self, [](const Trainer& trainer) { return trainer.metrics(); }));
          },
          "The last step's 'loss' and metrics as tensors, with 'grad_norm' if it clips. It does not wait.")
      .def("prepare", prepare, "batch"_a, "epochs"_a = 1, "steps"_a = nb::none(),
           nb::sig("def prepare(self, *batch: object, epochs: int = 1, steps: int | "
                   "None = None) -> None"),
           "Compiles now what `step` will run on this batch, or `fit` on this Loader. Changes no Variable.")
      .def("explain", explain, "batch"_a, "stage"_a = "plan",
           nb::sig("def explain(self, *batch: object, stage: str = 'plan') -> str"),
           "The program for a batch or a Loader, as text. The stage is 'graph', a pass, 'plan', 'kernel' or "
           "'source'.")
      .def("_state_dict",
           [](Self self, Raw<bool> frozen) {
             const CheckpointOptions options{argument<bool>("frozen", frozen.object)};
             return to_dict(
                 exclusively(self, [&](const Trainer& trainer) { return trainer.state_dict(options); }));
           })
      .def("_load_state_dict",
           [](Self self, Raw<TensorDict> raw) {
             const TensorDict state = raw.get();
             exclusively(self, [&](const Trainer& trainer) { trainer.load_state_dict(state); });
           })
      .def("_save",
           [](Self self, Raw<Path> raw, Raw<bool> frozen) {
             const CheckpointOptions options{argument<bool>("frozen", frozen.object)};
             const Path path = raw.get();
             exclusively(self, [&](const Trainer& trainer) { trainer.save(path.bytes, options); });
           })
      .def("_load",
           [](Self self, Raw<Path> raw) {
             const Path path = raw.get();
             exclusively(self, [&](const Trainer& trainer) { trainer.load(path.bytes); });
           })
      .def_prop_rw(
          "clip_grad_norm", [](Self self) { return self.trainer.clip_grad_norm(); },
          [](Self self, Raw<std::optional<double>> raw) {
            const auto limit = argument<std::optional<double>>("clip_grad_norm", raw.object);
            exclusively(self, [&](const Trainer& trainer) { trainer.set_clip_grad_norm(limit); });
          },
          nb::for_setter("limit"_a.none()), "The limit on the gradients' norm, or None. It can be assigned.")
      .def_prop_ro(
          "compilations", [](Self self) { return self.trainer.compilations(); },
          "How many programs it has built for training.")
      .def_prop_ro(
          "device", [](Self self) { return self.trainer.device().name(); },
          "Where it trains. 'auto' chooses when it first sees data.")
      .def_prop_ro(
          "steps", [](Self self) { return self.trainer.steps(); }, "The batches it has trained on.")
      .def_prop_ro("epochs", [](Self self) { return self.trainer.epochs(); }, "The epochs it has finished.");
}

}  // namespace weft::python
