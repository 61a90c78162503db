// The layers that have no parameters of their own.
#include "weft/nn/layers.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "ops/arguments.hpp"
#include "weft/elementwise.hpp"
#include "weft/manipulation.hpp"

namespace weft::nn {

Flatten::Flatten(const FlattenOptions& options)
    : Layer("Flatten", fmt::format("start_axis={}, end_axis={}", options.start_axis, options.end_axis)),
      options_(options) {}

Tensor Flatten::operator()(const Tensor& input) const {
  Shape shape = input.shape();
  const int64_t first = detail::normalize_axis("Flatten", options_.start_axis, shape);
  const int64_t last = detail::normalize_axis("Flatten", options_.end_axis, shape);
  if (first > last) {
    fail<ShapeError>("Flatten: start_axis {} comes after end_axis {} in the shape {}.", options_.start_axis,
                     options_.end_axis, shape_text(shape));
  }
  shape[first] = element_count(std::span(shape).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshape(input, shape);
}

Unflatten::Unflatten(int64_t axis, Shape unflattened_size)
    : Layer("Unflatten", fmt::format("axis={}, unflattened_size={}", axis, shape_text(unflattened_size))),
      axis_(axis),
      sizes_(std::move(unflattened_size)) {
  if (sizes_.empty() || std::ranges::min(sizes_) < -1 || std::ranges::count(sizes_, -1) > 1) {
    fail<ValueError>("Unflatten: unflattened_size must hold sizes, and at most one -1, but it is {}.",
                     shape_text(sizes_));
  }
}

Tensor Unflatten::operator()(const Tensor& input) const {
  Shape shape = input.shape();
  const int64_t axis = detail::normalize_axis("Unflatten", axis_, shape);
  Shape sizes = sizes_;
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    *open = shape[axis] / std::max<int64_t>(element_count(sizes), 1);
  }
  if (element_count(sizes) != shape[axis]) {
    fail<ShapeError>("Unflatten: axis {} of the shape {} does not split into {}.", axis_, shape_text(shape),
                     shape_text(sizes_));
  }
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return reshape(input, shape);
}

Tensor Tanh::operator()(const Tensor& input) const { return tanh(input); }

GELU::GELU(const functional::GeluOptions& options)
    : Layer("GELU", "approximate=" + options.approximate), options_(options) {
  detail::check_gelu("GELU", options);
}

namespace {

std::string axes_text(const Axes& axes) {
  if (!axes.list()) return "axis=None";
  return "axis=" +
         (axes.list()->size() == 1 ? std::to_string(axes.list()->front()) : shape_text(*axes.list()));
}

}  // namespace

Softmax::Softmax(const functional::SoftmaxOptions& options)
    : Layer("Softmax", axes_text(options.axis)), options_(options) {}

LogSoftmax::LogSoftmax(const functional::SoftmaxOptions& options)
    : Layer("LogSoftmax", axes_text(options.axis)), options_(options) {}

}  // namespace weft::nn
