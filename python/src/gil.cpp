#include "gil.hpp"

#include <unistd.h>

#include <atomic>

namespace weft::python {
namespace {

struct Postponed {
  std::function<void()> action;
  Postponed* next;
};
std::atomic<Postponed*> postponed = nullptr;

// At exit, Python ends a daemon thread by unwinding its stack, which aborts the process if the unwinding
// meets C++ frames. Such a thread sleeps here instead.
template <class Function>
auto surviving_exit(const Function& function) {
  try {
    return function();
  } catch (...) {
    while (true) pause();
  }
}

}  // namespace

Unlocked::~Unlocked() {
  surviving_exit([this] { PyEval_RestoreThread(thread_); });
  if (postponed.load(std::memory_order_relaxed) == nullptr) return;
  for (Postponed* item = postponed.exchange(nullptr); item != nullptr;) {
    item->action();
    delete std::exchange(item, item->next);
  }
}

Locked::Locked() : state_(surviving_exit(PyGILState_Ensure)), watcher_(flat::pause_watcher()) {}

Locked::~Locked() {
  flat::resume_watcher(watcher_);
  PyGILState_Release(state_);
}

void when_locked(std::function<void()> action) {
  if (!nb::is_alive()) return;
  if (holds_gil()) return action();
  auto* item = new Postponed{std::move(action), postponed};
  while (!postponed.compare_exchange_weak(item->next, item)) {
  }
}

nb::object call_back(nb::handle function, const nb::tuple& arguments, nb::handle keywords) {
  PyObject* result =
      surviving_exit([&] { return PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace weft::python
