#include "weft/creation.hpp"

#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/counting.hpp"
#include "ops/memo.hpp"
#include "tensor/apply.hpp"
#include "weft/manipulation.hpp"

namespace weft {
namespace {

using detail::placement_for;
using detail::TensorNest;
using ir::Expr;
using ir::Exprs;
using ir::Op;

void check_count(const Shape& shape, int64_t count) {
  detail::check_shape("asarray", shape);
  if (element_count(shape) == count) return;
  fail<ShapeError>("asarray: the shape {} holds {} elements, but {} were given.", shape_text(shape),
                   element_count(shape), count);
}

Tensor from_literals(std::span<const Scalar> values, const Shape& shape, const CreationOptions& options) {
  check_count(shape, std::ssize(values));
  DType widest = values.empty() ? default_dtype() : bool_;
  for (const Scalar value : values) widest = promote(widest, value.dtype());
  // Beside a number past int64's range, the other integers are unsigned too.
  if (std::ranges::none_of(values, is_floating, &Scalar::dtype) && is_floating(widest) && !values.empty())
    widest = uint64;
  const auto is_plain = [](Scalar value) { return value.is_double_variable() || is_complex(value.dtype()); };
  const bool weak = !options.dtype && std::ranges::any_of(values, is_plain);
  HostArray array =
      HostArray::zeros({options.dtype.value_or(weak ? of_kind(widest, float64) : widest), shape});
  const DType dtype = array.type.dtype;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t place = is_complex(dtype) ? 2 * i : i;
    store(array.bytes.data(), real_type(dtype), place, detail::scalar_value("asarray", values[i], dtype));
    if (is_complex(dtype))
      store(array.bytes.data(), real_type(dtype), place + 1, real_number(values[i].imag()));
  }
  Tensor result = detail::from_host(array.bytes.data(), array.type, placement_for(options.device));
  if (!weak) return result;
  return detail::make_tensor({array.type, detail::placement_of(result), true, result.state().buffer});
}

/// `like`, which is not read, decides whether the result is weak.
Tensor filled(std::string_view function, const Shape& shape, Scalar value, DType dtype,
              detail::Placement placement, std::span<const Tensor> like = {}) {
  const auto fill = [&](detail::InputNest& nest) {
    detail::check_shape(function, shape);
    return nest.store(nest.loops(shape), detail::scalar_constant(nest, function, value, dtype),
                      {dtype, shape});
  };
  detail::MemoKey key{};
  key.add(shape).add(dtype).add_scalar(value);
  return detail::memoised(function, like, key, fill, {.placement = placement});
}

Tensor filled(std::string_view function, const Shape& shape, Scalar value, const CreationOptions& options) {
  return filled(function, shape, value, options.dtype.value_or(value.dtype()), placement_for(options.device));
}

Tensor filled_like(std::string_view function, const Tensor& x, Scalar value, const CreationOptions& options) {
  const detail::Placement placement =
      options.device ? placement_for(options.device) : detail::placement_of(x);
  return filled(function, x.shape(), value, options.dtype.value_or(x.dtype()), placement,
                {&x, options.dtype ? 0U : 1U});
}

/// Unsigned, since the distance between two int64 need not be one.
double whole_steps(int64_t start, int64_t stop, int64_t step) {
  if (step > 0 ? start >= stop : start <= stop) return 0;
  const uint64_t distance = static_cast<uint64_t>(std::max(start, stop)) - std::min(start, stop);
  const uint64_t stride = step > 0 ? step : -static_cast<uint64_t>(step);
  const uint64_t steps = (distance - 1) / stride + 1;
  return static_cast<double>(steps);
}

Tensor triangle(std::string_view function, const Tensor& x, int64_t k, bool lower) {
  if (x.ndim() < 2) {
    fail<ShapeError>("{}: x needs at least two axes, but its shape is {}.", function, shape_text(x.shape()));
  }
  TensorNest nest(function);
  const Exprs indices = nest.loops(x.shape());
  const Expr diagonal = indices.back() - indices[indices.size() - 2];
  const Expr kept = lower ? diagonal <= k : diagonal >= k;
  return nest.run(indices, select(kept, nest.at(x, indices), 0), detail::type_of(x), detail::placement_of(x));
}

}  // namespace

