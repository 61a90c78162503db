#include "watch.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "bind.hpp"

namespace weft::python {
namespace {

bool is_stand_in(nb::handle object) {
  const Tensor* tensor = if_tensor(object);
  return tensor != nullptr && tensor->defined() && flat::is_traced(*tensor);
}

bool equal_values(PyObject* a, PyObject* b, bool strict);

/// Whether code that read one would do the same with the other. Null is a missing value.
inline bool same_value(PyObject* a, PyObject* b, bool strict) {
  return a == b || (a != nullptr && b != nullptr && Py_TYPE(a) == Py_TYPE(b) && equal_values(a, b, strict));
}

bool same_items(PyObject* a, PyObject* b, bool strict) {
  if (Py_SIZE(a) != Py_SIZE(b)) return false;
  for (Py_ssize_t i = 0; i < Py_SIZE(a); ++i) {
    if (!same_value(item_of(a, i), item_of(b, i), strict)) return false;
  }
  return true;
}

bool equal_values(PyObject* a, PyObject* b, bool strict) {
  if (PyFloat_Check(a))
    return std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(a)) == std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(b));
  if (PyTuple_CheckExact(a)) return same_items(a, b, strict);
  if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a) ||
      nb::handle(a).type().is(size_class()))
    return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  return !strict && is_stand_in(a) && is_stand_in(b);
}

PyObject* keep(nb::list& kept, nb::handle object) {
  if (object.is_valid()) kept.append(object);
  return object.ptr();
}

/// A number that changes with the dict's items; 0 from Python 3.13 on, where assigning an attribute leaves
/// it.
uint64_t dict_version([[maybe_unused]] PyObject* dict) {
#if PY_VERSION_HEX < 0x030D0000 && !defined(Py_LIMITED_API)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
#pragma GCC diagnostic pop
#else
  return 0;
#endif
}

PyObject* contents_of(PyObject* cell) { return WEFT_MEMBER(cell, "cell_contents", PyCellObject, ob_ref); }
PyObject* code_of(PyObject* function) {
  return WEFT_MEMBER(function, "__code__", PyFunctionObject, func_code);
}
PyObject* defaults_of(PyObject* function) {
  return WEFT_MEMBER(function, "__defaults__", PyFunctionObject, func_defaults);
}
PyObject* keyword_defaults_of(PyObject* function) {
  return WEFT_MEMBER(function, "__kwdefaults__", PyFunctionObject, func_kwdefaults);
}

bool has_type_named(nb::handle object, const char* name) {
  return object.type().is(import_module("types").attr(name));
}

/// Null if the object has none.
nb::object dict_of(PyObject* object) {
  PyObject* dict = PyObject_GenericGetDict(object, nullptr);
  if (dict == nullptr) PyErr_Clear();
  return nb::steal(dict);
}

/// Gives `use(bytes, shape)`, or false if the object has no contiguous memory to show.
template <class Use>
bool with_memory(PyObject* exporter, const Use& use) {
  Py_buffer view;
  if (PyObject_GetBuffer(exporter, &view, PyBUF_C_CONTIGUOUS) != 0) {
    PyErr_Clear();
    return false;
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  return use(std::span(static_cast<const char*>(view.buf), view.len), std::span(view.shape, view.ndim));
}

bool check_holds(Watch::Check& check, bool strict) {
  return std::visit([&](auto& kind) { return kind.holds(strict); }, check);
}

}  // namespace

namespace checks {

Items::Items(nb::handle dict, nb::handle keys, nb::list& kept)
    : dict_(keep(kept, dict)),
      keys_(keys.is_none() ? nullptr : keep(kept, keys)),
      seen_(keep(kept, nb::dict())),
      located_(keep(kept, nb::list())) {
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict_, &position, &key, &value) != 0;) {
    if (keys_ == nullptr || PySet_Contains(keys_, key) == 1) PyDict_SetItem(seen_, key, value);
  }
  lists_every_key_ = keys_ == nullptr || PyDict_Size(dict_) < 2 * (PySet_Size(keys_) - PyDict_Size(seen_));
  if (!lists_every_key_) {
    for (const nb::handle wanted : keys) {
      if (PyDict_Contains(seen_, wanted.ptr()) == 0) absent_.push_back(wanted.ptr());
    }
  }
  locate();
}

void Items::locate() {
  entries_.clear();
  nb::borrow<nb::list>(located_).clear();
  PyObject* key = nullptr;
  for (Py_ssize_t position = 0, next = 0; PyDict_Next(dict_, &next, &key, nullptr) != 0; position = next) {
    PyObject* const value = PyDict_GetItem(seen_, key);
    if (value == nullptr && !lists_every_key_) continue;
    PyList_Append(located_, key);
    entries_.push_back({position, key, value});
  }
}

bool Items::is_in_place(bool strict) const {
  if (lists_every_key_ && PyDict_GET_SIZE(dict_) != std::ssize(entries_)) return false;
  for (const Entry& entry : entries_) {
    Py_ssize_t position = entry.position;
    PyObject *key = nullptr, *value = nullptr;
    if (PyDict_Next(dict_, &position, &key, &value) == 0 || key != entry.key) return false;
    if (entry.value != nullptr && !same_value(value, entry.value, strict)) return false;
  }
  return std::ranges::all_of(absent_, [&](PyObject* key) { return PyDict_Contains(dict_, key) == 0; });
}

