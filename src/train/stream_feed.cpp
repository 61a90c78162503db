#include "train/stream_feed.hpp"

#include "core/check.hpp"

namespace weft::detail {
namespace {

Feed::Advance end_epoch(Stepper& stepper, int64_t steps) {
  stepper.tally.close();
  ++stepper.epochs;
  return {steps, 1};
}

}  // namespace

void StreamFeed::begin_epoch() {
  pass_ = batches_.pass();
  fetch();
  if (!next_) {
    fail<ValueError>(
        "Trainer: the data gave no batches. What can be read only once, such as a generator, lasts for one "
        "epoch.");
  }
}

const Tensors& StreamFeed::first_batch() {
  if (!pass_) begin_epoch();
  return next_.value();
}

void StreamFeed::prefetch() {
  fetch();
  if (next_) ready_ = stepper_.make_ready(*std::exchange(next_, std::nullopt));
}

void StreamFeed::fetch() {
  if (!pass_ || fetched_) return;
  // A batch of no rows has no mean, and would spoil the epoch's.
  do {
    next_ = pass_();
  } while (next_ && batch_rows(*next_) == 0);
  fetched_ = true;
}

Feed::Advance StreamFeed::advance(int64_t /*max_steps*/, int64_t /*max_epochs*/) {
  if (!pass_) begin_epoch();
  prefetch();
  fetched_ = false;
  if (!ready_) {
    pass_ = nullptr;
    return end_epoch(stepper_, 0);
  }
  run_batch(stepper_, *std::exchange(ready_, std::nullopt));
  return {1, 0};
}

ReadyBatch LoaderStreamFeed::batch_at(int64_t position) {
  if (!epoch_ || epoch_->number() != cursor_.epoch) epoch_.emplace(loader_, cursor_.epoch, shuffle_);
  const int64_t rows = loader_.rows_in(position);
  Tensors share = epoch_->batch(position, stepper_.team.share_of(rows));
  stepper_.mover.move(share, stepper_.device);
  return {std::move(share), rows};
}

void LoaderStreamFeed::prepare(int64_t position, bool update) {
  ProgramCache::Call call;
  bind_batch(stepper_, batch_at(position), call);
  call.fixed[0] = update ? 1 : 0;
  stepper_.on_batches.prepare(call);
}

std::string LoaderStreamFeed::explain(std::string_view stage) {
  ProgramCache::Call call;
  bind_batch(stepper_, batch_at(0), call);
  return stepper_.on_batches.explain(call, stage);
}

void LoaderStreamFeed::prefetch() {
  if (next_position_ == cursor_.batch) return;
  next_ = batch_at(cursor_.batch);
  next_position_ = cursor_.batch;
}

Feed::Advance LoaderStreamFeed::advance(int64_t /*max_steps*/, int64_t /*max_epochs*/) {
  prefetch();
  next_position_ = -1;
  run_batch(stepper_, std::move(next_));
  if (++cursor_.batch < loader_.batches()) return {1, 0};
  cursor_ = {cursor_.epoch + 1, 0};
  return end_epoch(stepper_, 1);
}

Feed::Advance EmptyFeed::advance(int64_t max_steps, int64_t /*max_epochs*/) {
  const int64_t steps = std::min(max_steps, length_ - done_);
  run_batch(stepper_, {}, steps);
  done_ = (done_ + steps) % length_;
  return done_ == 0 ? end_epoch(stepper_, steps) : Advance{steps, 0};
}

}  // namespace weft::detail
