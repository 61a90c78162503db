// Feeds a Loader's data from the device's own memory, many steps a call.
//
// The step reads Stepper::position, takes its rows from there, adds to its epoch's slot of the running
// metrics and moves the position on, so it can be repeated without the host. Shuffling is a program of its
// own, which fills a window of whole epochs: with their rows if the data is small, and otherwise with their
// order.
#pragma once

#include "data/loader.hpp"
#include "train/stepper.hpp"

namespace weft::detail {

class ResidentFeed : public LoaderFeed {
 public:
  /// Copies the data to the Stepper's device, unless it is there. A MemoryError says that it does not fit.
  ResidentFeed(Stepper& stepper, LoaderState& loader, Cursor& cursor, bool shuffle);

  void prepare(int64_t position, bool update) override;
  std::string explain(std::string_view stage) override;
  Advance advance(int64_t max_steps, int64_t max_epochs) override;
  void recover() override;

 private:
  int64_t position_of(Cursor cursor) const;
  int64_t number_of(Cursor cursor) const { return cursor.epoch * loader_.batches() + cursor.batch; }
  int64_t epochs_in_reach() const;
  void make_resident();
  void fill_window();
  void count_rows(Cursor end);
  const ProgramCache::Call& call_for(int64_t rows, bool update);
  ProgramCache::Result trace_step(const Tensors& inputs, int64_t rows, bool update) const;

  Stepper& stepper_;
  LoaderState& loader_;
  Cursor& cursor_;
  bool shuffle_;
  bool indirect_ = false;  // the window holds an order, not rows
  int64_t window_epochs_ = 1;
  std::optional<Cursor> queued_;  // where the position will be when the queued steps have run
  Cursor start_;                  // where they began
  int64_t pending_at_start_ = 0;
  ProgramCache::Call call_;
};

/// A ResidentFeed if the data and the step fit on the device together, and the data is in no file. Otherwise
/// one that streams.
std::unique_ptr<LoaderFeed> loader_feed(Stepper& stepper, LoaderState& loader, Cursor& cursor, bool shuffle);

}  // namespace weft::detail
