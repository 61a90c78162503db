// Feeds whose batches come from the host one by one, or that need none.
#pragma once

#include "data/loader.hpp"
#include "train/stepper.hpp"

namespace weft::detail {

/// How far training has come in an iterable, which is known by its size and its first batch.
struct Bookmark {
  int64_t size = 0;  // 0 if it does not tell
  int64_t fingerprint = 0;
  int64_t batch = 0;  // the next
};

/// An epoch of an iterable that has begun.
struct OpenPass {
  std::shared_ptr<const void> source;
  BatchPass pass;
  Bookmark mark;
  bool is_fetched = false;
  std::optional<Batch> next;
  int64_t skipped = 0;  // the batches of no rows before `next`
};

/// Where training stopped in iterables, so that `fit` goes on from there as it does with a Loader.
struct Bookmarks {
  /// The last one goes on without being read again, which also keeps the order of one that shuffles.
  std::optional<OpenPass> open;
  /// The others, and one from a checkpoint, are read again up to their marks.
  std::vector<Bookmark> earlier;
  std::optional<Bookmark> loaded;
};

/// From any iterable. Without `bookmarks` it starts from the beginning.
class StreamFeed : public Feed {
 public:
  StreamFeed(Stepper& stepper, const data::Batches& batches, Bookmarks* bookmarks = nullptr)
      : stepper_(stepper), batches_(batches), bookmarks_(bookmarks) {}

  /// The batch that comes first, without using it up.
  const Batch& first_batch();
  /// In this epoch.
  Bookmark position() const { return open_.pass ? open_.mark : Bookmark(); }
  /// Leaves the position with the bookmarks. After an error, the pass itself cannot be trusted to go on.
  void suspend(bool can_go_on);

  Advance advance(int64_t max_steps, int64_t max_epochs) override;
  void prefetch() override;

 private:
  void resume();
  void begin_epoch();
  void fetch();
  Advance end_pass(int64_t steps);

  Stepper& stepper_;
  const data::Batches& batches_;
  Bookmarks* bookmarks_;
  OpenPass open_;
  std::optional<ReadyBatch> ready_;  // from `open_.next`
};

/// From a Loader whose data does not fit on the device, or lies in a file.
class LoaderStreamFeed : public LoaderFeed {
 public:
  LoaderStreamFeed(Stepper& stepper, LoaderState& loader, Cursor& cursor, bool shuffle)
      : stepper_(stepper), loader_(loader), cursor_(cursor), shuffle_(shuffle) {}

  void prepare(int64_t position, bool update) override;
  std::string explain(std::string_view stage) override;
  Advance advance(int64_t max_steps, int64_t max_epochs) override;
  void prefetch() override;

 private:
  ReadyBatch batch_at(int64_t position);

  Stepper& stepper_;
  LoaderState& loader_;
  Cursor& cursor_;
  bool shuffle_;
  std::optional<Epoch> epoch_;
  ReadyBatch next_;
  int64_t next_position_ = -1;
};

/// For a loss without arguments: epochs of `length` steps.
class EmptyFeed : public Feed {
 public:
  EmptyFeed(Stepper& stepper, int64_t length) : stepper_(stepper), length_(length) {}

  Advance advance(int64_t max_steps, int64_t max_epochs) override;

 private:
  Stepper& stepper_;
  int64_t length_;
  int64_t done_ = 0;
};

}  // namespace weft::detail
