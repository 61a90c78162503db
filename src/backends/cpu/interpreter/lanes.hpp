// Decides which loops run along the vector lanes, from a rough count of cycles.
#pragma once

#include <vector>

#include "backends/cpu/interpreter/block.hpp"
#include "backends/cpu/target.hpp"
#include "ir/analysis.hpp"

namespace weft::cpu {

inline constexpr int64_t longest_unrolled_loop = 4;

class LanePlanner {
 public:
  /// `given` is an expression that is read from memory instead of being computed.
  LanePlanner(const ir::Operation& operation, const Target& target, ir::ExprId given = ir::no_expr);

  /// The most steps of a loop that a block holds.
  int block_lanes() const { return block_lanes_; }
  ir::LoopSet free_loops(ir::ExprId id) const { return free_[id]; }

  struct Choice {
    int loop = -1;
    double cycles = 0;
    bool holds_rows = false;  // the domain's later loops are on the lanes too
  };
  /// The domain's loop for the lanes; -1 if it has none.
  Choice for_domain() const;
  double cycles_with(int domain_loop) const;
  /// The loop for the lanes inside a reduction, when `outer` is on them outside it. That is either `outer`,
  /// so that many reductions advance together, or one of the reduction's own.
  Choice for_reduction(ir::ExprId id, int outer) const;

  /// If the reduction is a streaming one, of an unpadded floating read or a sum of products of two: those
  /// reads.
  std::vector<ir::ExprId> streams(ir::ExprId id) const;
  int64_t stride(ir::ExprId read, int loop) const {
    return addresses_[nest_.code[read].payload].strides[loop];
  }
  /// Whether it has streams that can be loaded as they lie, with `loop` on the lanes.
  bool streams_rows(ir::ExprId id, int loop) const;
  /// Whether it has one loop, of modest length, along which its streams are consecutive. Data may say where
  /// they start, but not for each step of `outer`, which is on the lanes.
  bool streams_dots(ir::ExprId id, int outer) const;

  /// With `loop` on the lanes: of the expressions under `roots` that depend on all of `required`, and on any
  /// of `inner`; and of one step at every point of some loops.
  double cycles(std::span<const ir::ExprId> roots, int loop, ir::LoopSet inner,
                ir::LoopSet required = 0) const;
  double step_cycles(ir::LoopSet loops, int loop, double per_vector, double per_element = 0) const;

 private:
  bool has_plain_streams(ir::ExprId id) const;
  double own_cycles(ir::ExprId id, int loop) const;
  double element_cycles(int64_t stride) const;
  /// With whole rows in a block. It may stop counting at `limit`.
  double cycles_in_rows(int domain_loop, double limit) const;
  double read_cycles(const ir::Instruction& instruction, Block block) const;

  const ir::Operation& operation_;
  const ir::Nest& nest_;
  Costs costs_;
  ir::ExprId given_;
  std::vector<ir::LoopSet> free_;
  std::vector<ir::Strided> addresses_;
  int vector_words_, vector_lanes_, block_lanes_;
};

}  // namespace weft::cpu
