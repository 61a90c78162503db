// Errors that say what to write in place of PyTorch's keywords.
//
// nanobind has no hook for a call that fits no signature. A second overload would show in the stubs, and a
// wrapper in Python would slow every call. So this goes in the function's vectorcall slot (PEP 590), and
// looks at the keywords only after the call has failed.
#include <array>
#include <string>

#include "bind.hpp"

namespace weft::python {
namespace {

/// nanobind's own entry, which all functions with a few named arguments share.
vectorcallfunc plain_dispatch = nullptr;

bool has_parameter(nb::handle function, const std::string& name) {
  const std::string doc = nb::str(function.attr("__doc__")).c_str();
  return doc.substr(0, doc.find('\n')).find(" " + name + ": ") != std::string::npos;
}

void advise(nb::handle function, nb::handle keywords) {
  constexpr std::array<std::pair<const char*, const char*>, 3> spellings{
      {{"dim", "axis"}, {"dims", "axis"}, {"keepdim", "keepdims"}}};
  nb::python_error original;
  std::string advice;
  for (const auto& [theirs, ours] : spellings) {
    if (PySequence_Contains(keywords.ptr(), nb::str(theirs).ptr()) == 1 && has_parameter(function, ours)) {
      advice += std::string(advice.empty() ? "" : " and ") + ours + "= in place of " + theirs + "=";
    }
  }
  if (advice.empty()) {
    original.restore();
  } else {
    PyErr_Format(PyExc_TypeError, "%S: write %s.", nb::getattr(function, "__name__").ptr(), advice.c_str());
  }
}

PyObject* advising_dispatch(PyObject* function, PyObject* const* arguments, size_t count,
                            PyObject* keywords) {
  PyObject* result = plain_dispatch(function, arguments, count, keywords);
  if (result != nullptr || keywords == nullptr) return result;
  try {
    advise(function, keywords);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  return nullptr;
}

}  // namespace

void advise_on_keywords(nb::handle scope) {
  for (const nb::handle function : scope.attr("__dict__").attr("values")()) {
    const Py_ssize_t offset = vectorcall_offset(Py_TYPE(function.ptr()));
    if (offset == 0 || PyType_Check(function.ptr()) || !has_parameter(function, "axis")) continue;
    auto& slot = *reinterpret_cast<vectorcallfunc*>(reinterpret_cast<char*>(function.ptr()) + offset);
    if (plain_dispatch == nullptr) plain_dispatch = slot;
    if (slot == plain_dispatch) slot = advising_dispatch;
  }
}

}  // namespace weft::python
