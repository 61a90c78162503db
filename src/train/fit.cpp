// The loop of `fit`.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/check.hpp"
#include "core/hash.hpp"
#include "train/progress.hpp"
#include "train/reporter.hpp"
#include "train/resident_feed.hpp"
#include "train/stream_feed.hpp"
#include "train/trainer_state.hpp"

namespace weft {
namespace {

using detail::Feed;
using detail::LoaderState;
using detail::TrainerState;

constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

/// What "auto" assumes of an iterable that does not tell its length.
constexpr int64_t usual_epoch = 1000;

void check_fit(const data::Batches& batches, const FitOptions& options) {
  detail::check_not_transformed("fit");
  if (options.every < 1) fail<ValueError>("fit: every must be positive, but it is {}.", options.every);
  if (options.epochs < 0 || options.steps.value_or(0) < 0) {
    fail<ValueError>("fit: {} must not be negative, but it is {}.", options.epochs < 0 ? "epochs" : "steps",
                     options.epochs < 0 ? options.epochs : *options.steps);
  }
  if (!batches.defined() && !options.steps)
    fail<ValueError>("fit: without data, it needs a number of steps.");
  if (batches.defined() && options.steps && options.epochs != 1) {
    fail<ValueError>("fit: give either epochs ({}) or steps ({}), not both.", options.epochs, *options.steps);
  }
}

/// One call of `fit`.
class Fit {
 public:
  Fit(TrainerState& trainer, const data::Batches& batches, const FitOptions& options)
      : trainer_(trainer),
        stepper_(trainer.training),
        options_(options),
        loader_(batches.loader() ? &batches.loader()->state() : nullptr),
        steps_left_(batches.defined() ? options.steps.value_or(unlimited) : unlimited),
        epochs_left_(steps_left_ == unlimited ? options.epochs : unlimited),
        parallel_(trainer.parallel),
        reporter_(trainer, options),
        bar_(parallel_.rank() == 0 ? options.progress : false, options.write_progress) {
    stepper_.metrics.clear();
    if (loader_ != nullptr) trainer.resume(*loader_);
    const detail::EpochPart loaded = std::exchange(trainer.loaded_part, {});
    if (parallel_.exchanges()) agree_on_work();
    const std::optional<int64_t> length = batches.defined() ? batches.size() : options.steps;
    int64_t skipped = loader_ != nullptr ? loader_->cursor.batch : 0;
    if (loader_ == nullptr && batches.defined()) skipped = open_stream(batches);
    if (skipped > 0) stepper_.metrics.carry(loaded);
    const double steps =
        steps_left_ != unlimited
            ? static_cast<double>(steps_left_)
            : static_cast<double>(epochs_left_) * static_cast<double>(length.value_or(usual_epoch)) -
                  static_cast<double>(skipped);
    if (length || options.steps) progress_.total_steps = steps;
    planned_steps_ = steps;
  }

  History run() {
    try {
      open_feed(planned_steps_);
      train();
    } catch (...) {
      recover();
      throw;
    }
    if (stream_ != nullptr) stream_->suspend(true);
    return std::move(history_);
  }

 private:
  void agree_on_work() {
    const LoaderState none, &data = loader_ != nullptr ? *loader_ : none;
    parallel_.check_same("data, place in it and arguments of fit",
                         {data.rows, data.used_rows, data.options.batch_size, data.options.shuffle ? 1 : 0,
                          data.cursor.epoch, data.cursor.batch, stepper_.steps, steps_left_, epochs_left_,
                          options_.validation.defined() ? 1 : 0});
    if (loader_ != nullptr && parallel_.size() > 1) parallel_.check_same_data(loader_->fingerprint());
    if (data.options.shuffle) loader_->seed = parallel_.of_first(loader_->shuffle_seed());
  }

  void agree_on_pace() {
    if (parallel_.exchanges()) trainer_.pace.agree(parallel_.least(trainer_.pace.allowance()));
  }

  /// Gives the position in the epoch.
  int64_t open_stream(const data::Batches& batches) {
    auto stream = std::make_unique<detail::StreamFeed>(stepper_, batches, &trainer_.bookmarks);
    stream_ = stream.get();
    feed_ = std::move(stream);
    stream_->first_batch();
    epochs_before_ = stepper_.epochs;
    return stream_->position().batch;
  }

  void note_position() {
    if (loader_ != nullptr) trainer_.note_position(*loader_);
    if (stream_ != nullptr) trainer_.note_position(stream_->position());
  }

  void open_feed(double steps) {
    int64_t elements = 0;
    if (loader_ != nullptr) {
      trainer_.place_for(*loader_, options_);
      feed_ = detail::loader_feed(stepper_, *loader_, loader_->cursor, loader_->options.shuffle);
      elements = loader_->arrays[0].size() / loader_->rows * loader_->rows_in(0);
    } else if (stream_ != nullptr) {
      const detail::Batch& first = stream_->first_batch();
      trainer_.place_for(detail::states_of(first.tensors), first.form, steps, false);
      for (const Tensor& part : first.tensors) elements += part.size();
    } else {
      trainer_.place_for({}, nullptr, steps, true);
      feed_ = std::make_unique<detail::EmptyFeed>(stepper_, *options_.steps);
    }
    Hasher workload;
    workload.add(elements);
    workload.add(static_cast<uint64_t>(stepper_.device.kind()));
    trainer_.pace.start(workload.value());
    agree_on_pace();
  }

