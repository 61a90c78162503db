// What a Loader holds, and the order of its rows.
#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "tensor/state.hpp"
#include "weft/data.hpp"

namespace weft::detail {

/// The next batch.
struct Cursor {
  int64_t epoch = 0;
  int64_t batch = 0;
};

struct RowRange {
  int64_t first = 0;
  int64_t count = 0;
};

/// A plain copy, because a slice would be another kernel for each position.
Tensor copy_rows(const Tensor& array, RowRange rows);

struct LoaderState {
  Tensors arrays;
  data::LoaderOptions options;
  int64_t rows = 0;
  int64_t used_rows = 0;  // in an epoch
  std::optional<int64_t> seed;
  Cursor cursor;

  /// A Trainer's copies on its device. They are kept here so that they go when the Loader does.
  struct Resident {
    Tensors arrays;
    Tensors window;  // some epochs' shuffled rows, or their order
    int64_t window_seed = 0;
    int64_t window_epoch = -1;
  } resident;

  /// The arrays that are only the lengths of their rows, with those rows.
  std::map<size_t, data::Ragged> ragged;
  std::optional<int64_t> known_not_negative, known_fingerprint;
  FormPointer form;  // of each batch

  /// The types and placements of a full batch.
  std::vector<TensorState> batch_types() const;
  /// A bit for each of the first arrays that holds integers, none of them negative. Reads them on first use,
  /// unless they are in a file.
  int64_t not_negative();
  int64_t fingerprint();

  int64_t batches() const { return ceil_div(used_rows, options.batch_size); }
  int64_t rows_in(int64_t batch) const {
    return std::min(options.batch_size, used_rows - batch * options.batch_size);
  }
  /// Whether its batches must be made one by one, since some array is ragged or lies in a file.
  bool is_streamed() const;
  /// Draws it on first use.
  int64_t shuffle_seed();
};

/// The int64 key of an epoch's shuffle.
Tensor shuffle_key(int64_t seed, int64_t epoch);

/// The rows that `epochs` epochs use, one epoch after another, starting with the one of that key.
Tensor shuffled_rows(const Tensor& key, int64_t rows, int64_t used_rows, int64_t epochs, Placement placement);

/// The batches of one epoch, each made where its arrays are.
class Epoch {
 public:
  Epoch(LoaderState& loader, int64_t number, bool shuffle);

  int64_t number() const { return number_; }
  Tensors batch(int64_t position) { return batch(position, {0, loader_.rows_in(position)}); }
  /// Only these rows of the batch.
  Tensors batch(int64_t position, RowRange part);

 private:
  Tensor order_of(RowRange places);
  std::vector<int64_t> rows_at(RowRange places);
  std::vector<int64_t> grouped_rows(int64_t position);
  Tensors padded_batch(int64_t position, RowRange part);

  const LoaderState& loader_;
  int64_t number_;
  Tensor key_;    // undefined without shuffling
  Tensor order_;  // of some of the epoch's places
  RowRange ordered_;
  std::vector<std::vector<int64_t>> groups_;  // the rows of some batches
  int64_t first_group_ = -1;
};

}  // namespace weft::detail
