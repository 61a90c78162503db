// The methods on which NumPy and PyTorch agree.
#include "bind.hpp"
#include "weft/elementwise.hpp"

namespace weft::python {
namespace {

/// `x.name(fields...)` for a method that takes those as its options.
template <class Options, Tensor (ArrayMethods<Tensor>::*Method)(const Options&) const, class... Fields>
Tensor method_with(const Tensor& x, Fields... fields) {
  return (x.*Method)({std::move(fields)...});
}

void bind_reducing_methods(ArrayClass& array) {
  const auto axis = "axis"_a = nb::none();
  const auto dtype = "dtype"_a = nb::none();
  const auto keepdims = "keepdims"_a = false;
  def(array, "sum", method_with<SumOptions, &Tensor::sum, Axes, OptionalType, bool>, axis, nb::kw_only(),
      dtype, keepdims);
  def(array, "prod", method_with<SumOptions, &Tensor::prod, Axes, OptionalType, bool>, axis, nb::kw_only(),
      dtype, keepdims);
  def(array, "mean", method_with<ReduceOptions, &Tensor::mean, Axes, bool>, axis, nb::kw_only(), keepdims);
  def(array, "any", method_with<ReduceOptions, &Tensor::any, Axes, bool>, axis, nb::kw_only(), keepdims);
  def(array, "all", method_with<ReduceOptions, &Tensor::all, Axes, bool>, axis, nb::kw_only(), keepdims);
  def(array, "argmax", method_with<ArgOptions, &Tensor::argmax, OptionalInt, bool>, axis, nb::kw_only(),
      keepdims);
  def(array, "argmin", method_with<ArgOptions, &Tensor::argmin, OptionalInt, bool>, axis, nb::kw_only(),
      keepdims);
  def(array, "argsort", method_with<LastAxisOptions, &Tensor::argsort, int64_t>, "axis"_a = -1);
  def(array, "cumsum", method_with<OptionalAxisOptions, &Tensor::cumsum, OptionalInt>, axis,
      "Running totals; without an axis, of all the elements.");
  def(array, "cumprod", method_with<OptionalAxisOptions, &Tensor::cumprod, OptionalInt>, axis,
      "Running products; without an axis, of all the elements.");
}

/// Defines a method on which the two agree only without arguments.
void def_without_arguments(ArrayClass& array, const char* name, Tensor (*function)(const Tensor&),
                           const char* doc, const char* advice) {
  const std::string signature = std::string("def ") + name + "(self) -> weft._core.Tensor";
  array.def(
      name,
      [name, advice, call = wrap(name, function)](Raw<Tensor> self, const nb::args& args,
                                                  const nb::kwargs& kwargs) {
        if (args.size() + kwargs.size() > 0)
          throw TypeError(std::string(name) + " takes no arguments. " + advice);
        return call(self);
      },
      nb::sig(signature.c_str()), doc);
}

void bind_disputed_methods(ArrayClass& array) {
  def_without_arguments(
      array, "max", [](const Tensor& x) { return x.max(); }, "The greatest of all the elements.",
      "For NumPy's along an axis, write weft.max(x, axis). For PyTorch's, write (weft.max(x, axis), "
      "weft.argmax(x, axis)), or with a tensor weft.maximum(x, other).");
  def_without_arguments(
      array, "min", [](const Tensor& x) { return x.min(); }, "The least of all the elements.",
      "For NumPy's along an axis, write weft.min(x, axis). For PyTorch's, write (weft.min(x, axis), "
      "weft.argmin(x, axis)), or with a tensor weft.minimum(x, other).");
  def_without_arguments(
      array, "flatten", [](const Tensor& x) { return x.flatten(); }, "The elements as a vector.",
      "For PyTorch's, write x.reshape(*x.shape[:start], -1), followed by the sizes after its end. For "
      "NumPy's "
      "order \"F\", write weft.permute_dims(x, range(x.ndim)[::-1]).flatten().");
}

void bind_arranging_methods(ArrayClass& array) {
  array.def(
      "reshape",
      [](Raw<Tensor> self, const nb::args& shape) {
        constexpr auto reshaped = +[](const Tensor& x, const Shape& sizes) { return x.reshape(sizes); };
        return wrap("reshape", reshaped)(self,
                                         {shape.size() == 1 ? nb::handle(shape[0]) : nb::handle(shape)});
      },
      nb::sig("def reshape(self, *shape: weft._types.Ints) -> weft._core.Tensor"),
      "Another shape, given as a tuple or size by size.");
  def(array, "ravel", [](const Tensor& x) { return x.ravel(); }, "The elements as a vector.");
  def(
      array, "squeeze", [](const Tensor& x, const Axes& axis) { return x.squeeze(axis); },
      "axis"_a = nb::none(), "Removes axes of size 1, by default all.");
  def(
      array, "swapaxes",
      [](const Tensor& x, int64_t first, int64_t second) { return x.swapaxes(first, second); }, "axis1"_a,
      "axis2"_a);
  def(
      array, "diagonal",
      [](const Tensor& x, int64_t offset, int64_t first, int64_t second) {
        return x.diagonal(offset, first, second);
      },
      "offset"_a = 0, "axis1"_a = 0, "axis2"_a = 1);
  def(array, "trace", [](const Tensor& x) { return x.trace(); });
  def(
      array, "take",
      [](const Tensor& x, const Tensor& indices, OptionalInt axis) { return x.take(indices, {axis}); },
      "indices"_a, "axis"_a = nb::none());
}

}  // namespace

void bind_methods(ArrayClass& array) {
  bind_reducing_methods(array);
  bind_disputed_methods(array);
  bind_arranging_methods(array);
  def(array, "astype", [](const Tensor& x, DType dtype) { return x.astype(dtype); }, "dtype"_a);
  def(
      array, "clip",
      [](const Tensor& x, const std::optional<Operand>& low, const std::optional<Operand>& high) {
        return x.clip({low, high});
      },
      "min"_a = nb::none(), "max"_a = nb::none());
  def(array, "round", [](const Tensor& x, int64_t decimals) { return x.round(decimals); }, "decimals"_a = 0);
  def(array, "dot", [](const Tensor& x, const Tensor& other) { return x.dot(other); }, "other"_a);
}

}  // namespace weft::python