Tensor detail::copy_elements(const void* data, size_t count, DType dtype, const Shape& shape,
                             const CreationOptions& options) {
  check_count(shape, static_cast<int64_t>(count));
  const Type type{options.dtype.value_or(dtype), shape};
  if (type.dtype == dtype) return from_host(data, type, placement_for(options.device));
  HostArray converted = HostArray::zeros(type);
  convert_elements(data, dtype, converted.bytes.data(), type.dtype, type.size());
  return from_host(converted.bytes.data(), type, placement_for(options.device));
}

Tensor asarray(Scalar value, const CreationOptions& options) {
  return from_literals({&value, 1}, {}, options);
}

Tensor asarray(std::initializer_list<Scalar> values, const CreationOptions& options) {
  return from_literals(values, {std::ssize(values)}, options);
}

Tensor asarray(std::initializer_list<Scalar> values, const Shape& shape, const CreationOptions& options) {
  return from_literals(values, shape, options);
}

Tensor asarray(std::initializer_list<std::initializer_list<Scalar>> rows, const CreationOptions& options) {
  const int64_t width = rows.size() == 0 ? 0 : std::ssize(*rows.begin());
  std::vector<Scalar> values;
  for (const auto& row : rows) {
    if (std::ssize(row) != width) {
      fail<ShapeError>("asarray: the rows must be equally long, but row 0 has {} elements and row {} has {}.",
                       width, &row - rows.begin(), row.size());
    }
    values.insert(values.end(), row.begin(), row.end());
  }
  return from_literals(values, {std::ssize(rows), width}, options);
}

Tensor asarray(const Tensor& x, const CreationOptions& options) {
  const Tensor converted = options.dtype ? astype(x, *options.dtype) : x;
  return options.device ? converted.to(*options.device) : converted;
}

Tensor zeros(const Shape& shape, const CreationOptions& options) {
  return filled("zeros", shape, 0.0, options);
}
Tensor ones(const Shape& shape, const CreationOptions& options) {
  return filled("ones", shape, 1.0, options);
}
Tensor empty(const Shape& shape, const CreationOptions& options) {
  return filled("empty", shape, 0.0, options);
}
Tensor full(const Shape& shape, Scalar fill_value, const CreationOptions& options) {
  return filled("full", shape, fill_value, options);
}
Tensor full(const Shape& shape, const Tensor& fill_value, const CreationOptions& options) {
  if (!detail::broadcasts_to(fill_value.shape(), shape)) {
    fail<ShapeError>("full: fill_value has shape {}, which does not broadcast to {}.",
                     shape_text(fill_value.shape()), shape_text(shape));
  }
  return broadcast_to(asarray(fill_value, options), shape);
}

Tensor zeros_like(const Tensor& x, const CreationOptions& options) {
  return filled_like("zeros_like", x, 0, options);
}
Tensor ones_like(const Tensor& x, const CreationOptions& options) {
  return filled_like("ones_like", x, 1, options);
}
Tensor empty_like(const Tensor& x, const CreationOptions& options) {
  return filled_like("empty_like", x, 0, options);
}
Tensor full_like(const Tensor& x, Scalar fill_value, const CreationOptions& options) {
  return filled_like("full_like", x, fill_value, options);
}
Tensor full_like(const Tensor& x, const Tensor& fill_value, const CreationOptions& options) {
  const Tensor value = full(x.shape(), fill_value, {options.dtype.value_or(x.dtype()), options.device});
  return options.device ? value : detail::moved(value, detail::placement_of(x));
}

Tensor arange(Scalar stop, const CreationOptions& options) { return arange(0, stop, 1, options); }
Tensor arange(Scalar start, Scalar stop, const CreationOptions& options) {
  return arange(start, stop, 1, options);
}

