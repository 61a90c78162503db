#include "watching.hpp"

#include "bind.hpp"
#include "tree.hpp"
#include "watch.hpp"

namespace weft::python {
namespace {

/// While it lives, `on_call(frame)` is told of each Python function that this thread enters. Where it
/// answers True, it is not told of what that function calls. `on_call(frame, builtin)` is told of the calls
/// of `builtins`, and of methods in C, but for those of plain values. A profiler that is running goes on.
class CallHook {
 public:
  CallHook(const CallHook&) = delete;
  CallHook& operator=(const CallHook&) = delete;

#ifdef Py_LIMITED_API
  CallHook(nb::handle on_call, nb::handle builtins)
      : on_call_(on_call), builtins_(builtins), outer_argument_(sys().attr("getprofile")()) {
    const auto notify = [this](nb::handle frame, const nb::str& name, nb::handle argument) {
      if (!outer_argument_.is_none()) outer_argument_(frame, name, argument);
      const std::string_view event = name.c_str();
      if (!note(frame.ptr(), event.starts_with("c_"), event.ends_with("call"), argument.ptr()))
        throw nb::python_error();
    };
    sys().attr("setprofile")(nb::cpp_function(notify, "frame"_a, "event"_a, "argument"_a.none()));
  }
  ~CallHook() {
    Py_DecRef(PyObject_CallFunctionObjArgs(PySys_GetObject("setprofile"), outer_argument_.ptr(), nullptr));
  }

 private:
  static nb::object sys() { return import_module("sys"); }
#else
  CallHook(nb::handle on_call, nb::handle builtins)
      : on_call_(on_call),
        builtins_(builtins),
        outer_argument_(nb::borrow(PyThreadState_Get()->c_profileobj)) {
    PyEval_SetProfile(notify, nb::capsule(this).ptr());
  }
  ~CallHook() { PyEval_SetProfile(outer_, outer_argument_.ptr()); }

 private:
  static int notify(PyObject* capsule, PyFrameObject* frame, int event, PyObject* argument) {
    CallHook& self = *static_cast<CallHook*>(nb::borrow<nb::capsule>(capsule).data());
    if (self.outer_ != nullptr && self.outer_(self.outer_argument_.ptr(), frame, event, argument) != 0)
      return -1;
    const bool enters = event == PyTrace_CALL || event == PyTrace_C_CALL;
    return self.note(reinterpret_cast<PyObject*>(frame), event >= PyTrace_C_CALL, enters, argument) ? 0 : -1;
  }

  Py_tracefunc outer_ = PyThreadState_Get()->c_profilefunc;
#endif

  static bool is_method(PyObject* builtin) {
    PyObject* const self = PyCFunction_Check(builtin) ? PyCFunction_GetSelf(builtin) : nullptr;
    return self != nullptr && !(PyModule_Check(self) || PyType_Check(self) || PyList_Check(self) ||
                                PyDict_Check(self) || PyTuple_Check(self) || PyUnicode_Check(self));
  }

  nb::object tell(PyObject* frame, PyObject* builtin) const {
    return nb::steal(surviving_exit(
        [&] { return PyObject_CallFunctionObjArgs(on_call_.ptr(), frame, builtin, nullptr); }));
  }

  /// False if `on_call` has raised an exception.
  bool note(PyObject* frame, bool is_builtin, bool enters, PyObject* argument) {
    if (is_builtin) {
      // What a stream does to print is not the function's state.
      if (argument == print_.ptr()) muted_ += enters ? 1 : -1;
      if (enters && muted_ == 0 && (is_method(argument) || PySet_Contains(builtins_.ptr(), argument) == 1))
        return tell(frame, argument).is_valid();
    } else if (muted_ > 0) {
      muted_ += enters ? 1 : -1;
    } else if (enters) {
      const nb::object mutes = tell(frame, nullptr);
      if (mutes.is(Py_True)) muted_ = 1;
      return mutes.is_valid();
    }
    return true;
  }

  nb::handle on_call_, builtins_;
  nb::object outer_argument_;
  nb::object print_ = nb::builtins()["print"];
  int muted_ = 0;
};

/// The traces of a call, for weft/_state to run.
struct Tracer {
  void run(nb::handle on_call, const nb::frozenset& builtins) {
    const CallHook hook(on_call, builtins);
    try {
      unlocked([&] { traces.run(); });
    } catch (const Error&) {
      failure = std::current_exception();
      throw;
    }
  }

  flat::Tracer traces;
  std::exception_ptr failure;  // the library's own, whose type its callers may look for
};

}  // namespace

// In a tuple, so that weft/_state can tell the list from what it should watch.
Watches::Watches(nb::list& kept) {
  const nb::list own;
  kept.append(nb::make_tuple(nb::type<Watch>(), own));
  list = own;
}

void Watches::refresh() const {
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list.ptr()); ++i) {
    const nb::object watch = nb::borrow(PyList_GET_ITEM(list.ptr(), i));
    nb::inst_ptr<Watch>(watch)->refresh();
  }
}

void Watches::clear() const {
  for (const nb::handle watch : list) nb::inst_ptr<Watch>(watch)->validity.abandon();
  nb::borrow<nb::list>(list).clear();
}

Watching::Watching(const Watches& watches, nb::handle roots, nb::handle args, nb::handle kwargs)
    : watches_(watches), roots_(roots), args_(args), kwargs_(kwargs) {
  watches_.refresh();
}

Watching::Watched Watching::watch(const flat::Tracer& traces) {
  const Locked scope;
  const nb::object held = nb::cast(Tracer{traces});
  Tracer& tracer = *nb::inst_ptr<Tracer>(held);
  const nb::object arguments = args_.is_valid() ? form_of(nb::make_tuple(args_, kwargs_)) : nb::none();
  nb::object found;
  try {
    found = call_back(import_module("weft._state").attr("trace"),
                      nb::make_tuple(held, nb::make_tuple(roots_, arguments), watches_.list));
  } catch (const nb::python_error&) {
    if (tracer.failure && !tracer.traces.met_leftover()) std::rethrow_exception(tracer.failure);
    throw;
  }
  const nb::object watch = found[0];
  Watched watched{nb::inst_ptr<Watch>(watch)->validity, from<std::string>(found[1]),
                  nb::cast<std::vector<double>>(found[2])};
  if (PySequence_Contains(watches_.list.ptr(), watch.ptr()) == 0)
    nb::borrow<nb::list>(watches_.list).append(watch);
  nb::inst_ptr<Watch>(watch)->refresh();
  return watched;
}

void bind_watching(nb::module_& core) {
  bind_watch(core);
  nb::class_<Tracer>(core, "Tracer")
      .def("run", &Tracer::run)
      .def("agree", [](const Tracer& self) { return unlocked([&] { return self.traces.agree(); }); })
      .def_prop_ro("met_leftover", [](const Tracer& self) { return self.traces.met_leftover(); });
}

}  // namespace weft::python
