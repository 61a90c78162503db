// Reductions, running totals, sorting and searching.
#include "weft/reduction.hpp"

#include "bind.hpp"
#include "weft/sorting.hpp"
#include "weft/special.hpp"

namespace weft::python {
namespace {

/// Defines `name(x, axis=None, *, keepdims=False)` and its like: the options are the arguments after x.
template <class Options, Tensor (*Function)(const Tensor&, const Options&), class... Fields>
Tensor with_options(const Tensor& x, Fields... fields) {
  return Function(x, {std::move(fields)...});
}

template <class Function, class... Extras>
void def_on_axis(nb::module_& ops, const char* name, Function function, const Extras&... extras) {
  def(ops, name, function, "x"_a, "axis"_a = nb::none(), nb::kw_only(), extras...);
}

template <Tensor (*Function)(const Tensor&, const ReduceOptions&)>
constexpr auto reduced = with_options<ReduceOptions, Function, Axes, bool>;

Tensor all_of(const Tensor& x, const ReduceOptions& options) { return all(x, options); }

void bind_statistics(nb::module_& ops) {
  const auto keepdims = "keepdims"_a = false;
  const auto dtype = "dtype"_a = nb::none();
  const auto correction = "correction"_a = 0.0;
  def_on_axis(ops, "max", reduced<max>, keepdims, "The greatest element. NaN wins; ties share the gradient.");
  def_on_axis(ops, "min", reduced<min>, keepdims, "The least element. NaN wins; ties share the gradient.");
  def_on_axis(ops, "mean", reduced<mean>, keepdims, "The average; floating for integers.");
  def_on_axis(ops, "median", reduced<median>, keepdims,
              "The middle value, or the mean of the two. NaN wins.");
  def_on_axis(ops, "logsumexp", reduced<logsumexp>, keepdims, "log(sum(exp(x))), without overflow.");
  def_on_axis(ops, "any", reduced<any>, keepdims, "Whether any element is true.");
  def_on_axis(ops, "all", reduced<all_of>, keepdims, "Whether every element is true.");
  def_on_axis(ops, "count_nonzero", reduced<count_nonzero>, keepdims, "How many elements are not zero.");
  def_on_axis(ops, "sum", with_options<SumOptions, sum, Axes, OptionalType, bool>, dtype, keepdims,
              "The total; 64 bits wide for integers and bool.");
  def_on_axis(ops, "prod", with_options<SumOptions, prod, Axes, OptionalType, bool>, dtype, keepdims,
              "The product; 64 bits wide for integers and bool.");
  def_on_axis(ops, "var", with_options<VarianceOptions, var, Axes, double, bool>, correction, keepdims,
              "The variance. The divisor is the count less the correction.");
  def_on_axis(ops, "std", with_options<VarianceOptions, weft::std, Axes, double, bool>, correction, keepdims,
              "The square root of the variance.");
  def_on_axis(ops, "argmax", with_options<ArgOptions, argmax, OptionalInt, bool>, keepdims,
              "The first position of the greatest element, or of NaN.");
  def_on_axis(ops, "argmin", with_options<ArgOptions, argmin, OptionalInt, bool>, keepdims,
              "The first position of the least element, or of NaN.");
}

void bind_running(nb::module_& ops) {
  def_on_axis(ops, "cumulative_sum",
              with_options<CumulativeOptions, cumulative_sum, OptionalInt, OptionalType, bool>,
              "dtype"_a = nb::none(), "include_initial"_a = false, "Running totals.");
  def_on_axis(ops, "cumulative_prod",
              with_options<CumulativeOptions, cumulative_prod, OptionalInt, OptionalType, bool>,
              "dtype"_a = nb::none(), "include_initial"_a = false, "Running products.");
  def(ops, "diff", with_options<DiffOptions, diff, int64_t, int64_t, OptionalTensor, OptionalTensor>, "x"_a,
      nb::kw_only(), "axis"_a = -1, "n"_a = 1, "prepend"_a = nb::none(), "append"_a = nb::none(),
      "Differences of neighbours, taken n times.");
}

void bind_sorting(nb::module_& ops) {
  def(ops, "sort", with_options<SortOptions, sort, int64_t, bool, bool>, "x"_a, "axis"_a = -1, nb::kw_only(),
      "descending"_a = false, "stable"_a = true, "Sorts along an axis. NaN is greater than every number.");
  def(ops, "argsort", with_options<SortOptions, argsort, int64_t, bool, bool>, "x"_a, "axis"_a = -1,
      nb::kw_only(), "descending"_a = false, "stable"_a = true, "The positions that sort along an axis.");
  def(
      ops, "searchsorted",
      [](const Tensor& sorted, const Operand& values, const std::string& side, const OptionalTensor& sorter) {
        return searchsorted(sorted, values, {side, sorter});
      },
      "x1"_a, "x2"_a, nb::kw_only(), "side"_a = "left", "sorter"_a = nb::none(),
      "Where each element of x2 would go in the ascending vector x1.");
  def(ops, "unique_values", unique_values, "x"_a, "The distinct elements, ascending. Eager only.");
  def(
      ops, "_unique_parts",
      [](const Tensor& x) {
        const UniqueAll found = unique_all(x);
        return Tensors{found.values, found.indices, found.inverse_indices, found.counts};
      },
      "x"_a);
  def(
      ops, "_unique_counts",
      [](const Tensor& x) {
        const UniqueCounts found = unique_counts(x);
        return Tensors{found.values, found.counts};
      },
      "x"_a);
  def(
      ops, "_unique_inverse",
      [](const Tensor& x) {
        const UniqueInverse found = unique_inverse(x);
        return Tensors{found.values, found.inverse_indices};
      },
      "x"_a);
  def(
      ops, "_top_k",
      [](const Tensor& x, int64_t k, int64_t axis) {
        const TopK found = top_k(x, k, {axis});
        return Tensors{found.values, found.positions};
      },
      "x"_a, "k"_a, "axis"_a);
}

}  // namespace

void bind_reduction(nb::module_& ops) {
  bind_statistics(ops);
  bind_running(ops);
  bind_sorting(ops);
}

}  // namespace weft::python
