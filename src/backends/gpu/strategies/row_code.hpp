// The stages of a row reduction as one list of expressions, in which equal ones are shared.
#pragma once

#include "backends/gpu/kernel/epilogue.hpp"

namespace weft::gpu {

struct RowCode {
  RowCode(const KernelBuilder& b, const compiler::Task& task);

  struct Result : Output {
    enum Kind : uint8_t { element, row, column_sum } kind;  // a column sum's value is one term of its sum
  };
  /// What can be done along a row once the reductions of the earlier passes are known.
  struct Pass {
    std::vector<ir::ExprId> reductions;
    std::vector<Result> results;
  };

  int64_t extent(int loop) const { return loop < 0 ? 1 : nest.extents[loop]; }
  std::vector<ir::ExprId> reductions() const;
  /// What a pass evaluates for each element of a row.
  std::vector<ir::ExprId> roots(const Pass& pass) const;

  int item_bytes;  // of the widest operand with a value for each element; the lanes fill 16 bytes of it
  ir::Nest nest;
  int row = -1, column = -1, lane = -1;  // RowBuilder's loops; -1 for one with a single step
  std::vector<Buffer> inputs;
  std::vector<Pass> passes;
  int64_t summed_rows = 0;  // a block takes exactly so many, if there are column sums
  /// The reads that differ from element to element and wait for no reduction, and the other such reads.
  std::vector<ir::ExprId> streams, other_reads;
  int streamed_bytes = 0;  // for each element
  int held_words = 1;      // how many registers an element needs, to be read only once
  double instructions = 0;

 private:
  void study(const std::vector<Result>& results);
};

}  // namespace weft::gpu
