#include "model/lookup.hpp"

#include "tensor/state.hpp"
#include "weft/ops.hpp"

namespace weft::model {
namespace {

// On the CPU and unplaced, so that it follows the rows to their device.
template <class T>
Tensor constant_of(const std::vector<T>& values) {
  return detail::from_host(values.data(), {std::is_integral_v<T> ? int32 : float32, {std::ssize(values)}},
                           {});
}

// A slot is a place in a stored row, and an input is one in the network's.
struct InputMap {
  explicit InputMap(const std::vector<Column>& columns) {
    int32_t slot = 0;
    for (const Column& column : columns) {
      const size_t flags = column.is_looked_up() ? column.scales.size() : 0;
      if (flags > 0) {
        for (size_t i = 0; i < flags; ++i) add_flag(slot, i, column.scales[i]);
        first_flags.push_back(static_cast<int32_t>(slots.size() - flags));
        position_slots.push_back(slot++);
      }
      for (size_t i = flags; i < column.inputs(); ++i) add_plain(slot++);
    }
  }

  void add_flag(int32_t slot, size_t position, const Scale& scale) {
    slots.push_back(slot);
    positions.push_back(static_cast<float>(position));
    when_set.push_back(scale.apply(1));
    when_clear.push_back(scale.apply(0));
    owners.push_back(static_cast<int32_t>(position_slots.size()));
  }

  void add_plain(int32_t slot) {
    plain_inputs.push_back(static_cast<int32_t>(slots.size()));
    plain_slots.push_back(slot);
    slots.push_back(slot);
    positions.push_back(-1);
    when_set.push_back(0);
    when_clear.push_back(0);
    owners.push_back(0);
  }

  // One for each input.
  std::vector<int32_t> slots, owners;  // an owner counts the columns that are looked up
  std::vector<float> positions, when_set, when_clear;
  // One for each input that is stored as it is.
  std::vector<int32_t> plain_slots, plain_inputs;
  // One for each column that is looked up.
  std::vector<int32_t> position_slots, first_flags;
};

}  // namespace

nn::Sequential::Item::Function expander(const std::vector<Column>& columns) {
  const InputMap map(columns);
  return
      [slots = constant_of(map.slots), positions = constant_of(map.positions),
       when_set = constant_of(map.when_set), when_clear = constant_of(map.when_clear)](const Tensor& rows) {
        const Tensor stored = take(rows, slots, {.axis = 1});
        return where(positions < 0, stored,
                     where(stored < 0, 0, where(stored == positions, when_set, when_clear)));
      };
}

nn::Sequential::Item::Function with_lookup(const nn::Linear& layer, const std::vector<Column>& columns) {
  const InputMap map(columns);
  return [layer, owners = constant_of(map.owners), when_clear = constant_of(map.when_clear),
          plain_slots = constant_of(map.plain_slots), plain_inputs = constant_of(map.plain_inputs),
          position_slots = constant_of(map.position_slots),
          first_flags = constant_of(map.first_flags)](const Tensor& rows) {
    const Tensor weight = layer.weight().value(), bias = layer.bias()->value();
    const Tensor table = matrix_transpose(weight);
    // Flags are centred, so a column's clear flags add up to something too. Without a value it adds nothing.
    const Tensor all_clear = zeros({first_flags.size(), bias.size()}, {.dtype = float32})
                                 .at(owners)
                                 .add(table * when_clear(all, newaxis));
    const Tensor positions = astype(take(rows, position_slots, {.axis = 1}), int32);
    const Tensor found = take(table, maximum(positions, 0) + first_flags, {.axis = 0}) + all_clear;
    const Tensor total = sum(where(positions(all, all, newaxis) < 0, 0, found), {.axis = 1});
    if (plain_slots.size() == 0) return total + bias;
    return total + nn::functional::linear(take(rows, plain_slots, {.axis = 1}),
                                          take(weight, plain_inputs, {.axis = 1}), bias);
  };
}

}  // namespace weft::model
