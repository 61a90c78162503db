// Sums over processes, as two calls that every device has a way to run.
//
//   token = all_reduce_start(a, b, ..., [the token of the start before])
//   sum_a, sum_b, ... = all_reduce_finish(a, b, ..., the token of the last start)
//
// The tokens hold nothing. They give the starts the same order in every process, and leave the time until the
// last one to other work. The definitions are those for a single process.
#pragma once

#include "ir/graph.hpp"

namespace weft::compiler {

/// Moves each start and what it needs ahead of all else.
[[nodiscard]] ir::Graph start_collectives_early(ir::Graph graph);

}  // namespace weft::compiler
