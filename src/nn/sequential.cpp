#include "core/check.hpp"
#include "nn/composite.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "weft/nn/layers.hpp"

namespace weft::detail {

void apply_in_turn(size_t layers, const std::function<void(size_t)>& apply,
                   const std::function<void(size_t)>& blame) {
  for (size_t position = 0; position < layers; ++position) {
    try {
      apply(position);
    } catch (const std::exception&) {
      blame(position);
      throw;
    }
  }
}

std::string message_in_layer(size_t position, std::string_view kind, std::string_view message) {
  if (kind.empty()) return fmt::format("layer {}: {}", position, message);
  if (message.starts_with(fmt::format("{}: ", kind))) message.remove_prefix(kind.size() + 2);
  return fmt::format("layer {} ({}): {}", position, kind, message);
}

size_t layer_position(int64_t position, int64_t layers) {
  if (position < -layers || position >= layers) {
    fail<IndexError>("Sequential: there is no layer {} among {}.", position, layers);
  }
  return position < 0 ? position + layers : position;
}

}  // namespace weft::detail

namespace weft::nn {
namespace {

void register_layer(const Sequential& owner, size_t position, const Sequential::Item& layer) {
  if (layer.module) {
    owner.add(std::to_string(position), *layer.module);
    if (layer.typed) owner.state().typed[std::to_string(position)] = layer.typed;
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
  const auto blame = [&](size_t i) {
    const std::string kind = layers[i].module ? layers[i].module->state().kind : "";
    try {
      throw;
    } catch (const ShapeError& error) {
      throw ShapeError(detail::message_in_layer(i, kind, error.what()));
    } catch (const TypeError& error) {
      throw TypeError(detail::message_in_layer(i, kind, error.what()));
    }
  };
  detail::apply_in_turn(layers.size(), [&](size_t i) { value = layers[i].function(value); }, blame);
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
  return state().sequence[detail::layer_position(position, size())];
}

void Sequential::replace(int64_t position, const Item& layer) const {
  const size_t place = detail::layer_position(position, size());
  register_layer(*this, place, layer);
  state().sequence[place] = layer;
}

}  // namespace weft::nn
