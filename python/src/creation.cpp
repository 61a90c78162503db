// Making tensors, random ones too.
#include "weft/creation.hpp"

#include "bind.hpp"
#include "weft/random.hpp"

namespace weft::python {
namespace {

/// Defines a function whose last two arguments are the keywords `dtype` and `device`.
template <class Function, class... Extras>
void def_maker(nb::module_& scope, const char* name, Function function, const Extras&... extras) {
  def(scope, name, function, extras..., nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none());
}

template <class First, Tensor (*Make)(First, const CreationOptions&)>
Tensor made(First first, OptionalType dtype, OptionalDevice device) {
  return Make(first, {dtype, device});
}

void bind_filled(nb::module_& ops) {
  def_maker(ops, "zeros", made<const Shape&, zeros>, "shape"_a,
            "Zeros, of the default floating type unless told otherwise.");
  def_maker(ops, "ones", made<const Shape&, ones>, "shape"_a,
            "Ones, of the default floating type unless told otherwise.");
  def_maker(ops, "empty", made<const Shape&, empty>, "shape"_a, "Zeros, since a tensor never changes.");
  def_maker(ops, "zeros_like", made<const Tensor&, zeros_like>, "x"_a, "Zeros with the shape of x.");
  def_maker(ops, "ones_like", made<const Tensor&, ones_like>, "x"_a, "Ones with the shape of x.");
  def_maker(ops, "empty_like", made<const Tensor&, empty_like>, "x"_a, "Zeros with the shape of x.");
  def_maker(
      ops, "full",
      [](const Shape& shape, Scalar value, OptionalType dtype, OptionalDevice device) {
        return full(shape, value, {dtype, device});
      },
      "shape"_a, "fill_value"_a, "One number in every place.");
  def_maker(
      ops, "full_like",
      [](const Tensor& x, Scalar value, OptionalType dtype, OptionalDevice device) {
        return full_like(x, value, {dtype, device});
      },
      "x"_a, "fill_value"_a, "One number, with the shape of x.");
}

void bind_patterns(nb::module_& ops) {
  def_maker(
      ops, "arange",
      [](Scalar start, std::optional<Scalar> stop, Scalar step, OptionalType dtype, OptionalDevice device) {
        return arange(stop ? start : 0, stop.value_or(start), step, {dtype, device});
      },
      "start"_a, "stop"_a = nb::none(), "step"_a = 1, "start, start + step, ... up to but without stop.");
  def(
      ops, "linspace",
      [](double start, double stop, int64_t num, OptionalType dtype, OptionalDevice device, bool endpoint) {
        return linspace(start, stop, num, {dtype, device, endpoint});
      },
      "start"_a, "stop"_a, "num"_a, nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none(),
      "endpoint"_a = true, "Evenly spaced values, of the default floating type unless told otherwise.");
  def_maker(
      ops, "eye",
      [](int64_t rows, OptionalInt columns, int64_t k, OptionalType dtype, OptionalDevice device) {
        return eye(rows, {columns, k, dtype, device});
      },
      "n_rows"_a, "n_cols"_a = nb::none(), "k"_a = 0, "Ones on diagonal k, and zeros elsewhere.");
  def(
      ops, "tril", [](const Tensor& x, int64_t k) { return tril(x, {k}); }, "x"_a, "k"_a = 0,
      "Zeros above diagonal k of the last two axes.");
  def(
      ops, "triu", [](const Tensor& x, int64_t k) { return triu(x, {k}); }, "x"_a, "k"_a = 0,
      "Zeros below diagonal k of the last two axes.");
  ops.def(
      "meshgrid",
      [](const nb::args& arrays, const std::string& indexing) {
        return meshgrid(from<Tensors>(arrays), {indexing});
      },
      "arrays"_a, "indexing"_a = "xy",
      nb::sig(
          "def meshgrid(*arrays: weft._types.TensorLike, indexing: str = 'xy') -> list[weft._core.Tensor]"),
      "Each vector, broadcast over the grid that they span.");
  def(
      ops, "one_hot",
      [](const Tensor& labels, int64_t classes, OptionalType dtype) {
        return one_hot(labels, classes, {dtype.value_or(default_dtype())});
      },
      "labels"_a, "num_classes"_a, nb::kw_only(), "dtype"_a = nb::none(),
      "Adds a last axis that is 1 at each label; of the default floating type unless told otherwise.");
}

void bind_random(nb::module_& scope) {
  def(scope, "seed", random::seed, "n"_a, "Restarts the stream. At first the seed is 0.");
  scope.def("current_state", random::state);
  def_maker(scope, "normal", made<const Shape&, random::normal>, "shape"_a, "With mean 0 and variance 1.");
  def_maker(scope, "permutation", made<int64_t, random::permutation>, "n"_a, "0 to n - 1 in a random order.");
  def_maker(
      scope, "uniform",
      [](const Shape& shape, double low, double high, OptionalType dtype, OptionalDevice device) {
        return random::uniform(shape, {low, high, dtype, device});
      },
      "shape"_a, "low"_a = 0.0, "high"_a = 1.0, "Floating values in [low, high).");
  def_maker(
      scope, "integers",
      [](const Shape& shape, int64_t low, int64_t high, OptionalType dtype, OptionalDevice device) {
        return random::integers(shape, low, high, {dtype, device});
      },
      "shape"_a, "low"_a, "high"_a, "Integers in [low, high).");
  def(
      scope, "categorical",
      [](const Tensor& logits, int64_t axis) { return random::categorical(logits, {axis}); }, "logits"_a,
      "axis"_a = -1, "A position along the axis, drawn with the probabilities softmax(logits).");
}

}  // namespace

void bind_creation(nb::module_& ops, nb::module_& random) {
  bind_filled(ops);
  bind_patterns(ops);
  bind_random(random);
}

}  // namespace weft::python
