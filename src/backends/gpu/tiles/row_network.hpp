// Restates some nests of a graph in the form of rows.hpp.
#pragma once

#include <map>

#include "ir/builder.hpp"

namespace weft::gpu {

class RowNetwork {
 public:
  /// `part` is how many rows each partial sum has.
  RowNetwork(ir::Graph& graph, int64_t rows, int64_t part, DType dtype)
      : graph_(graph), rows_(rows), part_(part), dtype_(dtype) {}

  enum class Role : uint8_t { none, row, layer, column_sum, outer_sum };
  /// Adds the node if it can, and otherwise changes nothing.
  Role add(const ir::Node& node, bool takes_outer_sums = true);

  /// Whether it computes the value row by row.
  bool has(ir::ValueId value) const { return widths_.contains(value); }
  const std::vector<ir::Node>& nests() const { return nests_; }
  /// The partial sums, and the nests outside that finish them.
  const ir::ValueIds& partial_sums() const { return partial_sums_; }
  const std::vector<ir::Node>& finishers() const { return finishers_; }

 private:
  struct RowFactor {
    ir::ValueId value;
    int64_t width;
  };

  Role add_row(const ir::Node& node);
  Role add_outer_sum(const ir::Node& node);
  Role add_column_sum(const ir::Node& node);
  bool reads_own_row(const ir::Node& node) const;
  std::optional<RowFactor> factor_at(const ir::Node& node, ir::ExprId read, int row_loop,
                                     int column_loop) const;
  ir::ValueId inside(const RowFactor& factor);
  ir::ValueId add_nest(ir::Node node, ir::ValueId value = ir::no_value);
  /// `columns` gives those of the partial sums that a point of the node's domain takes, and may add loops to
  /// sum.
  void add_partial_sum(
      const ir::Node& node, const std::vector<ir::ValueId>& factors,
      const std::function<ir::Exprs(ir::Builder&, const ir::Exprs& domain, ir::Exprs& summed)>& columns);

  ir::Graph& graph_;
  int64_t rows_, part_;
  DType dtype_;
  std::map<ir::ValueId, int64_t> widths_;
  std::map<ir::ValueId, ir::ValueId> copies_;  // of factors that come from outside
  std::vector<ir::Node> nests_, finishers_;
  ir::ValueIds partial_sums_;
};

}  // namespace weft::gpu
