// From some sinks of a table to the call that computes them, in the form of pairs.hpp.
#pragma once

#include "backends/gpu/tiles/table.hpp"

namespace weft::gpu {

class TableCall {
 public:
  /// The sinks go along one axis, which is cut into `parts`. At most one is a peak, and it comes first.
  TableCall(Table& table, const ir::Graph& graph, std::vector<const TableSink*> sinks, int64_t parts);

  const ir::Graph& definition() const { return *definition_; }
  /// Appends the call, and the nests that give the sinks' values from its outputs.
  void add_to(ir::Graph& graph) const;

 private:
  class Part;

  bool is_finished(const TableSink& sink) const { return parts_ == 1 && !table_.has_other_sums(sink); }
  /// The axes in the order in which a sink is stored, with `parts_axis` for the parts.
  std::vector<int> order_of(const TableSink& sink) const;
  int64_t extent_of(int axis) const;
  void add_product(const TableProduct& product);
  void add_table(const std::vector<const TableSink*>& sinks);
  void add_sink(const TableSink& sink);
  ir::ValueIds add_node(ir::Node node);

  static constexpr int parts_axis = -1;

  Table& table_;
  const ir::Graph& graph_;
  std::vector<const TableSink*> sinks_;
  int along_;
  int64_t parts_;
  bool keeps_roundings_ = false;
  std::vector<int> axes_;  // of the call's tables
  std::shared_ptr<const ir::Graph> definition_;
  ir::ValueIds inputs_;
  /// The definition's nests. Until they are all there, they read the graph's values, and their own are
  /// negative.
  std::vector<ir::Node> nodes_;
  ir::ValueIds outputs_;
  std::map<ir::ValueId, Type> types_;
  /// An expression of the table that the definition has a value for, and that value's axes.
  struct Inner {
    ir::ValueId value;
    std::vector<int> axes;
  };
  std::map<ir::ExprId, Inner> inner_;
  std::map<const TableSink*, ir::ValueId> terms_;
};

}  // namespace weft::gpu
