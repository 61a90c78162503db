// The Python state that one trace read, in a form that takes nanoseconds to check.
#pragma once

#include <variant>
#include <vector>

#include "gil.hpp"

namespace weft::python {

/// Each check notes what it finds when it is made. It borrows its objects from the Watch's list `kept`.
/// A tensor without values equals any other such, unless the comparison is `strict`.
namespace checks {

/// Some of a dict's items, present or absent; or all of them, and their order.
class Items {
 public:
  Items(nb::handle dict, nb::handle keys, nb::list& kept);
  bool holds(bool strict);

 private:
  struct Entry {
    Py_ssize_t position;  // as PyDict_Next counts, which finds an item without hashing
    PyObject *key, *value;
  };
  bool is_in_place(bool strict) const;
  bool is_elsewhere(bool strict) const;
  void locate();

  PyObject* dict_;
  uint64_t version_ = 0;  // of the dict, when it last held
  PyObject *keys_, *seen_, *located_;
  std::vector<Entry> entries_;     // with a null value where only the key matters
  std::vector<PyObject*> absent_;  // looked up, unless the entries list every key
  bool lists_every_key_ = false;
};

/// The same for a class, which counts its own changes.
struct ClassItems {
  bool holds(bool strict);
  PyTypeObject* type;
  Items items;
  unsigned version = 0;
};

/// An object's class, and which dict holds its attributes.
struct Identity {
  bool holds(bool strict) const;
  PyObject *object, *type, *dict;
};

struct Elements {
  bool holds(bool strict) const;
  PyObject *list, *seen;
};

struct Cell {
  bool holds(bool strict) const;
  PyObject *cell, *seen;
};

struct Function {
  bool holds(bool strict) const;
  PyObject *function, *code, *defaults, *keyword_defaults;
};

/// Contiguous memory, such as an array's.
struct Bytes {
  bool holds(bool strict) const;
  PyObject* exporter;
  std::vector<Py_ssize_t> shape;
  std::vector<char> seen;
};

/// Anything else: what a function without arguments gives.
struct Probe {
  bool holds(bool strict) const;
  PyObject *function, *seen;
};

}  // namespace checks

struct Watch {
  using Check = std::variant<checks::Items, checks::ClassItems, checks::Identity, checks::Elements,
                             checks::Cell, checks::Function, checks::Bytes, checks::Probe>;

  /// Checks the state, and tells the traces that depend on it.
  void refresh();

  nb::list kept;
  std::vector<Check> checks;
  size_t last_failure = 0;
  flat::Validity validity;
};

void bind_watch(nb::module_& core);

}  // namespace weft::python