  bool has_more() const { return steps_left_ > 0 && epochs_left_ > 0; }

  void train() {
    const bool watched = parallel_.any(options_.on_epoch || options_.validation.defined());
    bool stopped = !report(false);
    while (has_more() && !stopped) {
      const int64_t most = std::min({steps_left_, trainer_.pace.allowance(), reporter_.before_steps()});
      const Feed::Advance done = feed_->advance(most, watched ? 1 : epochs_left_);
      steps_left_ -= done.steps;
      epochs_left_ -= done.epochs;
      history_.steps += done.steps;
      progress_.epochs += done.epochs;
      note_position();
      const bool chunk_is_full = trainer_.pace.add(done.steps);
      if (done.steps > 0) reporter_.after_steps();
      stopped = !report(!has_more());
      if (watched && (done.epochs > 0 || !has_more() || stopped) && parallel_.any(!end_epoch())) {
        if (!stopped) report(true);
        stopped = true;
      }
      if (chunk_is_full && has_more() && !stopped) stopped = parallel_.any(!end_chunk());
    }
    stepper_.metrics.close();
    catch_up();
  }

  void check_finite(double loss, int64_t epoch) const {
    if (std::isfinite(loss)) return;
    fail<DivergenceError>(
        "fit: the loss became {} in epoch {}, by step {}. Go back to the last checkpoint, and try a lower "
        "learning "
        "rate or clip_grad_norm; look for extreme values in the data too.",
        std::isnan(loss) ? "NaN" : "infinite", epoch, stepper_.steps);
  }

  void collect() {
    trainer_.refusals.raise();
    for (const detail::Means& means : stepper_.metrics.take()) {
      check_finite(means.at("loss"), epochs_before_ + std::ssize(history_.loss) + 1);
      for (const auto& [name, mean] : means)
        (name == "loss" ? history_.loss : history_.metrics[name]).push_back(mean);
    }
  }

  void catch_up() {
    synchronize();
    trainer_.pace.measure();
    agree_on_pace();
    collect();
    progress_.loss = stepper_.metrics.running_loss();
    if (progress_.loss && !std::isfinite(*progress_.loss)) {
      stepper_.metrics.close();
      collect();  // raises, for the first epoch that went wrong
    }
    if (!bar_.visible()) return;
    progress_.steps = history_.steps;
    if (!progress_.loss && !history_.loss.empty()) progress_.loss = history_.loss.back();
    bar_.draw(progress_);
  }

  /// These three say whether to go on.
  bool report(bool is_end) {
    while (const std::optional<detail::StepReports::Report> due = reporter_.due(is_end)) {
      if (!std::isfinite(due->values.at("loss"))) catch_up();  // raises
      bool goes_on = true;
      if (options_.on_step) bar_.aside([&] { goes_on = options_.on_step(due->step, due->values); });
      if (parallel_.any(!goes_on)) return false;
    }
    return true;
  }

  bool end_chunk() {
    feed_->prefetch();
    catch_up();
    return !(options_.interrupted && options_.interrupted());
  }

  bool end_epoch() {
    stepper_.metrics.close();
    collect();
    if (options_.validation.defined()) {
      for (const auto& [name, mean] : evaluate_on(trainer_, options_.validation, {})) {
        (name == "loss" ? history_.validation_loss : history_.metrics["validation_" + name]).push_back(mean);
      }
    }
    parallel_.meet();  // so that none saves a step in which another has failed
    if (!options_.on_epoch) return true;
    bar_.erase();
    return options_.on_epoch(history_);
  }

  void recover() {
    trainer_.reports.clear();
    try {
      if (feed_) feed_->recover();
    } catch (const Error&) {
      return;  // The device has failed as well. The first error is the one to report.
    }
    note_position();
    if (stream_ != nullptr) stream_->suspend(false);
  }

  TrainerState& trainer_;
  detail::Stepper& stepper_;
  const FitOptions& options_;
  LoaderState* loader_;
  int64_t steps_left_;
  int64_t epochs_left_;
  double planned_steps_ = 0;
  std::unique_ptr<Feed> feed_;
  detail::StreamFeed* stream_ = nullptr;  // `feed_`, for an iterable
  History history_;
  detail::Progress progress_;
  int64_t epochs_before_ = stepper_.epochs;
  const detail::DataParallel& parallel_;
  detail::Reporter reporter_;
  detail::ProgressBar bar_;
};

}  // namespace

History Trainer::fit(const data::Batches& batches, const FitOptions& options) const {
  check_fit(batches, options);
  if (options.epochs == 0 || options.steps == 0) return {};
  return Fit(*state_, batches, options).run();
}

}  // namespace weft
