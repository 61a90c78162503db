#include "tensor/watching.hpp"

#include <utility>

namespace weft::detail {

TraceWatcher* exchange_watcher(TraceWatcher* watcher) {
  thread_local TraceWatcher* current = nullptr;
  return std::exchange(current, watcher);
}

WatchedTrace trace_watched(const TraceFunction& attempt) {
  struct Taken {
    TraceWatcher* watcher = exchange_watcher(nullptr);
    ~Taken() { exchange_watcher(watcher); }
  } const taken;
  return taken.watcher != nullptr ? taken.watcher->watch(attempt) : WatchedTrace{attempt()};
}

}  // namespace weft::detail
