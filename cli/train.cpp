// `weft train`.
#include <algorithm>
#include <chrono>

#include "checkpoint.hpp"
#include "core/check.hpp"
#include "interrupt.hpp"
#include "io/file.hpp"
#include "model/network.hpp"
#include "model/sources.hpp"
#include "outputs.hpp"
#include "recipe.hpp"
#include "report.hpp"
#include "train/data_parallel.hpp"
#include "weft/random.hpp"

namespace weft::cli {
namespace {

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Dataset load_dataset(const TrainArguments& arguments, const SavedRun& run, std::ostream& stream) {
  io::Notes notes;
  Dataset dataset = model::holds_arrays(arguments.data) ? load_arrays(arguments, notes)
                                                        : load_table(arguments, run.reading, notes);
  for (const std::string& note : notes) stream << "note: " << io::printable(note) << '\n';
  return dataset;
}

class Training {
 public:
  Training(const TrainArguments& arguments, const Dataset& dataset, SavedRun run, std::ostream& log)
      : arguments_(arguments),
        dataset_(dataset),
        run_(std::move(run)),
        log_(log),
        trainer_(make_trainer(arguments, dataset)),
        batches_({dataset.train.x, dataset.train.y},
                 {.batch_size = *arguments.batch_size, .shuffle = true, .seed = arguments.seed}) {
    constexpr int64_t test_batch_size = 1000;
    if (dataset.test.rows() > 0)
      test_ = data::Loader({dataset.test.x, dataset.test.y}, {.batch_size = test_batch_size});
    if (!run_.state.empty()) trainer_.load_state_dict(std::exchange(run_.state, {}));
  }

  Outcome finish() {
    const FitOptions options{.epochs = *arguments_.epochs - trainer_.epochs(),
                             .validation = test_,
                             .on_epoch = [this](const History& history) { return end_epoch(history); },
                             .interrupted = [this] { return pause(); }};
    Outcome outcome;
    if (options.epochs > 0) {
      const double start = now();
      trainer_.prepare(batches_, options);
      outcome.compile_seconds = now() - start;
      train(options);
      outcome.train_seconds = now() - start - outcome.compile_seconds;
    }
    if (run_.losses.train.empty()) io::damaged(*arguments_.out, "the record of its training holds no epoch.");
    outcome.train_loss = run_.losses.train.back();
    if (test_.defined()) outcome.test = trainer_.evaluate(test_);
    outcome.device = trainer_.device();
    outcome.epochs = trainer_.epochs();
    outcome.steps = trainer_.steps();
    if (arguments_.plot && team_.rank() == 0) io::write_file(*arguments_.plot, loss_plot(run_.losses));
    return outcome;
  }

 private:
  void train(const FitOptions& options) {
    const Interrupt interrupt;
    try {
      trainer_.fit(batches_, options);
    } catch (const DivergenceError&) {
      diverged();
    }
    if (trainer_.epochs() >= *arguments_.epochs) return;
    fail<Error>("stopped in epoch {} of {}. {}", trainer_.epochs() + 1, *arguments_.epochs,
                arguments_.out ? "The model is saved: the same command with --resume goes on from there."
                               : "Without --out, nothing was saved.");
  }

  [[noreturn]] void diverged() const {
    fail<Error>(
        "the loss became NaN or infinite in epoch {}. Try a lower --lr than {}, and look for extreme values "
        "in the data.",
        run_.losses.train.size() + 1, *arguments_.lr);
  }

  bool end_epoch(const History& history) {
    if (test_.defined() && !std::isfinite(history.validation_loss.back())) diverged();
    run_.losses.train.push_back(history.loss.back());
    if (test_.defined()) run_.losses.test.push_back(history.validation_loss.back());
    const int64_t epoch = trainer_.epochs();
    const int64_t total = *arguments_.epochs;
    if (epoch % ceil_div(total, 10) == 0 || epoch == total) {
      log_ << fmt::format("epoch {}/{}: loss {:.4g}", epoch, total, history.loss.back());
      if (test_.defined()) log_ << fmt::format(", test loss {:.4g}", history.validation_loss.back());
      log_ << '\n' << std::flush;
    }
    return !pause();
  }

  /// Saves if it is time to, and says whether to stop. Saved from inside `fit`, the state has the epoch's
  /// sums.
  bool pause() {
    const bool stops = team_.any(Interrupt::requested()) || trainer_.epochs() >= *arguments_.epochs;
    if (!arguments_.out || team_.rank() != 0 || (!stops && now() < next_save_)) return stops;
    const double start = now();
    try {
      save();
    } catch (const IoError& error) {
      if (stops) throw;
      // Room may have been made by the end.
      if (!std::exchange(has_warned_, true))
        log_ << "warning: " << io::printable(error.what())
             << " Training goes on, and saving is tried again.\n"
             << std::flush;
    }
    next_save_ = now() + arguments_.save_every.value_or(std::max(1.0, 20 * (now() - start)));
    return stops;
  }

  void save() const { save_run(arguments_, dataset_.schema, run_, trainer_.state_dict()); }

  const TrainArguments& arguments_;
  const Dataset& dataset_;
  SavedRun run_;
  std::ostream& log_;
  Trainer trainer_;
  data::Loader batches_;
  data::Batches test_;
  detail::DataParallel team_{true};
  double next_save_ = now() + arguments_.save_every.value_or(1);
  bool has_warned_ = false;
};

}  // namespace

void execute(TrainArguments arguments, const Console& given) {
  // Under mpirun, only the first process writes files and reports. Any reports its own failure.
  const detail::DataParallel team(true);
  std::ostream nowhere(nullptr);
  const Console console = team.rank() == 0 ? given : Console{nowhere, nowhere};
  if (team.rank() == 0) check_outputs(arguments);
  if (arguments.model) arguments.model = model::layers_text(model::parse_layers(*arguments.model));
  const bool resumes = arguments.resume && holds_something(*arguments.out);
  if (arguments.resume && !resumes)
    console.err << "note: there is no saved model yet, so this run starts anew.\n";
  SavedRun run = resumes ? resume_run(arguments) : SavedRun();
  arguments.seed = arguments.seed.value_or(0);

  Dataset dataset = load_dataset(arguments, run, console.err);
  const uint32_t checksum = arguments.out || team.size() > 1 ? checksum_of(dataset) : 0;
  team.check_same("data and saved model", {checksum, resumes ? 1 : 0});
  if (resumes && run.data_checksum != (run.checksum_has_all_flags ? checksum_of(dataset, true) : checksum))
    refuse_other_rows(arguments);
  run.data_checksum = checksum;
  fill_defaults(arguments, dataset);
  dataset.schema.layers = *arguments.model;
  print_plan(arguments, dataset, console.err);
  if (team.size() > 1) console.err << fmt::format("{} processes share each batch\n", team.size());

  random::seed(*arguments.seed);
  const Outcome outcome = Training(arguments, dataset, std::move(run), console.err).finish();
  (arguments.json ? print_outcome_json : print_outcome)(dataset, outcome, console.out);
}

}  // namespace weft::cli
