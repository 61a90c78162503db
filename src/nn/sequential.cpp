#include "core/check.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "weft/nn/layers.hpp"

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

int64_t Sequential::size() const {
  state().revision.get();
  return std::ssize(state().sequence);
}

void Sequential::append(const Item& layer) const {
  register_layer(*this, state().sequence.size(), layer);
  state().sequence.push_back(layer);
}

Sequential::Item Sequential::at(int64_t position) const {
  return state().sequence[checked_position(position, size())];
}

void Sequential::replace(int64_t position, const Item& layer) const {
  const size_t place = checked_position(position, size());
  register_layer(*this, place, layer);
  state().sequence[place] = layer;
}

}  // namespace weft::nn
