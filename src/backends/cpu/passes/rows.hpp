// How a nest divides into rows, for a CPU's schedule.
#pragma once

#include "backends/cpu/kernels/row_calls.hpp"
#include "ir/graph.hpp"

namespace weft::cpu {

/// A nest that touches the same rows as a call does.
ir::Node stand_in(const ir::Node& call, CallRows rows);

/// The first loop, unless the nest looks like one whose samples were put on the lanes.
int likely_row_loop(const ir::Nest& nest);

/// The elements that a nest stores for one step of a loop of its domain lie in runs of this length.
int64_t run_length(const ir::Nest& nest, int loop);

/// Whether step i of the loop reads only row i of an input that is seen as (anything, steps, run).
bool reads_own_row(const ir::Nest& nest, const ir::Read& read, int loop, int64_t run);

/// The fewest steps of the loop that a CPU gets through at nearly full speed, or 0 if the nest should rather
/// be split in a way of its own.
int64_t least_rows(const ir::Operation& operation, int loop, const Target& target);

}  // namespace weft::cpu
