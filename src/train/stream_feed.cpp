#include "train/stream_feed.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "data/fingerprint.hpp"

namespace weft::detail {
namespace {

constexpr size_t most_bookmarks = 64;

Feed::Advance end_epoch(Stepper& stepper, int64_t steps) {
  stepper.finish_pending();
  stepper.metrics.close();
  ++stepper.epochs;
  return {steps, 1};
}

}  // namespace

void StreamFeed::begin_epoch() {
  open_ = {};
  open_ = {batches_.source.identity, batches_.open(), {batches_.size().value_or(0)}};
  fetch();
  if (!open_.next) {
    fail<ValueError>(
        "Trainer: the data gave no batches. What can be read only once, such as a generator, lasts for one "
        "epoch.");
  }
  if (bookmarks_ != nullptr) open_.mark.fingerprint = fingerprint(open_.next->tensors);
}

void StreamFeed::resume() {
  std::optional<OpenPass> last = std::exchange(bookmarks_->open, std::nullopt);
  const std::optional<Bookmark> loaded = std::exchange(bookmarks_->loaded, std::nullopt);
  const int64_t size = batches_.size().value_or(0);
  const bool is_iterator = batches_.source.is_iterator;
  int64_t wanted = 0;
  if (last && last->source == batches_.source.identity && (is_iterator || last->mark.size == size)) {
    open_ = *std::move(last);
  } else {
    last.reset();
    begin_epoch();
  }
  const auto is_this = [&](const Bookmark& mark) {
    return mark.size == open_.mark.size && mark.fingerprint == open_.mark.fingerprint;
  };
  std::vector<Bookmark>& earlier = bookmarks_->earlier;
  if (const auto mark = std::ranges::find_if(earlier, is_this); mark != earlier.end() && !is_iterator) {
    wanted = mark->batch;
    earlier.erase(mark);
  }
  // As with a Loader, the size is enough after a `load`: an iterable that shuffles starts with another batch.
  if (loaded && (is_this(*loaded) || (size > 0 && loaded->size == size))) wanted = loaded->batch;
  for (fetch(); open_.next && open_.mark.batch < wanted; fetch()) {
    open_.mark.batch += open_.skipped + 1;
    open_.is_fetched = false;
  }
  if (open_.next) return;
  // It had stopped at the very end, which did not show then.
  end_pass(0);
  begin_epoch();
}

void StreamFeed::suspend(bool can_go_on) {
  if (!open_.pass || open_.mark.batch == 0) return;
  if (!batches_.source.is_iterator) {
    std::vector<Bookmark>& earlier = bookmarks_->earlier;
    if (earlier.size() == most_bookmarks) earlier.erase(earlier.begin());
    earlier.push_back(open_.mark);
  }
  if (can_go_on) bookmarks_->open = std::exchange(open_, {});
}

const Batch& StreamFeed::first_batch() {
  if (!open_.pass) bookmarks_ != nullptr ? resume() : begin_epoch();
  return open_.next.value();
}

void StreamFeed::prefetch() {
  fetch();
  if (!open_.next || ready_) return;
  stepper_.parallel.check_same_batch(open_.next->tensors, stepper_.steps);
  ready_ = stepper_.make_ready(*open_.next);
}

void StreamFeed::fetch() {
  if (!open_.pass || open_.is_fetched) return;
  // A batch of no rows has no mean, and would spoil the epoch's.
  open_.skipped = 0;
  for (open_.next = open_.pass(); open_.next && batch_rows(open_.next->tensors) == 0;
       open_.next = open_.pass())
    ++open_.skipped;
  open_.is_fetched = true;
}

Feed::Advance StreamFeed::end_pass(int64_t steps) {
  open_ = {};
  return end_epoch(stepper_, steps);
}

Feed::Advance StreamFeed::advance(int64_t /*max_steps*/, int64_t /*max_epochs*/) {
  if (!open_.pass) begin_epoch();
  prefetch();
  if (!ready_) return end_pass(0);
  run_batch(stepper_, *std::exchange(ready_, std::nullopt));
  open_.mark.batch += open_.skipped + 1;
  open_.next.reset();
  open_.is_fetched = false;
  // The last batch ends the epoch, even if it is the last that `fit` was asked for.
  if (open_.mark.batch != open_.mark.size) return {1, 0};
  fetch();
  return open_.next ? Advance{1, 0} : end_pass(1);
}

ReadyBatch LoaderStreamFeed::batch_at(int64_t position) {
  if (!epoch_ || epoch_->number() != cursor_.epoch) epoch_.emplace(loader_, cursor_.epoch, shuffle_);
  const int64_t rows = loader_.rows_in(position);
  Tensors share = epoch_->batch(position, stepper_.parallel.share_of(rows));
  stepper_.mover.move(share, stepper_.device);
  return {std::move(share), {rows, loader_.ragged.empty(), loader_.not_negative(), loader_.form}};
}

void LoaderStreamFeed::prepare(int64_t position, bool update) {
  ProgramCache::Call call;
  bind_batch(stepper_, batch_at(position), call);
  call.fixed[0] = stepper_.phase(update);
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
