// The data of `weft train`, ready for the network.
#pragma once

#include "commands.hpp"
#include "model/schema.hpp"

namespace weft::cli {

inline constexpr double default_holdout = 0.2;
inline constexpr size_t max_classes = 10'000;

/// `y` holds int64 labels, or float32 (rows, outputs) scaled like `x`. Both are undefined for no rows.
struct Examples {
  Tensor x;
  Tensor y;

  int64_t rows() const { return x.defined() ? x.shape()[0] : 0; }
};

struct ColumnReport {
  std::string name;
  std::string role;
  std::string remark;
};

struct Dataset {
  model::Schema schema;  // without its layers
  Examples train;
  Examples test;
  int64_t rows = 0;  // of DATA, with a target
  std::vector<ColumnReport> columns;
};

/// How a saved run turned its table into rows. It goes on so, whatever would be chosen for a new run.
struct SavedReading {
  model::Schema schema;
  bool drops_any_total = false;
};

Dataset load_table(const TrainArguments& arguments, const std::optional<SavedReading>& saved,
                   io::Notes& notes);
Dataset load_arrays(const TrainArguments& arguments, io::Notes& notes);

/// The ValueError for --resume on other data.
[[noreturn]] void refuse_other_rows(const TrainArguments& arguments, std::string_view cause = "");

/// The targets of every row of one file: class positions, or else `outputs` numbers a row.
struct Targets {
  std::vector<int64_t> labels;
  std::vector<double> values;
  size_t outputs = 1;
};

/// Completes the schema's target from the training rows, and refuses one that cannot be learned.
void fit_target(const std::string& path, const Targets& targets, std::span<const size_t> rows,
                model::Schema& schema);
Tensor encode_targets(const Targets& targets, std::span<const size_t> rows, const model::Schema& schema);

}  // namespace weft::cli
