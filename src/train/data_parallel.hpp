// The processes that train one model together. Each is given every batch, and computes its share of the rows.
#pragma once

#include <initializer_list>
#include <string_view>

#include "data/loader.hpp"

namespace weft::group {
class Group;
}

namespace weft::detail {

/// The weight of a batch in a mean.
int64_t batch_rows(const Tensors& batch);

/// Data parallelism. A process that is alone has the whole batch, and agrees with itself at no cost.
class DataParallel {
 public:
  /// With `distributed`, it is all the processes that mpirun started.
  explicit DataParallel(bool distributed = false);

  /// True under mpirun, even for one process.
  bool exchanges() const { return group_ != nullptr; }
  int rank() const;
  int size() const;

  /// With more processes than rows, the spare ones take the first row, and their weight is 0.
  RowRange share_of(int64_t rows) const;
  /// What the mean over this process's share counts for. `rows` are those of the whole batch.
  double weight_of(const Tensors& share, int64_t rows) const;
  /// Tensors without the batch's rows on their first axis stay whole.
  void keep_share(Tensors& batch) const;

  /// A GPU's name without an index stands for another card in each process on a machine.
  Device device_named(const std::string& name) const;
  Device own_card(Device first) const;

  /// All the processes must call these together.
  void meet() const { any(false); }
  bool any(bool holds) const { return least(holds ? 0 : 1) == 0; }
  int64_t least(int64_t value) const;
  int64_t of_first(int64_t value) const;
  void copy_from_first(HostArray& array) const;
  /// A ValueError in every process, unless all have data with this `fingerprint`.
  void check_same_data(int64_t fingerprint) const;
  /// The same for the batch of a step. One on a GPU is read only when `step` is 0 or a power of two.
  void check_same_batch(const Tensors& batch, int64_t step) const;
  /// A ValueError in every process, unless all give the same values.
  void check_same(std::string_view what, std::initializer_list<int64_t> values) const;

 private:
  group::Group* group_;
};

}  // namespace weft::detail
