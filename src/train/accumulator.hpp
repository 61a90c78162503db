// The gradients since the last update, when several batches make one.
#pragma once

#include "optim/optimizer.hpp"
#include "train/terms.hpp"

namespace weft::detail {

/// Each term of the loss has sums of its own, which are made when a trace first needs them.
class Accumulator {
 public:
  explicit Accumulator(std::vector<Variable> parameters);

  /// Inside a step: adds the gradients of a batch of that many rows.
  void add(const Terms& loss, int64_t rows);

  struct Update {
    Tensors gradients;  // undefined for a parameter that no batch ever reaches
    /// For the parameters that only some batches reach: their positions, and whether one of these did.
    std::vector<std::pair<size_t, Tensor>> conditions;
  };
  /// Inside a step: the gradients of all the batches as one. Empties the sums.
  Update take() const;

  /// `names` are the parameters'.
  TensorDict save(const std::vector<std::string>& names) const;
  /// Checks what `save` gave, and gives the function that loads it, which cannot fail.
  std::function<void()> loading(std::string_view function, const TensorDict& state,
                                const std::vector<std::string>& names);

  static constexpr const char* prefix = "trainer.accumulated.";

 private:
  struct Sums {
    Variable count, rows;  // float64, of the batches that had this term
    std::map<size_t, Variable> gradients;
  };

  Sums& sums_of(const std::string& key);
  const Variable& sum_of(Sums& sums, size_t parameter);
  void note_reach(const std::vector<int64_t>& reached);
  void revise() const { revision_.set(revision_.peek() + 1); }

  std::vector<Variable> parameters_;
  std::map<std::string, Sums> terms_;
  Variable rows_;                     // float64
  Variable reached_;                  // int64: by how many of the batches, for each parameter
  std::vector<bool> is_ever_missed_;  // by some trace
  Setting revision_;                  // of which sums there are, and of `is_ever_missed_`
};

}  // namespace weft::detail
