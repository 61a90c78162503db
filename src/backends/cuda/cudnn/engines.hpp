// The engines that can run a graph, as candidates. A name such as "cudnn 23 2=1 13=0" holds an engine's
// number and its knobs, so a choice is rebuilt without asking the heuristics.
#pragma once

#include <fmt/format.h>

#include "backends/cuda/cudnn/graph.hpp"
#include "core/environment.hpp"
#include "weft/error.hpp"

namespace weft::cuda::dnn {

/// A refusal is no error, since another candidate runs.
template <class Result>
Result unless_refused(const std::function<Result()>& action) {
  try {
    return action();
  } catch (const DeviceError& error) {
    if (environment_switch("CUDNN_LOGLEVEL_DBG", false)) fmt::print(stderr, "weft: {}\n", error.what());
    return {};
  }
}

/// Fills in a graph. Like all that follows, it may find that cuDNN refuses.
using Build = std::function<void(Graph&)>;

struct Shortlist {
  size_t most = 1;
  /// Engines that are compiled at run time take a second each, so they are listed only if there is no other.
  bool may_compile = true;
};

/// The first that cuDNN's heuristics propose, of those that keep the job's numerics.
std::vector<std::string> engines_for(const Session& session, const Job& job, const Build& build,
                                     Shortlist shortlist);

/// A routine of one step; nothing if cuDNN refuses, and CUDNN_LOGLEVEL_DBG=2 makes it say why. What cuDNN
/// compiles is kept in the disk cache, under the title and the graph's signature.
std::optional<Routine> prepare_engine(const Session& session, const Job& job, const Build& build,
                                      const std::string& name, const std::string& title);

}  // namespace weft::cuda::dnn
