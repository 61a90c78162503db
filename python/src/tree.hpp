// Trees: tuples, lists, dicts and Gradients, with tensors for leaves and anything else carried along.
#pragma once

#include "convert.hpp"
#include "weft/grad.hpp"

namespace weft::python {

/// Gradients, with the Python objects of their Variables.
struct BoundGradients {
  Gradients gradients;
  nb::tuple variables;
};

/// Numbers the constants that a tree holds, giving equal ones the same number. An object with
/// attributes equals only itself, and its number is less than -1.
class Constants {
 public:
  int64_t number_of(nb::handle constant);
  nb::dict known;
  bool has_objects = false;

 private:
  int64_t number_of_object(nb::handle object);

  int64_t next_ = 0;
};

/// Appends the leaves: tensors, Variables' values, arrays and floats. A dict's come in the order of its
/// sorted keys. With `constants`, it also appends to `fixed` words that describe everything else.
void flatten(nb::handle tree, Tensors& leaves, std::vector<int64_t>* fixed = nullptr,
             Constants* constants = nullptr);

/// A tree like `tree`, with other leaves.
nb::object with_leaves(nb::handle tree, const Tensors& leaves);

/// A tree like `tree` that holds no tensor, and serves for `with_leaves`.
nb::object form_of(nb::handle tree);

}  // namespace weft::python
