#include "train/resident_feed.hpp"

#include <algorithm>

#include "ops/gather.hpp"
#include "tensor/apply.hpp"
#include "train/resident_types.hpp"
#include "train/stream_feed.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"

namespace weft::detail {
namespace {

using ir::Expr;

/// A window of rows should stay in the cache.
int64_t window_budget(Device device) { return device.kind() == Device::Kind::cpu ? 1 << 19 : 1 << 23; }

/// With this many steps in a window, filling it costs next to nothing.
constexpr int64_t window_steps = 1024;

/// `count` rows from `position` on, which goes around the array.
Tensor rows_from(const Tensor& array, const Tensor& position, int64_t count, int64_t lap) {
  Type type = type_of(array);
  if (count == type.shape[0]) return array;
  const Shape view{type.shape[0], array.size() / type.shape[0]};
  type.shape[0] = count;
  TensorNest nest("Loader");
  const Expr i = nest.loop(count), j = nest.loop(view[1]);
  const Expr first =
      count == lap ? nest.integer(0) : ir::apply(ir::Op::mod, nest.at(position, {}), nest.integer(lap));
  return nest.run({i, j}, nest.at(array, {first + i, j}, {.view = view}), type);
}

}  // namespace

ResidentFeed::ResidentFeed(Stepper& stepper, LoaderState& loader, Cursor& cursor, bool shuffle)
    : stepper_(stepper), loader_(loader), cursor_(cursor), shuffle_(shuffle) {
  make_resident();
  if (shuffle) {
    int64_t bytes = 0;
    for (const Tensor& array : loader.resident.arrays) bytes += type_of(array).bytes();
    const int64_t budget = window_budget(stepper.device);
    indirect_ = bytes > budget;
    // A power of two, so that a window never straddles the end of the metrics' slots.
    while (window_epochs_ < RunningMetrics::slots && window_epochs_ * loader.batches() < window_steps &&
           2 * window_epochs_ * bytes <= budget) {
      window_epochs_ *= 2;
    }
  }
  call_.function = [this](const Tensors& inputs) {
    return trace_step(inputs, call_.fixed[0], call_.fixed[1] != 0);
  };
}

void ResidentFeed::make_resident() {
  const auto step = [this](Tensors batch) {
    stepper_.parallel.keep_share(batch);
    Tensors results;
    for (const auto& [name, terms] :
         stepper_.step(batch, {loader_.rows_in(0), true, loader_.not_negative(), loader_.form}, false))
      results.push_back(total_of(terms));
    return results;
  };
  std::vector<TensorState> batch = loader_.batch_types();
  for (TensorState& part : batch) part.placement = {stepper_.device, true};
  const std::vector<DType> types =
      resident_types(batch, loader_.form, stepper_.dtype, stepper_.type_probes, step);
  const auto is_current = [&](const Tensor& copy, DType dtype) {
    return copy.device() == stepper_.device && copy.dtype() == dtype;
  };
  if (std::ranges::equal(loader_.resident.arrays, types, is_current)) return;
  call_.inputs.clear();
  loader_.resident = {};
  Tensors copies;
  for (size_t i = 0; i < types.size(); ++i)
    copies.push_back(astype(loader_.arrays[i], types[i]).to(stepper_.device));
  loader_.resident.arrays = std::move(copies);
}

ProgramCache::Result ResidentFeed::trace_step(const Tensors& inputs, int64_t rows, bool update) const {
  const Tensor position = stepper_.position;
  const int64_t lap = window_epochs_ * loader_.used_rows;
  const Tensor order = indirect_ ? rows_from(inputs.back(), position, rows, lap) : Tensor();
  Tensors batch;
  for (size_t i = 0; i < loader_.arrays.size(); ++i) {
    batch.push_back(indirect_ ? gather_rows(inputs[i], order) : rows_from(inputs[i], position, rows, lap));
  }
  const Tensor slot = floor_divide(position, loader_.used_rows) & (RunningMetrics::slots - 1);
  stepper_.parallel.keep_share(batch);
  const Measured measured = stepper_.step(batch, {rows, true, loader_.not_negative(), loader_.form}, update);
  stepper_.metrics.add(measured, rows, slot);
  stepper_.position.assign(position + rows);
  return stepper_.values_of(measured);
}

void ResidentFeed::fill_window() {
  LoaderState::Resident& resident = loader_.resident;
  const int64_t first = cursor_.epoch - cursor_.epoch % window_epochs_;
  const int64_t seed = loader_.shuffle_seed();
  if (resident.window_epoch == first && resident.window_seed == seed) return;
  // Freed first, the old window's memory serves the new one, so the step's addresses stay the same.
  resident.window_epoch = -1;
  resident.window.clear();
  call_.inputs.clear();

  ProgramCache::Call fill{indirect_ ? Tensors() : resident.arrays,
                          {loader_.rows, loader_.used_rows, window_epochs_}};
  fill.inputs.push_back(shuffle_key(seed, first).to(stepper_.device));
  fill.function = [this](const Tensors& inputs) {
    const Tensor& key = inputs.back();
    const Tensor order =
        shuffled_rows(key, loader_.rows, loader_.used_rows, window_epochs_, placement_of(key));
    if (indirect_) return ProgramCache::Result{{order}};
    Tensors window;
    for (size_t i = 0; i + 1 < inputs.size(); ++i) window.push_back(gather_rows(inputs[i], order));
    return ProgramCache::Result{window};
  };
  resident.window = stepper_.shuffles.run(fill).tensors;
  resident.window_seed = seed;
  resident.window_epoch = first;
}

const ProgramCache::Call& ResidentFeed::call_for(int64_t rows, bool update) {
  make_resident();
  if (shuffle_) fill_window();
  const LoaderState::Resident& resident = loader_.resident;
  call_.inputs = shuffle_ && !indirect_ ? resident.window : resident.arrays;
  if (indirect_) call_.inputs.push_back(resident.window[0]);
  call_.fixed = {rows,           stepper_.phase(update), loader_.used_rows,
                 window_epochs_, indirect_ ? 1 : 0,      loader_.not_negative()};
  add_form(call_, loader_.form);
  return call_;
}

void ResidentFeed::prepare(int64_t position, bool update) {
  stepper_.on_loader.prepare(call_for(loader_.rows_in(position), update));
}

std::string ResidentFeed::explain(std::string_view stage) {
  return stepper_.on_loader.explain(call_for(loader_.rows_in(0), true), stage);
}

int64_t ResidentFeed::position_of(Cursor cursor) const {
  return cursor.epoch * loader_.used_rows + cursor.batch * loader_.options.batch_size;
}

/// How many epochs, this one included, can end before the window or the running metrics must be renewed.
int64_t ResidentFeed::epochs_in_reach() const {
  const int64_t lap = shuffle_ ? window_epochs_ : RunningMetrics::slots;
  return lap - cursor_.epoch % lap;
}

void ResidentFeed::count_rows(Cursor end) {
  for (Cursor from = cursor_; position_of(from) < position_of(end); from = {from.epoch + 1, 0}) {
    const Cursor to = from.epoch == end.epoch ? end : Cursor{from.epoch + 1, 0};
    stepper_.metrics.count(from.epoch % RunningMetrics::slots, position_of(to) - position_of(from));
  }
}

Feed::Advance ResidentFeed::advance(int64_t max_steps, int64_t max_epochs) {
  const int64_t batches = loader_.batches();
  const int64_t full_batches = loader_.used_rows / loader_.options.batch_size;
  if (stepper_.accumulates()) max_epochs = 1;
  // A short last batch has a program of its own, so it ends a run of repeats.
  const int64_t alike = full_batches == batches
                            ? std::min(max_epochs, epochs_in_reach()) * batches - cursor_.batch
                            : std::max<int64_t>(full_batches - cursor_.batch, 1);
  const int64_t steps = std::min(max_steps, alike);
  const int64_t last = number_of(cursor_) + steps;
  const Cursor end{last / batches, last % batches};
  const Advance advance{steps, end.epoch - cursor_.epoch};

  if (!queued_ || number_of(*queued_) != number_of(cursor_)) {
    stepper_.position.assign(host_scalar(position_of(cursor_)));
    start_ = cursor_;
    pending_at_start_ = stepper_.pending;
  }
  call_for(loader_.rows_in(cursor_.batch), true);
  // Counted beforehand, because a failure may show now or only at a later wait; `recover` handles both.
  count_rows(end);
  queued_ = cursor_ = end;
  stepper_.steps += steps;
  stepper_.epochs += advance.epochs;
  stepper_.in_runs(steps, [&](bool update, int64_t repeats) {
    call_.fixed[1] = stepper_.phase(update);
    stepper_.run(stepper_.on_loader, call_, repeats);
  });
  if (end.batch == 0) stepper_.finish_pending();
  if (end.batch == 0 && end.epoch % RunningMetrics::slots == 0) stepper_.metrics.close();
  return advance;
}

void ResidentFeed::recover() {
  if (!queued_) return;
  const auto position = stepper_.position.value().item<int64_t>();
  if (position == position_of(*queued_)) return;
  cursor_ = {position / loader_.used_rows, position % loader_.used_rows / loader_.options.batch_size};
  stepper_.steps -= number_of(*queued_) - number_of(cursor_);
  stepper_.epochs -= queued_->epoch - cursor_.epoch;
  const bool is_first_epoch = cursor_.epoch == start_.epoch;
  stepper_.pending =
      (cursor_.batch + (is_first_epoch ? pending_at_start_ - start_.batch : 0)) % stepper_.period;
  queued_ = cursor_;
}

std::unique_ptr<LoaderFeed> loader_feed(Stepper& stepper, LoaderState& loader, Cursor& cursor, bool shuffle) {
  if (loader.is_streamed()) return std::make_unique<LoaderStreamFeed>(stepper, loader, cursor, shuffle);
  try {
    auto feed = std::make_unique<ResidentFeed>(stepper, loader, cursor, shuffle);
    feed->prepare(cursor.batch, stepper.updates_next());
    return feed;
  } catch (const MemoryError&) {
    loader.resident = {};
    return std::make_unique<LoaderStreamFeed>(stepper, loader, cursor, shuffle);
  }
}

}  // namespace weft::detail
