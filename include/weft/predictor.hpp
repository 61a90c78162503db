#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "weft/io.hpp"

namespace weft {

/// One entry for each row of the data. The tensors are on the CPU.
struct Prediction {
  /// A classifier's likeliest class, spelled as in the training data.
  std::vector<std::string> labels;
  /// A classifier's probabilities: float32 (rows, classes).
  Tensor probabilities;
  /// A regression's result in the target's units: float64 (rows, outputs).
  Tensor values;
  /// What was assumed or left out, such as a category that training never saw.
  std::vector<std::string> warnings;
};

/// Runs a model that `weft train` saved, with the scaling and categories that it was trained with.
/// A shared handle, which many threads may use at once.
class Predictor {
 public:
  /// The text of each cell, by column name.
  using Columns = std::map<std::string, std::vector<std::string>>;

  static Predictor load(const std::string& path, const LoadOptions& options = {});

  /// In the order of the probabilities. Empty for a regression.
  const std::vector<std::string>& classes() const;
  /// The columns that a table must have. Empty for a model that was trained on arrays.
  std::vector<std::string> columns() const;

  /// On a file or a folder that `weft predict` would take.
  Prediction predict(const std::string& path) const;
  /// On rows like those of the arrays that it was trained on, unscaled.
  Prediction predict(const Tensor& x) const;
  /// On a table in memory. Columns are matched by name, and others are ignored.
  Prediction predict_table(const Columns& table) const;

 private:
  struct State;
  explicit Predictor(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace weft
