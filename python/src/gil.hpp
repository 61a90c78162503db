// Crossing between Python, which needs the GIL, and the library, which runs without it.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <utility>

#include "cpython.hpp"
#include "flat/flat.hpp"

namespace weft::python {

namespace nb = nanobind;

/// Lets other Python threads run while it lives.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* thread_;
};

/// Holds the GIL while the library calls back. The callback may change any Python state, so the watcher
/// of the call that is in progress looks at that state again afterwards.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked();

 private:
  PyGILState_STATE state_;
  detail::TraceWatcher* watcher_;
};

template <class Function>
auto unlocked(const Function& function) {
  const Unlocked scope;
  return function();
}

/// Runs `action` now if this thread has the GIL, or else when a call next returns to Python. It never waits
/// for the GIL, because the library may hold a lock when it lets go of something of Python's.
void when_locked(std::function<void()> action);

/// Owns a value that holds Python objects. Any thread may copy or drop the pointer, without the GIL.
template <class T>
std::shared_ptr<T> share(T value) {
  return {new T(std::move(value)), [](T* shared) { when_locked([shared] { delete shared; }); }};
}

[[noreturn]] void sleep_for_ever();

/// Calls `function`, which runs Python code or takes the GIL, and throws nothing. At exit, Python ends a
/// daemon thread there by unwinding its stack, and C++ frames would drop objects without the GIL. It sleeps
/// instead.
template <class Function>
auto surviving_exit(const Function& function) {
  try {
    return function();
  } catch (...) {
    sleep_for_ever();
  }
}

nb::object import_module(const char* name);

/// `function(*arguments, **keywords)`, for code that the library calls back.
nb::object call_back(nb::handle function, const nb::tuple& arguments, nb::handle keywords = {});

/// Shows the garbage collector the list `kept` of a bound class, whose callbacks borrow from that list. A
/// cycle through a callback is then collected like any other.
template <class Bound>
nb::type_slots collects_kept() {
  static constexpr traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Bound>(self)->kept.ptr());
    return 0;
  };
  static const PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {0, nullptr}};
  return nb::type_slots(slots);
}

}  // namespace weft::python