Tensor arange(Scalar start, Scalar stop, Scalar step, const CreationOptions& options) {
  if (is_complex(promote(promote(start.dtype(), stop.dtype()), step.dtype())))
    fail<TypeError>("arange: takes real numbers. For complex ones, scale its result.");
  if (step.real() == 0) fail<ValueError>("arange: the step must not be zero.");
  const bool real = is_floating(start.dtype()) || is_floating(stop.dtype()) || is_floating(step.dtype());
  const bool is_unsigned = start.dtype() == uint64 || stop.dtype() == uint64;
  const auto ordered = [&](Scalar bound) {
    return is_unsigned ? bound.integer() ^ INT64_MIN : bound.integer();
  };
  const double steps = real ? std::ceil((stop.real() - start.real()) / step.real())
                            : whole_steps(ordered(start), ordered(stop), step.integer());
  if (!(steps < 0x1p53)) {
    fail<ValueError>("arange: the steps of {} from {} to {} cannot be counted.", step.real(), start.real(),
                     stop.real());
  }
  const auto count = static_cast<int64_t>(std::max(steps, 0.0));
  const DType dtype = options.dtype.value_or(real ? default_dtype() : is_unsigned ? uint64 : int64);
  if (count > 0 && dtype != int64) {
    detail::scalar_value("arange", start, dtype);
    if (dtype != uint64 || step.real() < 0)
      detail::scalar_value("arange", start.real() + (steps - 1) * step.real(), dtype);
  }
  TensorNest nest("arange");
  const Expr i = nest.loop(count);
  const Expr value =
      real ? cast(i, float64) * step.real() + start.real() : i * step.integer() + start.integer();
  const Tensor numbers = nest.run({i}, value, {dtype, {count}}, placement_for(options.device));
  return !real && start.integer() == 0 && step.integer() == 1 ? detail::noted_as_counting(numbers) : numbers;
}

Tensor linspace(double start, double stop, int64_t num, const LinspaceOptions& options) {
  if (num < 0) fail<ValueError>("linspace: num must not be negative, but it is {}.", num);
  const int64_t steps = std::max<int64_t>(options.endpoint ? num - 1 : num, 1);
  TensorNest nest("linspace");
  const Expr i = nest.loop(num);
  const Expr value = cast(i, float64) * ((stop - start) / static_cast<double>(steps)) + start;
  return nest.run({i}, select(i == steps, stop, value), {options.dtype.value_or(default_dtype()), {num}},
                  placement_for(options.device));
}

Tensor eye(int64_t n_rows, const EyeOptions& options) {
  const Shape shape{n_rows, options.n_cols.value_or(n_rows)};
  detail::check_shape("eye", shape);
  TensorNest nest("eye");
  const Exprs indices = nest.loops(shape);
  return nest.run(indices, indices[1] - indices[0] == options.k,
                  {options.dtype.value_or(default_dtype()), shape}, placement_for(options.device));
}

Tensor tril(const Tensor& x, const TriangleOptions& options) { return triangle("tril", x, options.k, true); }
Tensor triu(const Tensor& x, const TriangleOptions& options) { return triangle("triu", x, options.k, false); }

Tensors meshgrid(const Tensors& arrays, const MeshgridOptions& options) {
  if (options.indexing != "xy" && options.indexing != "ij") {
    fail<ValueError>(R"(meshgrid: indexing must be "xy" or "ij", but it is "{}".)", options.indexing);
  }
  const bool swapped = options.indexing == "xy" && arrays.size() > 1;
  Tensors lines;
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].ndim() != 1) {
      fail<ShapeError>("meshgrid: takes vectors, but tensor {} has the shape {}.", i,
                       shape_text(arrays[i].shape()));
    }
    Shape shape(arrays.size(), 1);
    shape[swapped && i < 2 ? 1 - i : i] = arrays[i].size();
    lines.push_back(reshape(arrays[i], shape));
  }
  return broadcast_arrays(lines);
}

Tensor one_hot(const Tensor& labels, int64_t num_classes, const OneHotOptions& options) {
  detail::check_integer("one_hot", "labels", labels);
  if (num_classes < 1) fail<ValueError>("one_hot: num_classes must be positive, but it is {}.", num_classes);
  Shape shape = labels.shape();
  shape.push_back(num_classes);
  TensorNest nest("one_hot");
  const Exprs indices = nest.loops(shape);
  const Expr given = cast(nest.at(labels, {indices.begin(), indices.end() - 1}), int64);
  const Expr label = apply(Op::check_label, given, nest.integer(num_classes));
  return nest.run(indices, label == indices.back(), {options.dtype, shape});
}

}  // namespace weft
