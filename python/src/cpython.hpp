// What Python's stable ABI hides. A build for one version of Python reads these straight from the objects.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#ifdef Py_LIMITED_API
#define PyDict_GET_SIZE PyDict_Size
#define PyFloat_AS_DOUBLE PyFloat_AsDouble
#define PyList_GET_ITEM PyList_GetItem
#define PyList_GET_SIZE PyList_Size
#define PyTuple_GET_ITEM PyTuple_GetItem
#define PyTuple_GET_SIZE PyTuple_Size
#define PyTuple_SET_ITEM PyTuple_SetItem
/// A borrowed reference to a member of an object, by its attribute and by its field; null if it is empty.
#define WEFT_MEMBER(object, attribute, Struct, field)                    \
  [](PyObject* owner) {                                                  \
    static PyObject* const name = PyUnicode_InternFromString(attribute); \
    PyObject* const value = PyObject_GetAttr(owner, name);               \
    value == nullptr ? PyErr_Clear() : Py_DecRef(value);                 \
    return value;                                                        \
  }(object)
#else
#define WEFT_MEMBER(object, attribute, Struct, field) (reinterpret_cast<Struct*>(object)->field)  // NOLINT
#endif

namespace weft::python {

/// Of a list or a tuple, and borrowed.
inline PyObject* item_of(PyObject* sequence, Py_ssize_t index) {
  return PyList_Check(sequence) ? PyList_GET_ITEM(sequence, index) : PyTuple_GET_ITEM(sequence, index);
}

#ifdef Py_LIMITED_API
inline bool holds_gil() { return PyThreadState_GetDict() != nullptr; }
inline unsigned version_of(PyTypeObject* /*type*/) { return 0; }
inline bool gives_a_dict(PyTypeObject* type) {
  return nanobind::cast<Py_ssize_t>(
             nanobind::handle(reinterpret_cast<PyObject*>(type)).attr("__dictoffset__")) != 0;
}
/// Where the type's objects keep their vectorcall function; 0 if they have none.
inline Py_ssize_t vectorcall_offset(PyTypeObject* type) {
  auto* member = static_cast<PyMemberDef*>(PyType_GetSlot(type, Py_tp_members));
  for (; member != nullptr && member->name != nullptr; ++member) {
    if (std::string_view(member->name) == "__vectorcalloffset__") return member->offset;
  }
  return 0;
}
#else
inline bool holds_gil() { return PyGILState_Check() != 0; }
/// A number that changes with the type's attributes; 0 if there is none.
inline unsigned version_of(PyTypeObject* type) { return type->tp_version_tag; }
inline bool gives_a_dict(PyTypeObject* type) { return type->tp_dictoffset != 0; }
inline Py_ssize_t vectorcall_offset(PyTypeObject* type) {
  return PyType_HasFeature(type, Py_TPFLAGS_HAVE_VECTORCALL) != 0 ? type->tp_vectorcall_offset : 0;
}
#endif

}  // namespace weft::python
