// The engines that can run a graph, as candidates. A name such as "cudnn 23 2=1 13=0" holds an engine's
// number and its knobs, so a choice is rebuilt without asking the heuristics.
#pragma once

#include "backends/cuda/cudnn/graph.hpp"

namespace weft::cuda::dnn {

/// Fills in a graph. Like all that follows, it may find that cuDNN refuses.
using Build = std::function<void(Graph&)>;

/// The first that cuDNN's heuristics propose, of those that keep the job's numerics. Engines that are
/// compiled at run time take a second each, so one is listed only if there is no other.
std::vector<std::string> engines_for(const Session& session, const Job& job, const Build& build, size_t most);

/// A routine of one step; nothing if cuDNN refuses. CUDNN_LOGLEVEL_DBG=2 makes it say why.
std::optional<Routine> prepare_engine(const Session& session, const Job& job, const Build& build,
                                      const std::string& name, const std::string& title);

}  // namespace weft::cuda::dnn
