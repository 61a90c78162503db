// A trained network with its schema, ready to predict.
#pragma once

#include "model/arrays.hpp"
#include "model/schema.hpp"
#include "weft/nn/layers.hpp"
#include "weft/predictor.hpp"

namespace weft::model {

/// Data that is ready for the network.
struct Inputs {
  Tensor rows;
  io::Table table;  // what came in, or the names of the images; without columns for arrays
  io::Notes warnings;
};

class Model {
 public:
  Model(const std::string& path, Device device);

  const Schema& schema() const { return schema_; }
  const nn::Sequential& network() const { return network_; }

  /// `encoding` is that of a table, or empty if it is to be found.
  Inputs read(const std::string& path, const std::string& encoding = "") const;
  Inputs encode(io::Table table, io::Notes notes = {}) const;
  Inputs encode(const ArrayData& data, io::Notes notes = {}) const;

  /// Calls `visit` on each row in turn, with its probabilities or its scaled values. Only a few MB of results
  /// are held at a time.
  void run(const Tensor& rows, const std::function<void(std::span<const float>)>& visit) const;
  Prediction predict(Inputs inputs) const;

  const std::string& label_of(std::span<const float> probabilities) const;

 private:
  void check_input(const std::string& source, bool is_table) const;

  Schema schema_;
  nn::Sequential network_;
  Device device_;
  int64_t rows_at_once_;
};

}  // namespace weft::model
