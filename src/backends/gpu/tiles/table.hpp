// All that is computed elementwise from one matrix product, restated over the product's own axes, so that
// none of it has to be stored. See pairs.hpp for the words.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "ir/analysis.hpp"
#include "ir/builder.hpp"

namespace weft::gpu {

/// Something that the rest of the graph needs of the table.
struct TableSink {
  enum class Kind : uint8_t { reduction, product, store };

  Kind kind = Kind::store;
  ir::ValueId value = ir::no_value;
  int along = 0;  // the axis that a kernel goes along: one of the last two
  ir::Op combine = ir::Op::add;
  ir::Expr term;
  ir::Expr factor, width;  // of a product: a plain read, and the loop that only it has
  ir::Expr result;         // from Table::total
  /// In the value, of each axis and then of any width. It is 0 for those that are reduced.
  Shape strides;
  Shape wanted_strides;  // those in a view that reads it, if there is one

  int generation = 0;  // how many of the table's sinks must be finished first, one after another
  int peak = -1;       // the sink that it follows, or is
};

struct TableProduct {
  ir::Expr value;                   // a read of nothing
  std::array<ir::Expr, 2> factors;  // plain reads, along the last axis but one and along the last
  ir::Expr depth;
};

/// Its expressions belong to `builder`, whose first loops are the axes, and which has no reductions.
struct Table {
  ir::Builder builder;
  Shape shape;
  ir::Exprs axes;
  DType dtype = bfloat16;  // of all the factors
  ir::Expr total;          // stands for a sink's total
  std::vector<TableProduct> products;
  std::vector<TableSink> sinks;  // in the graph's order

  int last_axis() const { return static_cast<int>(shape.size()) - 1; }
  /// The other one of the last two.
  int across(int along) const { return 2 * last_axis() - 1 - along; }
  int64_t extent_of(ir::Expr loop) const {
    return builder.draft().extents[builder.draft().code[loop.id].payload];
  }
  bool depends_on(ir::Expr value, ir::Expr part) const {
    return ir::used_by(builder.draft(), {value.id})[part.id];
  }
  /// Whether it is reduced over other axes too, which takes a second kernel.
  bool has_other_sums(const TableSink& sink) const;
  /// In the one form that makes equal reads the same expression.
  ir::Expr read(ir::ValueId value, const Type& type, const ir::Affine& address);
  /// A sink's result at the axes, as its readers read it.
  ir::Expr read_of(const TableSink& sink, const ir::Graph& graph);
};

/// Builds the nest that gives a sink's value, in the value's own order.
class SinkNest {
 public:
  SinkNest(const Table& table, const TableSink& sink);

  /// The same expression here. Each of the table's loops has a loop of its own.
  ir::Expr operator()(ir::Expr value) { return with_total(value, {}); }
  ir::Expr with_total(ir::Expr value, ir::Expr total);
  ir::Node finish(ir::Expr result, const ir::Graph& graph);

  ir::Builder builder;

 private:
  const Table& table_;
  const TableSink& sink_;
  ir::Exprs loops_;
};

/// Null unless that node is a short product of half types, and something multiplies its table by a matrix.
std::unique_ptr<Table> table_from(const ir::Graph& graph, int seed, const std::vector<int>& producers,
                                  const std::vector<std::vector<int>>& readers);

/// A product's factors, whatever their order and their roundings.
struct Factors {
  Factors() = default;
  explicit Factors(ir::Expr product);

  enum Use : uint8_t { times, over, where, unless };
  struct Item {
    Use use;
    ir::Expr value;
    bool operator==(const Item& other) const { return use == other.use && value.id == other.value.id; }
  };
  /// `start` with all of them.
  ir::Expr applied_to(ir::Expr start) const;

  std::vector<Item> items;
  bool zero_wins = false;  // over NaN
};

/// Sets the generations, and lowers them with two identities:
///
///   sum(c: exp(s - peak) / total * v)   is found in one pass with the peak and the total
///   sum(c: p * sum(d: g * v))           is sum(d: g * o), if there is an o = sum(c: p * v)
///
/// Gives the nodes that take the place of the sinks that it drops.
std::vector<ir::Node> order_sinks(Table& table, const ir::Graph& graph);

}  // namespace weft::gpu
