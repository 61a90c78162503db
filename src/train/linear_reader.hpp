// What is linear in the operations of a recorded loss, and by which constants.
#pragma once

#include "train/loss_graph.hpp"

namespace weft::detail {

/// A way from an operation's result down its linear steps, to a read of `input` or to something else.
struct Path {
  std::vector<double> factors;
  double size = 1;  // how many elements it adds up
  int input = -1;
  bool ends_in_reduction = false;  // that something is not a sum, or a function of one
};

struct Paths {
  std::vector<Path> all;
  /// How much is added that does not depend on the batch; infinite unless that is a constant.
  double offset = 0;
  /// What it would add to the result if every weight were 1.
  double offset_gain = 0;
};

double product_of(const std::vector<double>& factors);

/// The expression, without the casts and roundings around it.
ir::ExprId without_casts(const ir::Nest& nest, ir::ExprId id);

class LinearReader {
 public:
  explicit LinearReader(const LossGraph& graph);

  /// Of the operation that gave the value. There is at least one.
  Paths paths_of(const Tensor& value) const;
  /// What the value would be if every element that it adds up were 1. A sum's grows with the rows, and a
  /// mean's does not.
  double gain_of(const Tensor& value) const;
  /// The total of the batch that the value's terms are all divided by, as in a masked mean; undefined if
  /// none.
  Tensor divisor_of(const Tensor& value) const;
  /// Whether it is a sum of terms of the rows, and nothing besides.
  bool is_additive(const Tensor& value) const;

 private:
  class NestReader;
  struct Found {
    double gain = 1;
    std::optional<double> constant;  // its magnitude
    Tensor divisor;
    bool is_additive = false;
    bool is_uniform = false;  // its elements are one number
  };

  Found found_for(const Tensor& value) const;
  Found read(const Tensor& value) const;

  const LossGraph& graph_;
  std::unordered_map<const TensorState*, Found> found_;
};

}  // namespace weft::detail
