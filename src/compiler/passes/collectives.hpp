// Sums over processes, as two named calls that every device has a way to run.
//
//   token = all_reduce_start(a, b, ..., [the token of the start before])
//   sum_a, sum_b, ... = all_reduce_finish(a, b, ..., the token of the last start)
//
// The tokens hold nothing. They give the starts the same order in every process, and leave the time until the
// last one to other work. The definitions are those for a single process.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace weft::compiler {

inline constexpr const char* all_reduce_start = "all_reduce_start";
inline constexpr const char* all_reduce_finish = "all_reduce_finish";

/// The attributes of both calls.
struct Collective {
  int64_t bucket = 0;  // counts the starts
  int64_t pieces = 0;  // the arrays, all of one floating type
  bool is_start = false;
};

std::optional<Collective> as_collective(const ir::Operation& operation);

/// Moves each start and what it needs ahead of all else.
[[nodiscard]] ir::Graph start_collectives_early(ir::Graph graph);

}  // namespace weft::compiler
