// Steps that hold the whole loop of a reduction over pairs, for terms so short that dispatch and the running
// total's trips to memory would take most of their time. Their extremes are just those of the separate steps.
#pragma once

#include "backends/cpu/interpreter/step.hpp"

namespace weft::cpu {

/// outer(t), where t = inner(a, b), or just a if that is a load. The operand a is a row of vectors.
struct ShortTerm {
  enum class Outer : uint8_t {
    none,
    abs,
    square,
    scale,  // scale(t, p)
    below,  // t < y ? p : q
    above,  // y < t ? p : q
    order,  // a < b ? p : (b < a ? q : 0), whatever `inner` is
  };
  enum Place : uint8_t { a, b, y, p, q, places };

  StepKind combine = StepKind::add, inner = StepKind::sub;
  Outer outer = Outer::none;
  int rows = 0;   // one bit for each place that has a row of vectors, and not a single element
  int fixed = 0;  // and for each of those that is the same in every term, and so can stay in the registers

  constexpr bool serves(const ShortTerm& term) const {
    return combine == term.combine && inner == term.inner && outer == term.outer && rows == term.rows &&
           (fixed & ~term.fixed) == 0;
  }
};

/// r = the reduction of `count` terms, or null if it is not compiled. At the step's a lie an Operand and a
/// stride, in elements, for each place. Each row has room for `max_width` vectors.
Jump term_step(const ShortTerm& term, bool wide, int width);

}  // namespace weft::cpu
