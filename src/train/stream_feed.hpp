// Feeds whose batches come from the host one by one, or that need none.
#pragma once

#include "data/loader.hpp"
#include "train/stepper.hpp"

namespace weft::detail {

/// From any iterable. It starts from the beginning.
class StreamFeed : public Feed {
 public:
  StreamFeed(Stepper& stepper, const data::Batches& batches) : stepper_(stepper), batches_(batches) {}

  /// The batch that comes first, without using it up.
  const Tensors& first_batch();

  Advance advance(int64_t max_steps, int64_t max_epochs) override;
  void prefetch() override;

 private:
  void begin_epoch();
  void fetch();

  Stepper& stepper_;
  const data::Batches& batches_;
  data::Pass pass_;
  bool fetched_ = false;
  std::optional<Tensors> next_;
  std::optional<ReadyBatch> ready_;  // takes the place of `next_`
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
