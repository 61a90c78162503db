// Sorts the rows that sums by index name. Short lists of one length, as a model's embeddings have, share
// their passes, which would otherwise be mostly launches.
#pragma once

#include <functional>
#include <map>

#include "backends/gpu/passes/sorts.hpp"

namespace weft::gpu {

class RowSorts {
 public:
  /// For the nodes that are `chosen`, whose last input but one names rows of their output.
  RowSorts(ir::Graph& graph, const std::function<bool(const ir::Operation&)>& is_chosen,
           const Target& target);

  /// With its keys. What this adds may read values of later nodes, so the graph then needs `restore_order`.
  Sorted of(const ir::Node& node);

 private:
  struct Batch {
    ir::ValueIds lists;
    int64_t limit = 0;
    std::optional<Sorted> sorted;
  };

  Sorted sort(const ir::ValueIds& lists, int64_t limit);

  ir::Graph& graph_;
  const Target& target_;
  std::map<int64_t, Batch> batches_;  // by length
};

}  // namespace weft::gpu
