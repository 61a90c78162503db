// A nest's own values, built again as the start of a derivative in either direction.
#pragma once

#include "ir/builder.hpp"

namespace weft::ir {

/// The builder's sources are the operation's inputs, and then its output.
class Recomputed {
 protected:
  /// `wanted` are the inputs that the derivative concerns.
  Recomputed(const Operation& operation, const std::vector<bool>& wanted);

  /// The element at this point of the domain, of a source with the output's type.
  Expr at_domain(size_t source);
  /// What that read expression takes, from another source of the same type.
  Expr read_from(ExprId id, size_t source);
  std::array<Expr, 3> arguments(ExprId id) const;
  Exprs reduced_loops(ExprId id) const;
  /// Whether it is the product of two different reads, and the body of a reduction.
  bool is_summed_product(ExprId id) const;

  const Operation& operation_;
  const Nest& nest_;
  ExprId root_;
  Builder builder_;
  Exprs loops_;
  Exprs values_;
  std::vector<bool> active_;

 private:
  bool output_stands_for_root() const;
  Expr forward(ExprId id);
};

}  // namespace weft::ir
