#include "tree.hpp"

#include "bind.hpp"

namespace weft::python {
namespace {

enum class Node : int64_t { leaf, tuple, list, dict, dataclass, gradients, integer, constant };

/// Turns a tree that holds itself into a RecursionError.
class Depth {
 public:
  Depth() {
    if (Py_EnterRecursiveCall(" in a tree of tensors") != 0) throw nb::python_error();
  }
  Depth(const Depth&) = delete;
  Depth& operator=(const Depth&) = delete;
  ~Depth() { Py_LeaveRecursiveCall(); }
};

bool is_dataclass(nb::handle object) {
  return !object.is_type() && nb::hasattr(object.type(), "__dataclass_fields__");
}

/// The names of the fields that are set, and then of any other attributes, on which a trace may depend too.
nb::list field_names(nb::handle dataclass) {
  nb::list names;
  for (const nb::handle field :
       call_back(import_module("dataclasses").attr("fields"), nb::make_tuple(dataclass))) {
    const nb::object name = field.attr("name");
    if (nb::hasattr(dataclass, name)) names.append(name);
  }
  for (const nb::handle name : nb::getattr(dataclass, "__dict__", nb::dict())) {
    if (PySequence_Contains(names.ptr(), name.ptr()) == 0) names.append(name);
  }
  return names;
}

Node node_of(nb::handle tree);

/// A dataclass without a tensor or an array is a constant, so that the code can branch on a configuration's
/// floats.
bool holds_array(nb::handle tree) {
  const Node node = node_of(tree);
  if (node == Node::leaf) return !if_scalar(tree) && if_variable(tree) == nullptr;
  if (node != Node::tuple && node != Node::list && node != Node::dict)
    return node == Node::dataclass || node == Node::gradients;
  const Depth depth;
  for (const nb::handle item : node == Node::dict ? tree.attr("values")() : nb::borrow(tree)) {
    if (holds_array(item)) return true;
  }
  return false;
}

bool is_dataclass_of_arrays(nb::handle object) {
  if (!is_dataclass(object) || nb::hasattr(object.type(), "named_parameters")) return false;
  const Depth depth;
  for (const nb::handle name : field_names(object)) {
    if (holds_array(nb::getattr(object, name))) return true;
  }
  return false;
}

Node node_of(nb::handle tree) {
  PyObject* const object = tree.ptr();
  if (if_tensor(tree) != nullptr || PyFloat_Check(object)) return Node::leaf;
  if (PyTuple_Check(object)) return Node::tuple;
  if (PyList_Check(object)) return Node::list;
  if (PyDict_Check(object)) return Node::dict;
  if (PyLong_CheckExact(object) || (PyLong_Check(object) && tree.type().is(size_class())))
    return Node::integer;
  if (tree.is_none() || PyUnicode_Check(object) || PyBool_Check(object)) return Node::constant;
  if (is_numpy_array(tree) || if_variable(tree) != nullptr) return Node::leaf;
  if (nb::isinstance<BoundGradients>(tree)) return Node::gradients;
  if (const std::optional<Scalar> number = if_scalar(tree)) {
    return flat::is_floating(number->dtype()) ? Node::leaf : Node::constant;
  }
  if (is_dataclass_of_arrays(tree)) return Node::dataclass;
  return nb::hasattr(tree.type(), "__dlpack__") && !tree.is_type() ? Node::leaf : Node::constant;
}

Tensor leaf_value(nb::handle leaf) {
  if (const Tensor* tensor = if_tensor(leaf)) return *tensor;
  const std::optional<Scalar> number = if_scalar(leaf);
  if (number && flat::is_complex(number->dtype())) return asarray(*number);
  return number ? detail::weak_scalar(number->real()) : to_tensor(leaf);
}

nb::list ordered_keys(nb::handle dict) {
  auto keys = nb::steal<nb::list>(PyDict_Keys(dict.ptr()));
  if (PyList_Sort(keys.ptr()) == 0) return keys;
  PyErr_Clear();
  return nb::steal<nb::list>(PyDict_Keys(dict.ptr()));
}

template <class Next>
nb::object rebuilt(nb::handle tree, const Next& next) {
  const Node node = node_of(tree);
  if (node == Node::leaf) return next();
  if (node == Node::integer || node == Node::constant) return nb::borrow(tree);
  const Depth depth;
  if (node == Node::gradients) {
    BoundGradients copy = nb::cast<const BoundGradients&>(tree);
    for (Tensor& gradient : copy.gradients.leaves()) {
      const nb::object leaf = next();
      gradient = if_tensor(leaf) != nullptr ? *if_tensor(leaf) : Tensor();
    }
    return nb::cast(std::move(copy));
  }
  if (node == Node::dataclass) {
    // This suits a frozen one too, and does not run __post_init__ again.
    nb::object copy = call_back(import_module("copy").attr("copy"), nb::make_tuple(tree));
    for (const nb::handle name : field_names(tree)) {
      const nb::object field = rebuilt(nb::getattr(tree, name), next);
      if (PyObject_GenericSetAttr(copy.ptr(), name.ptr(), field.ptr()) != 0) throw nb::python_error();
    }
    return copy;
  }
  if (node == Node::dict) {
    nb::object copy = tree.attr("copy")();
    for (const nb::handle key : ordered_keys(tree)) copy[key] = rebuilt(tree[key], next);
    return copy;
  }
  nb::list items;
  const Py_ssize_t count = Py_SIZE(tree.ptr());
  for (Py_ssize_t i = 0; i < count; ++i) items.append(rebuilt(tree[i], next));
  if (node == Node::list) return items;
  const bool is_named = !PyTuple_CheckExact(tree.ptr()) && nb::hasattr(tree, "_make");
  return is_named ? call_back(tree.attr("_make"), nb::make_tuple(items)) : nb::tuple(items);
}

void bind_gradients(nb::module_& core) {
  using Self = const BoundGradients&;
  nb::class_<BoundGradients>(core, "Gradients",
                             "One gradient for each of some Variables, found by position or by the Variable.")
      .def(
          "__init__",
          [](BoundGradients* self, Raw<std::vector<Variable>> variables, Raw<Tensors> gradients) {
            const nb::tuple kept(variables.object);
            new (self) BoundGradients{{from<std::vector<Variable>>(kept), gradients.get()}, kept};
          },
          "variables"_a, "gradients"_a)
      .def("__len__", [](Self self) { return self.gradients.size(); })
      .def(
          "__getitem__",
          [](Self self, nb::handle key) -> Tensor {
            if (const Variable* variable = if_variable(key)) return self.gradients[*variable];
            const int64_t position = from<int64_t>(key), size = std::ssize(self.gradients);
            return self.gradients[position < 0 && position >= -size ? position + size : position];
          },
          nb::sig("def __getitem__(self, key: int | Variable, /) -> Tensor"))
      .def(
          "__iter__", [](Self self) { return nb::iter(nb::cast(Tensors(self.gradients.leaves()))); },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[Tensor]"))
      .def("__repr__",
           [](Self self) { return nb::str("Gradients({})").format(Tensors(self.gradients.leaves())); })
      .def(
          "__reduce__",
          [](Self self) {
            return nb::make_tuple(nb::type<BoundGradients>(),
                                  nb::make_tuple(self.variables, Tensors(self.gradients.leaves())));
          },
          nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"))
      .def_prop_ro(
          "variables", [](Self self) { return self.variables; },
          nb::sig("def variables(self) -> tuple[Variable, ...]"), "What the gradients were taken by.");
}

}  // namespace

int64_t Constants::number_of(nb::handle constant) {
  constexpr size_t most_known = 4096;
  // An object that equals another may have other attributes, so only what has none goes by its value.
  PyTypeObject* const type = Py_TYPE(constant.ptr());
  const bool is_unique = PyType_GetSlot(type, Py_tp_hash) == PyType_GetSlot(&PyBaseObject_Type, Py_tp_hash) &&
                         !constant.is_none();
  if (is_unique || gives_a_dict(type)) return number_of_object(constant);
  // True equals 1, but the two may trace differently.
  const nb::tuple key = nb::make_tuple(constant.type(), constant);
  if (PyObject* found = PyDict_GetItemWithError(known.ptr(), key.ptr())) return from<int64_t>(found);
  if (PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    if ((PyType_GetFlags(type) & Py_TPFLAGS_HEAPTYPE) != 0) return number_of_object(constant);
    unexpected("each argument of a compiled function to be a tree of tensors, an object, or hashable",
               constant);
  }
  if (known.size() >= most_known) known.clear();
  known[key] = next_;
  return next_++;
}

int64_t Constants::number_of_object(nb::handle object) {
  constexpr size_t most_objects = 64;
  has_objects = true;
  if (!known.contains(nb::none())) known[nb::none()] = nb::dict();
  nb::dict objects = nb::borrow<nb::dict>(known[nb::none()]);
  const nb::int_ address(reinterpret_cast<intptr_t>(object.ptr()));
  if (PyObject* found = PyDict_GetItem(objects.ptr(), address.ptr()))
    return from<int64_t>(PyTuple_GET_ITEM(found, 0));
  if (objects.size() >= most_objects) nb::del(objects[nb::borrow((*objects.begin()).first)]);
  const int64_t number = -2 - next_++;
  objects[address] = nb::make_tuple(number, object);
  return number;
}

void flatten(nb::handle tree, Tensors& leaves, std::vector<int64_t>* fixed, Constants* constants) {
  const auto note = [&](int64_t word) {
    if (fixed != nullptr) fixed->push_back(word);
  };
  const auto note_constant = [&](nb::handle constant) {
    if (fixed != nullptr) fixed->push_back(constants->number_of(constant));
  };
  const Node node = node_of(tree);
  note(static_cast<int64_t>(node));
  if (node == Node::leaf) return leaves.push_back(leaf_value(tree));
  if (node == Node::integer) {
    int overflow = 0;
    note(PyLong_AsLongLongAndOverflow(tree.ptr(), &overflow));
    note(overflow);
    if (overflow != 0) note_constant(tree);
    return;
  }
  if (node == Node::constant) return note_constant(tree);
  const Depth depth;
  if (node == Node::dataclass) {
    note_constant(tree.type());
    for (const nb::handle name : field_names(tree)) {
      note_constant(name);
      flatten(nb::getattr(tree, name), leaves, fixed, constants);
    }
    return;
  }
  note(static_cast<int64_t>(nb::len(tree)));
  if (node == Node::gradients) {
    const auto& bound = nb::cast<const BoundGradients&>(tree);
    leaves.insert(leaves.end(), bound.gradients.begin(), bound.gradients.end());
    for (const Variable& variable : bound.gradients.variables()) {
      note(reinterpret_cast<intptr_t>(&variable.state()));
    }
  } else if (node == Node::dict) {
    // The function may depend on the keys' own order.
    for (const nb::handle key : tree) note_constant(key);
    for (const nb::handle key : ordered_keys(tree)) flatten(tree[key], leaves, fixed, constants);
  } else {
    const bool is_plain = node == Node::list || PyTuple_CheckExact(tree.ptr());
    is_plain ? note(-1) : note_constant(tree.type());
    for (Py_ssize_t i = 0; i < Py_SIZE(tree.ptr()); ++i) {
      flatten(nb::borrow(item_of(tree.ptr(), i)), leaves, fixed, constants);
    }
  }
}

nb::object with_leaves(nb::handle tree, const Tensors& leaves) {
  size_t used = 0;
  return rebuilt(tree, [&] { return nb::cast(Tensor(leaves.at(used++))); });
}

nb::object form_of(nb::handle tree) {
  nb::object blank = nb::cast(Tensor());
  return rebuilt(tree, [&] { return blank; });
}

void bind_tree(nb::module_& core) {
  bind_gradients(core);
  core.def(
      "leaves_of",
      [](nb::handle tree) {
        Tensors leaves;
        flatten(tree, leaves);
        return leaves;
      },
      "tree"_a.none());
  core.def(
      "with_leaves", [](nb::handle tree, Raw<Tensors> leaves) { return with_leaves(tree, leaves.get()); },
      "tree"_a.none(), "leaves"_a,
      nb::sig("def with_leaves(tree: object, leaves: collections.abc.Iterable[Tensor]) -> typing.Any"));
  core.def(
      "with_items",
      [](nb::handle tree, const nb::list& items) {
        size_t used = 0;
        return rebuilt(tree, [&] { return nb::object(items[used++]); });
      },
      "tree"_a.none(), "items"_a,
      nb::sig("def with_items(tree: object, items: list[typing.Any]) -> typing.Any"));
  core.def("form_of", form_of, "tree"_a.none(), nb::sig("def form_of(tree: object) -> typing.Any"));
  core.def(
      "fields_of",
      [](nb::handle tree) { return is_dataclass(tree) ? nb::object(field_names(tree)) : nb::none(); },
      "tree"_a.none(), nb::sig("def fields_of(tree: object) -> list[str] | None"));
  core.def("is_leaf", [](nb::handle tree) { return node_of(tree) == Node::leaf; }, "tree"_a.none());
}

}  // namespace weft::python
