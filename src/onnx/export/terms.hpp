// The value of a nest's expression at all points at once: an array over the loops that it depends on.
#pragma once

#include "ir/analysis.hpp"
#include "onnx/export/lower.hpp"

namespace weft::onnx {

using Loops = std::vector<int>;

/// Its elements are in the row-major order of the loops, whatever the array's shape.
struct Term {
  Array array;
  Loops loops;
};
using Terms = std::vector<Term>;

class NestLowering {
 public:
  NestLowering(Draft& draft, const ir::Operation& operation, const Arrays& inputs);

  /// Over the whole domain.
  Array result(size_t output);

 private:
  Term term(ir::ExprId id);
  Term compute(ir::ExprId id);
  Term apply(ir::Op op, DType dtype, const Terms& operands);
  Term integer(int64_t value) { return {d_.integer(value), {}}; }

  Shape extents_of(const Loops& loops) const;
  /// `layout` is a shape for the loops of `order`. This gives it with 1 wherever `part` has no loop, unless
  /// one of its axes has loops of both kinds.
  std::optional<Shape> projected(const Loops& part, const Loops& order, const Shape& layout) const;
  /// With its own loops as they come in `order`.
  Term in_order(const Term& x, const Loops& order);
  /// So that it broadcasts to the layout.
  Array spread(const Term& x, const Loops& order, const Shape& layout);
  Term over_all(const Term& x, const Loops& order, const Shape& preferred);

  // reads.cpp
  Term read(const ir::Read& read);
  Term subscript(const ir::Affine& affine);
  Term gathered(const ir::Read& read, Array x, const Ints& axes, std::vector<Loops> loops);

  // reductions.cpp
  Term reduction(ir::ExprId id, bool is_mean = false);
  std::optional<Term> mean(ir::ExprId id);
  std::optional<std::array<std::vector<ir::ExprId>, 3>> factors_of(ir::ExprId reduction) const;
  Term product(const Term& a, const Term& b, ir::LoopSet summed);

  Draft& d_;
  const ir::Operation& operation_;
  const ir::Nest& nest_;
  const Arrays& inputs_;
  std::vector<ir::LoopSet> free_;
  Loops domain_;
  std::vector<std::optional<Term>> terms_;
};

}  // namespace weft::onnx
