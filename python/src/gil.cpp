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

PyGILState_STATE take_gil() {
  // A daemon thread can outlive the interpreter, and Python would then crash in making a state for it.
  if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) sleep_for_ever();
  return surviving_exit(PyGILState_Ensure);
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

Locked::Locked() : state_(take_gil()), watcher_(flat::pause_watcher()) {}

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

void sleep_for_ever() {
  while (true) pause();
}

nb::object import_module(const char* name) {
  PyObject* module = surviving_exit([&] { return PyImport_ImportModule(name); });
  if (module == nullptr) throw nb::python_error();
  return nb::steal(module);
}

nb::object call_back(nb::handle function, const nb::tuple& arguments, nb::handle keywords) {
  PyObject* result =
      surviving_exit([&] { return PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace weft::python