/// Other items have come or gone, or equal keys have taken the place of the old ones.
bool Items::is_elsewhere(bool strict) const {
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(seen_, &position, &key, &value) != 0;) {
    if (!same_value(PyDict_GetItem(dict_, key), value, strict)) return false;
  }
  if (keys_ == nullptr)
    return same_items(nb::steal(PyDict_Keys(dict_)).ptr(), nb::steal(PyDict_Keys(seen_)).ptr(), strict);
  Py_ssize_t present = 0;
  for (const nb::handle wanted : nb::handle(keys_)) present += PyDict_Contains(dict_, wanted.ptr());
  return present == PyDict_Size(seen_);
}

bool Items::holds(bool strict) {
  const uint64_t version = dict_version(dict_);
  if (!strict && version != 0 && version == version_) return true;
  if (!is_in_place(strict)) {
    if (!is_elsewhere(strict)) return false;
    locate();
  }
  version_ = version;
  return true;
}

bool ClassItems::holds(bool strict) {
  if (!strict && version != 0 && version_of(type) == version) return true;
  if (!items.holds(strict)) return false;
  version = version_of(type);
  return true;
}

bool Identity::holds(bool /*strict*/) const {
  return nb::handle(object).type().is(type) && (dict == nullptr || dict_of(object).is(dict));
}

bool Elements::holds(bool strict) const { return same_items(list, seen, strict); }

bool Cell::holds(bool strict) const { return same_value(contents_of(cell), seen, strict); }

bool Function::holds(bool strict) const {
  return code_of(function) == code && same_value(defaults_of(function), defaults, strict) &&
         keyword_defaults_of(function) == keyword_defaults;
}

bool Bytes::holds(bool /*strict*/) const {
  return with_memory(exporter, [&](std::span<const char> now, std::span<Py_ssize_t> sizes) {
    return std::ranges::equal(sizes, shape) && now.size() == seen.size() &&
           (now.empty() || std::memcmp(now.data(), seen.data(), now.size()) == 0);
  });
}

bool Probe::holds(bool strict) const {
  try {
    return same_value(call_back(function, nb::tuple()).ptr(), seen, strict);
  } catch (const nb::python_error&) {
    return false;  // The next trace meets the same error, and raises it.
  }
}

}  // namespace checks

void Watch::refresh() {
  // A stale watch usually fails where it failed before.
  bool holds = validity.holds() || checks.empty() || check_holds(checks[last_failure], false);
  for (size_t i = 0; holds && i < checks.size(); ++i) {
    holds = check_holds(checks[i], false);
    if (!holds) last_failure = i;
  }
  validity.set(holds);
}

void bind_watch(nb::module_& core) {
  using Self = Watch&;
  core.def("is_stand_in", is_stand_in, "value"_a.none());
  core.def(
      "same_value", [](nb::handle a, nb::handle b) { return same_value(a.ptr(), b.ptr(), true); },
      "a"_a.none(), "b"_a.none());
  nb::class_<Watch>(core, "Watch", collects_kept<Watch>())
      .def(nb::init<>())
      .def(
          "add_items",
          [](Self self, const nb::dict& dict, nb::handle keys) {
            self.checks.emplace_back(checks::Items(dict, keys, self.kept));
          },
          "dict"_a, "keys"_a.none())
      .def("add_class_items",
           [](Self self, const nb::type_object& type, nb::handle keys) {
             auto* const own = reinterpret_cast<PyTypeObject*>(keep(self.kept, type));
             self.checks.emplace_back(checks::ClassItems{own, {dict_of(type.ptr()), keys, self.kept}});
           })
      .def(
          "add_identity",
          [](Self self, nb::handle object) {
            self.checks.emplace_back(checks::Identity{keep(self.kept, object), keep(self.kept, object.type()),
                                                      keep(self.kept, dict_of(object.ptr()))});
          })
      .def("add_elements",
           [](Self self, const nb::list& list, const nb::tuple& seen) {
             self.checks.emplace_back(checks::Elements{keep(self.kept, list), keep(self.kept, seen)});
           })
      .def("add_cell",
           [](Self self, nb::handle cell) {
             if (!has_type_named(cell, "CellType")) unexpected("a cell", cell);
             self.checks.emplace_back(
                 checks::Cell{keep(self.kept, cell), keep(self.kept, contents_of(cell.ptr()))});
           })
      .def("add_function",
           [](Self self, nb::handle function) {
             if (!has_type_named(function, "FunctionType")) unexpected("a function", function);
             PyObject* const own = keep(self.kept, function);
             self.checks.emplace_back(checks::Function{own, keep(self.kept, code_of(own)),
                                                       keep(self.kept, defaults_of(own)),
                                                       keep(self.kept, keyword_defaults_of(own))});
           })
      .def("add_bytes",
           [](Self self, nb::handle exporter) {
             return with_memory(exporter.ptr(), [&](std::span<const char> now, std::span<Py_ssize_t> sizes) {
               self.checks.emplace_back(checks::Bytes{
                   keep(self.kept, exporter), {sizes.begin(), sizes.end()}, {now.begin(), now.end()}});
               return true;
             });
           })
      .def(
          "add_probe",
          [](Self self, nb::handle function, nb::handle seen) {
            self.checks.emplace_back(checks::Probe{keep(self.kept, function), keep(self.kept, seen)});
          },
          "function"_a, "seen"_a.none())
      .def(
          "failures",
          [](Self self, bool strict) {
            std::vector<size_t> failed;
            for (size_t i = 0; i < self.checks.size(); ++i) {
              if (!check_holds(self.checks[i], strict)) failed.push_back(i);
            }
            return failed;
          },
          "strict"_a)
      .def("abandon", [](Self self) { self.validity.abandon(); })
      .def_prop_ro("is_used", [](Self self) { return self.validity.is_used(); });
}

}  // namespace weft::python
