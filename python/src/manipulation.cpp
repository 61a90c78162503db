// The same elements in other arrangements, and products.
#include "weft/manipulation.hpp"

#include "bind.hpp"
#include "weft/indexing.hpp"
#include "weft/matmul.hpp"

namespace weft::python {

WEFT_CONVERT(ContractedAxes, "int | collections.abc.Sequence[weft._types.Ints]");

ContractedAxes Convert<ContractedAxes>::from(nb::handle object) {
  if (PyIndex_Check(object.ptr()) != 0) return python::from<int64_t>(object);
  if (nb::len(object) != 2) unexpected("a number of axes, or two lists of them", object);
  return {python::from<Shape>(object[0]), python::from<Shape>(object[1])};
}

/// How `split` cuts: into a number of parts, or else at positions.
struct Cuts {
  OptionalInt sections;
  Shape indices;
};

WEFT_CONVERT(Cuts, "weft._types.Ints");

Cuts Convert<Cuts>::from(nb::handle object) {
  // Arrays have __index__ whatever their shape, so only a length tells a list from a number.
  if (PyObject_Length(object.ptr()) >= 0) return {.indices = python::from<Shape>(object)};
  PyErr_Clear();
  return {.sections = python::from<int64_t>(object)};
}

namespace {

void bind_views(nb::module_& ops) {
  def(
      ops, "reshape",
      [](const Tensor& x, const Shape& shape, std::optional<bool>) { return reshape(x, shape); }, "x"_a,
      "shape"_a, nb::kw_only(), "copy"_a = nb::none(), "Another shape, in which one size may be -1.");
  def(
      ops, "expand_dims", [](const Tensor& x, int64_t axis) { return expand_dims(x, {axis}); }, "x"_a,
      "axis"_a = 0, "Adds an axis of size 1.");
  def(ops, "squeeze", squeeze, "x"_a, "axis"_a, "Removes axes of size 1.");
  def(ops, "permute_dims", permute_dims, "x"_a, "axes"_a, "Axis i of the result is axis axes[i] of x.");
  def(ops, "moveaxis", moveaxis, "x"_a, "source"_a, "destination"_a,
      "Moves axes, keeping the others' order.");
  def(ops, "matrix_transpose", matrix_transpose, "x"_a, "Swaps the last two axes.");
  def(ops, "broadcast_to", broadcast_to, "x"_a, "shape"_a, "Repeats x along new axes and those of size 1.");
  ops.def(
      "broadcast_arrays", [](const nb::args& arrays) { return broadcast_arrays(from<Tensors>(arrays)); },
      nb::sig("def broadcast_arrays(*arrays: weft._types.TensorLike) -> list[weft._core.Tensor]"),
      "Each tensor, broadcast to their joint shape.");
  def(
      ops, "flip", [](const Tensor& x, const Axes& axis) { return flip(x, {axis}); }, "x"_a,
      "axis"_a = nb::none(), "Reverses axes, by default all.");
  def(
      ops, "roll",
      [](const Tensor& x, const Shape& shift, const Axes& axis) {
        return shift.size() == 1 ? roll(x, shift[0], {axis}) : roll(x, shift, {axis});
      },
      "x"_a, "shift"_a, "axis"_a = nb::none(), "Shifts cyclically; without an axis, in row-major order.");
}

void bind_joining(nb::module_& ops) {
  def(
      ops, "concat", [](const Tensors& arrays, OptionalInt axis) { return concat(arrays, {axis}); },
      "arrays"_a, "axis"_a.none() = 0, "Joins along an existing axis; None flattens the tensors first.");
  def(
      ops, "stack", [](const Tensors& arrays, int64_t axis) { return stack(arrays, {axis}); }, "arrays"_a,
      "axis"_a = 0, "Joins along a new axis.");
  ops.def(
      "unstack",
      [](Raw<Tensor> x, int64_t axis) -> nb::typed<nb::tuple, Tensor, nb::ellipsis> {
        return nb::tuple(nb::cast(unstack(x.get(), {axis})));
      },
      "x"_a, "axis"_a = 0, "The slices along an axis.");
  def(
      ops, "split",
      [](const Tensor& x, const Cuts& cuts, int64_t axis) {
        return cuts.sections ? split(x, *cuts.sections, {axis}) : split(x, cuts.indices, {axis});
      },
      "x"_a, "indices_or_sections"_a, "axis"_a = 0,
      "Cuts an axis as NumPy does: into a number of equal parts, or at a list of ascending positions.");
  def(
      ops, "repeat",
      [](const Tensor& x, const Operand& repeats, OptionalInt axis) { return repeat(x, repeats, {axis}); },
      "x"_a, "repeats"_a, "axis"_a = nb::none(), "Repeats each element. A tensor of counts is eager only.");
  def(ops, "tile", tile, "x"_a, "repetitions"_a, "Repeats the whole.");
  def(
      ops, "pad",
      [](const Tensor& x, const Pairs& width, const std::string& mode, Scalar value) {
        return pad(x, width, {mode, value});
      },
      "x"_a, "pad_width"_a, "mode"_a = "constant", "constant_values"_a = 0,
      "Widens axes as NumPy does. The mode is 'constant', 'edge', 'reflect', 'symmetric' or 'wrap'.");
}

void bind_picking(nb::module_& ops) {
  def(
      ops, "take",
      [](const Tensor& x, const Tensor& indices, OptionalInt axis) { return take(x, indices, {axis}); },
      "x"_a, "indices"_a, "axis"_a = nb::none(), "The slices at some positions of an axis.");
  def(
      ops, "take_along_axis",
      [](const Tensor& x, const Tensor& indices, int64_t axis) {
        return take_along_axis(x, indices, {axis});
      },
      "x"_a, "indices"_a, "axis"_a = -1, "Picks along an axis, with indices such as argsort gives.");
  ops.def(
      "nonzero",
      [](Raw<Tensor> x) -> nb::typed<nb::tuple, Tensor, nb::ellipsis> {
        return nb::tuple(nb::cast(wrap("nonzero", nonzero)(x)));
      },
      "x"_a, "For each axis, the positions of the elements that are not zero. Eager only.");
}

void bind_products(nb::module_& ops) {
  def(ops, "matmul", matmul, "x1"_a, "x2"_a, "x1 @ x2: multiplies the matrices in the last two axes.");
  def(
      ops, "tensordot",
      [](const Tensor& a, const Tensor& b, const ContractedAxes& axes) { return tensordot(a, b, {axes}); },
      "x1"_a, "x2"_a, "axes"_a = 2, "Sums products over a number of axes, or over two lists of them.");
  def(
      ops, "vecdot", [](const Tensor& a, const Tensor& b, int64_t axis) { return vecdot(a, b, {axis}); },
      "x1"_a, "x2"_a, "axis"_a = -1, "Dot products along an axis.");
}

}  // namespace

void bind_manipulation(nb::module_& ops) {
  bind_views(ops);
  bind_joining(ops);
  bind_picking(ops);
  bind_products(ops);
}

}  // namespace weft::python
