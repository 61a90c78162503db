// How a language whose state can be seen, which is Python, keeps a cached trace true to that state.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "tensor/context.hpp"

namespace weft::detail {

/// Whether the state that a trace read is as it was. Its watcher says so before each call.
enum class Validity : uint8_t { valid, stale, abandoned };

struct WatchedTrace {
  Traced traced;
  std::shared_ptr<const std::atomic<Validity>> validity;  // null if nothing was watched
  std::string cause;                                      // what changed since the last trace, if anything
  std::vector<double> new_numbers;                        // the new values of those numbers that did
};

using TraceFunction = std::function<Traced()>;

class TraceWatcher {
 public:
  virtual ~TraceWatcher() = default;
  /// May trace more than once. Raises if no trace can stand for every call.
  virtual WatchedTrace watch(const TraceFunction& attempt) = 0;
  /// Brings each Validity up to date.
  virtual void refresh() = 0;
};

/// Replaces this thread's watcher, which may be null, and gives the one before.
TraceWatcher* exchange_watcher(TraceWatcher* watcher);

/// `attempt()`, through this thread's watcher if it has one. Any trace of a user's function whose
/// effects do not reach the caller at once is made here.
WatchedTrace trace_watched(const TraceFunction& attempt);

}  // namespace weft::detail
