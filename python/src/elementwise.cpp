// Functions of each element, and the operators.
#include "weft/elementwise.hpp"

#include "bind.hpp"
#include "weft/complex.hpp"
#include "weft/grad.hpp"
#include "weft/matmul.hpp"
#include "weft/special.hpp"

namespace weft::python {
namespace {

struct Unary {
  const char* name;
  Tensor (*function)(const Tensor&);
  const char* doc;
  const char* method = nullptr;
};

constexpr Unary unary[] = {
    {"abs", abs, "The magnitude.", "__abs__"},
    {"negative", negative, "-x.", "__neg__"},
    {"positive", positive, "+x.", "__pos__"},
    {"bitwise_invert", bitwise_invert, "~x.", "__invert__"},
    {"sign", sign, "-1, 0 or 1."},
    {"square", square, "x * x."},
    {"ceil", ceil, "Rounds up."},
    {"floor", floor, "Rounds down."},
    {"trunc", trunc, "Rounds towards zero."},
    {"round", round, "Rounds to the nearest integer; ties go to the even one."},
    {"reciprocal", reciprocal, "1 / x."},
    {"sqrt", sqrt, "The square root."},
    {"exp", exp, "e to the power x."},
    {"expm1", expm1, "exp(x) - 1, exact near zero."},
    {"log", log, "The natural logarithm."},
    {"log1p", log1p, "log(1 + x), exact near zero."},
    {"log2", log2, "The logarithm to base 2."},
    {"log10", log10, "The logarithm to base 10."},
    {"sin", sin, "The sine of radians."},
    {"cos", cos, "The cosine of radians."},
    {"tan", tan, "The tangent of radians."},
    {"asin", asin, "The inverse sine."},
    {"acos", acos, "The inverse cosine."},
    {"atan", atan, "The inverse tangent."},
    {"sinh", sinh, "The hyperbolic sine."},
    {"cosh", cosh, "The hyperbolic cosine."},
    {"tanh", tanh, "The hyperbolic tangent."},
    {"asinh", asinh, "The inverse hyperbolic sine."},
    {"acosh", acosh, "The inverse hyperbolic cosine."},
    {"atanh", atanh, "The inverse hyperbolic tangent."},
    {"erf", erf, "The error function."},
    {"erfc", erfc, "1 - erf(x), exact in the tail."},
    {"erfinv", erfinv, "The inverse of the error function."},
    {"lgamma", lgamma, "The logarithm of the gamma function's magnitude."},
    {"digamma", digamma, "The derivative of lgamma."},
    {"sinpi", sinpi, "sin(pi * x), exact at the multiples of one half."},
    {"cospi", cospi, "cos(pi * x), exact at the multiples of one half."},
    {"real", real, "The real part."},
    {"imag", imag, "The imaginary part."},
    {"conj", conj, "The complex conjugate."},
    {"angle", angle, "The argument of a complex number, in [-pi, pi]."},
    {"isfinite", isfinite, "Whether each element is neither infinite nor NaN."},
    {"isinf", isinf, "Whether each element is infinite."},
    {"isnan", isnan, "Whether each element is NaN."},
    {"signbit", signbit, "Whether each element's sign bit is set."},
    {"logical_not", logical_not, "Whether each element is false."},
};

using BinaryFunction = Tensor (*)(const Operand&, const Operand&);

struct Binary {
  const char* name;
  BinaryFunction function;
  const char* doc;
  const char* method = nullptr;  // without its underscores
  bool is_comparison = false;
};

constexpr Binary binary[] = {
    {"add", add, "x1 + x2.", "add"},
    {"subtract", subtract, "x1 - x2.", "sub"},
    {"multiply", multiply, "x1 * x2.", "mul"},
    {"divide", divide, "x1 / x2; floating for integers.", "truediv"},
    {"floor_divide", floor_divide, "x1 // x2. An integer divided by zero is 0.", "floordiv"},
    {"remainder", remainder, "x1 % x2, with the sign of x2.", "mod"},
    {"pow", pow, "x1 ** x2.", "pow"},
    {"bitwise_and", bitwise_and, "x1 & x2.", "and"},
    {"bitwise_or", bitwise_or, "x1 | x2.", "or"},
    {"bitwise_xor", bitwise_xor, "x1 ^ x2.", "xor"},
    {"bitwise_left_shift", bitwise_left_shift, "x1 << x2.", "lshift"},
    {"bitwise_right_shift", bitwise_right_shift, "x1 >> x2.", "rshift"},
    {"equal", equal, "x1 == x2.", "eq", true},
    {"not_equal", not_equal, "x1 != x2.", "ne", true},
    {"less", less, "x1 < x2.", "lt", true},
    {"less_equal", less_equal, "x1 <= x2.", "le", true},
    {"greater", greater, "x1 > x2.", "gt", true},
    {"greater_equal", greater_equal, "x1 >= x2.", "ge", true},
    {"logical_and", logical_and, "Whether both are true."},
    {"logical_or", logical_or, "Whether either is true."},
    {"logical_xor", logical_xor, "Whether exactly one is true."},
    {"maximum", maximum, "The greater of each pair. NaN wins, and a tie shares the gradient."},
    {"minimum", minimum, "The lesser of each pair. NaN wins, and a tie shares the gradient."},
    {"atan2", atan2, "The angle of the point (x2, x1)."},
    {"copysign", copysign, "The magnitude of x1 with the sign of x2."},
    {"hypot", hypot, "sqrt(x1**2 + x2**2), without overflow."},
    {"logaddexp", logaddexp, "log(exp(x1) + exp(x2)), without overflow."},
    {"complex", complex, "x1 + 1j * x2, from real operands."},
    {"nextafter", nextafter, "The next floating value after x1, towards x2."},
};

Tensor matrix_product(const Operand& a, const Operand& b) {
  if (a.is_scalar() || b.is_scalar()) throw ShapeError("matmul: an operand is a number. Use * to scale.");
  return matmul(a.tensor(), b.tensor());
}

/// A floating result of numbers alone is a plain number, as in sqrt(2) and divide(1, 3).
template <class Function>
auto keeping_digits(const char* name, Function function) {
  return [wrapped = wrap(name, function)](auto... raw) {
    Tensor result = wrapped(raw...);
    if (!((PyLong_Check(raw.object.ptr()) || PyFloat_CheckExact(raw.object.ptr())) && ...) ||
        !flat::is_floating(result.dtype()) || flat::is_plain_number(result))
      return result;
    return wrapped(decltype(raw){nb::cast(to_tensor(nb::float_(raw.object)))}...);
  };
}

/// An operator leaves any other object to that object's own class.
bool is_operand(nb::handle object) {
  return if_tensor(object) != nullptr || if_scalar(object) || PyList_Check(object.ptr()) ||
         PyTuple_Check(object.ptr()) || nb::hasattr(object, "__array__");
}

void def_operator(ArrayClass& array, const std::string& stem, BinaryFunction function, bool reflected) {
  const std::string name = "__" + stem + "__";
  const auto apply = [function, reflected](nb::handle self, nb::handle other) {
    if (!is_operand(other)) return nb::borrow(Py_NotImplemented);
    const Operand own = from<Operand>(self);
    const Operand given =
        is_list_or_tuple(other) ? from<Operand>(beside(other, {&self, 1})) : from<Operand>(other);
    return nb::cast(unlocked([&] { return reflected ? function(given, own) : function(own, given); }));
  };
  // Type checkers hold == and != to the form that they have in `object`.
  const std::string signature =
      "def " + name +
      (stem == "eq" || stem == "ne" ? "(self, other: object, /) -> typing.Any"
                                    : "(self, other: weft._types.TensorLike, /) -> Tensor");
  array.def(name.c_str(), apply, nb::is_operator(), nb::sig(signature.c_str()));
}

void def_arithmetic(ArrayClass& array, const std::string& stem, BinaryFunction function) {
  def_operator(array, stem, function, false);
  def_operator(array, "r" + stem, function, true);
  // Python's fallback would quietly put a Tensor in the Variable's place.
  const std::string name = "__i" + stem + "__";
  const std::string signature = "def " + name + "(self, other: weft._types.TensorLike, /) -> typing.NoReturn";
  nb::borrow<nb::class_<Variable>>(nb::type<Variable>())
      .def(
          name.c_str(),
          [](nb::handle /*self*/, nb::handle /*other*/) {
            throw TypeError("a Variable has no in-place operators. Write v.assign(v + x), or y = v + x.");
          },
          nb::sig(signature.c_str()));
}

}  // namespace

void bind_elementwise(nb::module_& ops, ArrayClass& array) {
  for (const auto& [name, function, doc, method] : unary) {
    ops.def(name, [call = keeping_digits(name, function)](Raw<Tensor> x) { return call(x); }, "x"_a, doc);
    if (method != nullptr) def(array, method, function);
  }
  for (const auto& [name, function, doc, method, is_comparison] : binary) {
    ops.def(
        name, [call = keeping_digits(name, function)](Raw<Operand> a, Raw<Operand> b) { return call(a, b); },
        "x1"_a, "x2"_a, doc);
    if (is_comparison) {
      def_operator(array, method, function, false);
    } else if (method != nullptr) {
      def_arithmetic(array, method, function);
    }
  }
  def_arithmetic(array, "matmul", matrix_product);
  def(ops, "where", where, "condition"_a, "x1"_a, "x2"_a, "x1 where the condition holds, and x2 elsewhere.");
  def(ops, "stop_gradient", stop_gradient, "x"_a, "The same values, with no gradient through them.");
  using Bound = std::optional<Operand>;
  def(
      ops, "interp",
      [](const Tensor& x, const Tensor& xp, const Tensor& fp, const Bound& left, const Bound& right) {
        return interp(x, xp, fp, {left, right});
      },
      "x"_a, "xp"_a, "fp"_a, "left"_a = nb::none(), "right"_a = nb::none(),
      "The polyline through the points (xp, fp), where xp ascends. Beyond the ends it is constant.");
  def(
      ops, "isclose",
      [](const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan) {
        return isclose(a, b, {rtol, atol, equal_nan});
      },
      "a"_a, "b"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false,
      "Whether |a - b| <= atol + rtol * |b|.");
  def(
      ops, "clip", [](const Tensor& x, const Bound& low, const Bound& high) { return clip(x, {low, high}); },
      "x"_a, "min"_a = nb::none(), "max"_a = nb::none(), "Limits x to [min, max].");
}

}  // namespace weft::python
