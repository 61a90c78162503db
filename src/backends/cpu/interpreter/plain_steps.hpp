// Steps that need no SIMD. Each works on Step::count elements, and strides are in bytes.
#pragma once

#include "backends/cpu/interpreter/step.hpp"

namespace weft::cpu {

/// out = op(a, b, c), one element at a time, as the reference evaluator defines it.
void evaluate_each(const Step& step, Table table);
/// Asks the cache for `count` bytes from a, and from b and c if they are given, which may lie outside any
/// array.
void prefetch_bytes(const Step& step, Table table);
/// out = check_index(a, b) or check_label(a, b).
void check_indices(const Step& step, Table table);

/// out[i] = the value of the operand a itself + i * stride, as int64.
void count_up(const Step& step, Table table);
/// out[i] = a[i] + b[i] * stride, all int64.
void add_multiples(const Step& step, Table table);
/// The table's entry for out = the value of the operand a + the int64 at b * stride.
void offset_entry(const Step& step, Table table);
/// Clears each address in out whose int64 subscript in a is not between 0 and stride.
void drop_outside(const Step& step, Table table);
/// Narrows the range of lanes at b, a beginning and an end, to those i for which the value of the operand
/// a + i * stride is between 0 and the value of the operand c; stores the range at out.
void clip_lanes(const Step& step, Table table);

/// How elements of one type move between an array and lanes.
struct Transfers {
  Plain read;         // out[i] = the element at a + i * stride
  Plain read_window;  // the same within the range of lanes at b, and zero outside
  Plain read_rows;    // out[i] = the element at a + b[i] * stride
  Plain gather;       // out[i] = the element at the address a[i], or zero if that is null
  Plain write;        // the element at out + i * stride = a[i]
};
Transfers transfers(DType stored);

}  // namespace weft::cpu
