// The text of a graph on its way through the compiler, for `explain`.
#pragma once

#include <optional>
#include <string>

#include "compiler/pipeline.hpp"
#include "weft/device.hpp"

namespace weft::detail {

/// The stage is "graph", the name of a pass, "plan", "kernel" or "source". Gives nothing for the last on a
/// real device, where only the loaded program knows it. WEFT_EXPLAIN_FOR names a gpu::FixedTarget to use
/// instead.
///
/// `choices` says how the libraries' kernels were chosen. It is told whether the plan has any.
std::optional<std::string> stage_text(const ir::Graph& graph, Device device, const compiler::Options& options,
                                      std::string_view stage,
                                      const std::function<std::string(bool has_bids)>& choices);

}  // namespace weft::detail
