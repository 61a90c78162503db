// The layers that have no parameters of their own.
#include "weft/nn/layers.hpp"

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "ops/arguments.hpp"
#include "weft/elementwise.hpp"
#include "weft/manipulation.hpp"

namespace weft::nn {
namespace {

/// "Linear: ..." becomes "layer 3 (Linear): ...".
std::string in_layer(size_t position, const Sequential::Item& layer, std::string_view message) {
  const std::string kind = layer.module ? layer.module->state().kind : "";
  if (kind.empty()) return fmt::format("layer {}: {}", position, message);
  if (message.starts_with(kind + ": ")) message.remove_prefix(kind.size() + 2);
  return fmt::format("layer {} ({}): {}", position, kind, message);
}

size_t checked_position(int64_t position, int64_t size) {
  if (position < -size || position >= size) {
    fail<IndexError>("Sequential: there is no layer {} among {}.", position, size);
  }
  return position < 0 ? position + size : position;
}

void register_layer(const Sequential& owner, size_t position, const Sequential::Item& layer) {
  if (layer.module) {
    owner.add(std::to_string(position), *layer.module);
  } else {
    owner.remove(std::to_string(position));
  }
  owner.state().revise();
}

}  // namespace

Dropout::Dropout(const DropoutOptions& options)
    : Layer("Dropout", fmt::format("p={}", options.p)), p_(options.p) {
  detail::check_probability("Dropout", "p", p_);
}

Tensor Dropout::operator()(const Tensor& input) const { return functional::dropout(input, {p_, training()}); }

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

Sequential::Sequential(const std::vector<Item>& layers) : Sequential() {
  for (const Item& layer : layers) append(layer);
}

Tensor Sequential::operator()(const Tensor& input) const {
  const detail::InLayer layer_name(*this);
  state().revision.get();
  const std::vector<Item>& layers = state().sequence;
  Tensor value = input;
  for (size_t i = 0; i < layers.size(); ++i) {
    try {
      value = layers[i].function(value);
    } catch (const ShapeError& error) {
      throw ShapeError(in_layer(i, layers[i], error.what()));
    } catch (const TypeError& error) {
      throw TypeError(in_layer(i, layers[i], error.what()));
    }
  }
  return value;
}

int64_t Sequential::size() const { return std::ssize(state().sequence); }

void Sequential::append(const Item& layer) const {
  register_layer(*this, state().sequence.size(), layer);
  state().sequence.push_back(layer);
}

Sequential::Item Sequential::at(int64_t position) const {
  state().revision.get();
  return state().sequence[checked_position(position, size())];
}

void Sequential::replace(int64_t position, const Item& layer) const {
  const size_t place = checked_position(position, size());
  register_layer(*this, place, layer);
  state().sequence[place] = layer;
}

}  // namespace weft::nn
