// Reductions and running totals.
#include "onnx/operators/step.hpp"
#include "ops/elementwise.hpp"

namespace weft::onnx {
namespace {

using Reducer = Tensor (*)(const Tensor&, const ReduceOptions&);

template <Reducer reducer>
Tensor reduced(const Step& s) {
  const Ints axes = s.integers("axes", 1);
  const Axes chosen = axes.empty() && !s.flag("noop_with_empty_axes") ? Axes() : Axes(axes);
  return astype(reducer(s[0], {chosen, s.flag("keepdims", true)}), s[0].dtype());
}

Tensor total_of(const Tensor& x, const ReduceOptions& o) {
  return sum(x, {.axis = o.axis, .keepdims = o.keepdims});
}
Tensor product_of(const Tensor& x, const ReduceOptions& o) {
  return prod(x, {.axis = o.axis, .keepdims = o.keepdims});
}
Tensor mean_of(const Tensor& x, const ReduceOptions& o) {
  return mean(is_floating(x.dtype()) ? x : astype(x, float64), o);
}
Tensor total_size(const Tensor& x, const ReduceOptions& o) { return total_of(abs(x), o); }
Tensor total_square(const Tensor& x, const ReduceOptions& o) { return total_of(square(wide(x)), o); }
Tensor length_of(const Tensor& x, const ReduceOptions& o) { return sqrt(total_square(x, o)); }
Tensor log_total(const Tensor& x, const ReduceOptions& o) { return log(total_of(wide(x), o)); }

/// Of nothing, it is the far end of the type's range.
template <bool is_max>
Tensor extreme_of(const Tensor& x, const ReduceOptions& o) {
  if (x.size() > 0) return is_max ? max(x, o) : min(x, o);
  const DType dtype = x.dtype();
  const Scalar end = is_floating(dtype) ? Scalar(is_max ? -detail::infinity : +detail::infinity)
                     : dtype == bool_   ? Scalar(!is_max)
                                        : Scalar(is_max ? iinfo(dtype).min : iinfo(dtype).max);
  return full(any(x, o).shape(), end, {dtype});
}

template <Tensor (*position)(const Tensor&, const ArgOptions&)>
Tensor position_of(const Step& s) {
  const int64_t axis = s.axis(0);
  const ArgOptions options{axis, s.flag("keepdims", true)};
  if (!s.flag("select_last_index")) return position(s[0], options);
  return s[0].shape()[axis] - 1 - position(flip(s[0], {axis}), options);
}

template <Tensor (*running)(const Tensor&, const CumulativeOptions&)>
Tensor running_of(const Step& s) {
  const int64_t axis = axis_among(s.integer_at(1), s[0].ndim());
  const auto turned = [&](const Tensor& x) { return s.flag("reverse") ? flip(x, {axis}) : x; };
  const Tensor totals = running(turned(s[0]), {axis, s[0].dtype(), s.flag("exclusive")});
  return turned(cut(totals, axis, 0, s[0].shape()[axis]));
}

/// Each pass doubles the run of elements that one covers.
Tensor running_log_sum(const Step& s) {
  const int64_t axis = s.axis(0), size = s[0].shape()[axis];
  Tensor x = wide(s[0]);
  for (int64_t gap = 1; gap < size; gap *= 2)
    x = concat({cut(x, axis, 0, gap), logaddexp(cut(x, axis, gap, size), cut(x, axis, 0, size - gap))},
               {axis});
  return astype(x, s[0].dtype());
}

}  // namespace

Operators reduction_operators() {
  constexpr std::string_view usual = "axes keepdims noop_with_empty_axes";
  return {
      {"ArgMax", "axis keepdims select_last_index", position_of<argmax>},
      {"ArgMin", "axis keepdims select_last_index", position_of<argmin>},
      {"CumProd", "exclusive reverse", running_of<cumulative_prod>, "1"},
      {"CumSum", "exclusive reverse", running_of<cumulative_sum>, "1"},
      {"LogCumSumExp", "axis", running_log_sum},
      {"ReduceL1", usual, reduced<total_size>},
      {"ReduceL2", usual, reduced<length_of>},
      {"ReduceLogSum", usual, reduced<log_total>},
      {"ReduceLogSumExp", usual, reduced<logsumexp>},
      {"ReduceMax", usual, reduced<extreme_of<true>>},
      {"ReduceMean", usual, reduced<mean_of>},
      {"ReduceMin", usual, reduced<extreme_of<false>>},
      {"ReduceProd", usual, reduced<product_of>},
      {"ReduceSum", usual, reduced<total_of>},
      {"ReduceSumSquare", usual, reduced<total_square>},
  };
}

}  // namespace weft::onnx
