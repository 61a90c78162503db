// Making tensors, random ones too.
#include "weft/creation.hpp"

#include "bind.hpp"
#include "weft/complex.hpp"
#include "weft/random.hpp"

namespace weft::python {

template <>
struct Convert<random::Generator> {
  static constexpr auto name = nb::detail::const_name("Generator");
  static random::Generator from(nb::handle object) {
    if (!nb::isinstance<random::Generator>(object)) unexpected("a Generator", object);
    return nb::cast<random::Generator>(object);
  }
};
namespace {

/// Defines a function whose last two arguments are the keywords `dtype` and `device`.
template <class Scope, class Function, class... Extras>
void def_maker(Scope& scope, const char* name, Function function, const Extras&... extras) {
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
      [](const Shape& shape, const Operand& value, OptionalType dtype, OptionalDevice device) {
        return value.is_scalar() ? full(shape, value.scalar(), {dtype, device})
                                 : full(shape, value.tensor(), {dtype, device});
      },
      "shape"_a, "fill_value"_a, "One number in every place, or a tensor broadcast to the shape.");
  def_maker(
      ops, "full_like",
      [](const Tensor& x, const Operand& value, OptionalType dtype, OptionalDevice device) {
        return value.is_scalar() ? full_like(x, value.scalar(), {dtype, device})
                                 : full_like(x, value.tensor(), {dtype, device});
      },
      "x"_a, "fill_value"_a, "The same with the shape of x, and by default its type and device.");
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
      [](const Operand& start, const Operand& stop, int64_t num, OptionalType dtype, OptionalDevice device,
         bool endpoint) {
        const auto number = [](const Operand& end) {
          return end.is_scalar() ? end.scalar() : Scalar(end.tensor().item<double>());
        };
        for (const Operand& end : {start, stop}) {
          if (!end.is_scalar()) flat::check_conversion("linspace", end.tensor());
        }
        const Scalar first = number(start), last = number(stop);
        const DType kind = result_type(first.dtype(), last.dtype());
        if (!flat::is_complex(kind))
          return linspace(first.real(), last.real(), num, {dtype, device, endpoint});
        const LinspaceOptions of_parts{finfo(dtype.value_or(kind)).dtype, device, endpoint};
        return astype(complex(linspace(first.real(), last.real(), num, of_parts),
                              linspace(first.imag(), last.imag(), num, of_parts)),
                      dtype.value_or(kind));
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

/// The global stream, with the methods of a generator.
struct GlobalStream {
  static constexpr auto normal = random::normal;
  static constexpr auto uniform = random::uniform;
  static constexpr auto integers = random::integers;
  static constexpr auto permutation = random::permutation;
  static constexpr auto categorical = random::categorical;
  static constexpr auto gamma = random::gamma;
  static constexpr auto beta = random::beta;
  static constexpr auto poisson = random::poisson;
};

GlobalStream stream_of() { return {}; }
// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): Python holds the generator
const random::Generator& stream_of(const random::Generator& generator) { return generator; }

/// As functions, or with a `Self` as methods.
template <class... Self, class Scope>
void bind_draws(Scope& scope) {
  using OptionalShape = std::optional<Shape>;
  def_maker(
      scope, "normal",
      [](const Self&... self, const Shape& shape, OptionalType dtype, OptionalDevice device) {
        return stream_of(self...).normal(shape, {dtype, device});
      },
      "shape"_a, "With mean 0 and variance 1.");
  def_maker(
      scope, "permutation",
      [](const Self&... self, int64_t n, OptionalType dtype, OptionalDevice device) {
        return stream_of(self...).permutation(n, {dtype, device});
      },
      "n"_a, "0 to n - 1 in a random order.");
  def_maker(
      scope, "uniform",
      [](const Self&... self, const Shape& shape, double low, double high, OptionalType dtype,
         OptionalDevice device) { return stream_of(self...).uniform(shape, {low, high, dtype, device}); },
      "shape"_a, "low"_a = 0.0, "high"_a = 1.0, "Floating values in [low, high).");
  def_maker(
      scope, "integers",
      [](const Self&... self, const Shape& shape, int64_t low, int64_t high, OptionalType dtype,
         OptionalDevice device) { return stream_of(self...).integers(shape, low, high, {dtype, device}); },
      "shape"_a, "low"_a, "high"_a, "Integers in [low, high).");
  def(
      scope, "categorical",
      [](const Self&... self, const Tensor& logits, int64_t axis) {
        return stream_of(self...).categorical(logits, {axis});
      },
      "logits"_a, "axis"_a = -1, "A position along the axis, drawn with the probabilities softmax(logits).");
  def_maker(
      scope, "gamma",
      [](const Self&... self, const Operand& a, const OptionalShape& shape, OptionalType dtype,
         OptionalDevice device) { return stream_of(self...).gamma(a, {shape, dtype, device}); },
      "concentration"_a, "shape"_a = nb::none(),
      "With scale 1. A draw is differentiable by the concentration.");
  def_maker(
      scope, "beta",
      [](const Self&... self, const Operand& a, const Operand& b, const OptionalShape& shape,
         OptionalType dtype,
         OptionalDevice device) { return stream_of(self...).beta(a, b, {shape, dtype, device}); },
      "a"_a, "b"_a, "shape"_a = nb::none(),
      "In (0, 1), with the mean a / (a + b). A draw is differentiable by both.");
  def_maker(
      scope, "poisson",
      [](const Self&... self, const Operand& rate, const OptionalShape& shape, OptionalType dtype,
         OptionalDevice device) { return stream_of(self...).poisson(rate, {shape, dtype, device}); },
      "rate"_a, "shape"_a = nb::none(), "Counts with that mean. A rate that is negative or NaN gives -1.");
}

void bind_random(nb::module_& scope) {
  using random::Generator;
  def(scope, "seed", random::seed, "n"_a, "Restarts the stream. At first the seed is 0.");
  scope.def("current_state", random::state);
  bind_draws(scope);
  nb::class_<Generator> generator(
      scope, "Generator", "A stream of its own, which neither moves the global one nor is moved by it.");
  generator
      .def(
          "__init__", [](Generator* self, Raw<int64_t> seed) { new (self) Generator(seed.get()); }, "seed"_a)
      .def_prop_ro(
          "state", [](const Generator& self) { return self.state(); },
          "A Variable: the seed and the draws so far.")
      .def("__getstate__", [](const Generator& self) { return self.state().value(); })
      .def("__setstate__",
           [](Generator& self, const Tensor& state) { (new (&self) Generator(0))->state().assign(state); });
  bind_draws<Generator>(generator);
}

}  // namespace

void bind_creation(nb::module_& ops, nb::module_& random) {
  bind_filled(ops);
  bind_patterns(ops);
  bind_random(random);
}

}  // namespace weft::python
