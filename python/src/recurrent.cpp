// The library's side of recurrent cells and layers.
#include "weft/nn/recurrent.hpp"
#include "layer.hpp"

namespace weft::python {

void bind_recurrent(nb::module_& core) {
  using detail::Recurrent;
  nb::class_<Recurrent, nn::Module> recurrent(core, "Recurrent");
  const auto add = [&]<class Cell, class Layer>(const char* cell, const char* layer) {
    const auto make_cell = [](int64_t in, int64_t hidden, bool bias, const std::string& nonlinearity,
                              OptionalDevice device, OptionalType dtype) -> Recurrent {
      return Cell(in, hidden, {bias, nonlinearity, device, dtype.value_or(default_dtype())});
    };
    const auto make_layer = [](int64_t in, int64_t hidden, int64_t layers, const std::string& nonlinearity,
                               bool bias, double dropout, bool bidirectional, OptionalDevice device,
                               OptionalType dtype) -> Recurrent {
      return Layer(
          in, hidden,
          {layers, nonlinearity, bias, dropout, bidirectional, device, dtype.value_or(default_dtype())});
    };
    recurrent.def_static(cell, wrap(cell, +make_cell), "input_size"_a, "hidden_size"_a, "bias"_a,
                         "nonlinearity"_a = "tanh", nb::kw_only(), "device"_a.none(), "dtype"_a.none());
    recurrent.def_static(layer, wrap(layer, +make_layer), "input_size"_a, "hidden_size"_a, "num_layers"_a,
                         "nonlinearity"_a = "tanh", nb::kw_only(), "bias"_a, "dropout"_a, "bidirectional"_a,
                         "device"_a.none(), "dtype"_a.none());
  };
  add.operator()<nn::RNNCell, nn::RNN>("RNNCell", "RNN");
  add.operator()<nn::GRUCell, nn::GRU>("GRUCell", "GRU");
  add.operator()<nn::LSTMCell, nn::LSTM>("LSTMCell", "LSTM");

  const auto state_of = [](const nb::tuple& given) {
    Tensors state;
    for (const nb::handle part : given) state.push_back(or_none(argument<OptionalTensor>("hx", part)));
    return state;
  };
  recurrent.def("step", [=](const Recurrent& self, Raw<Tensor> input, const nb::tuple& given) {
    const Tensor x = input.get();
    const Tensors state = state_of(given);
    return unlocked([&] { return self.step(x, state); });
  });
  recurrent.def(
      "run",
      [=](const Recurrent& self, Raw<Tensor> input, const nb::tuple& given, Raw<OptionalTensor> raw_lengths) {
        const Tensor x = input.get(), lengths = or_none(raw_lengths.get());
        const Tensors state = state_of(given);
        return unlocked([&] { return self.run(x, state, lengths); });
      },
      "input"_a, "state"_a, "lengths"_a.none());
}

}  // namespace weft::python
