// Recurrent cells and layers. A sequence has the shape (batch, time, features), or (time, features).
#pragma once

#include <string>
#include <tuple>

#include "weft/nn/layers.hpp"

namespace weft {
namespace nn {

struct CellOptions {
  bool bias = true;
  std::string nonlinearity = "tanh";  ///< or, for RNNCell only, "relu"
  std::optional<Device> device;
  DType dtype = default_dtype();
};

struct RecurrentOptions {
  int64_t num_layers = 1;
  std::string nonlinearity = "tanh";  ///< or, for RNN only, "relu"
  bool bias = true;
  double dropout = 0;  ///< between the layers
  bool bidirectional = false;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

/// An LSTM's (h, c).
using LSTMState = std::tuple<Tensor, Tensor>;

template <class State>
struct SequenceOptions {
  /// The first state, of shape (layers * directions, batch, hidden); zeros by default.
  State hx;
  /// How many steps of each sequence count. The state stops there, and later outputs are zero.
  Tensor lengths;
};

}  // namespace nn

namespace detail {

enum class Cell : uint8_t { tanh, relu, gru, lstm };

/// What the recurrent modules share. A state is {h} or {h, c}, and an undefined Tensor in it is zeros.
class Recurrent : public nn::Module {
 public:
  Recurrent(const char* kind, Cell cell, int64_t input_size, int64_t hidden_size,
            const nn::CellOptions& options);
  Recurrent(const char* kind, Cell cell, int64_t input_size, int64_t hidden_size,
            const nn::RecurrentOptions& options);

  /// For weft's own use: a cell's next state, and a layer's output followed by its last state.
  Tensors step(const Tensor& input, const Tensors& state) const;
  Tensors run(const Tensor& input, const Tensors& state, const Tensor& lengths) const;

 private:
  void add_weights(const std::string& suffix, int64_t inputs) const;
  Tensors checked_state(const Tensor& input, Tensors state, const Shape& shape) const;

  const char* kind_;
  Cell cell_;
  int64_t hidden_size_;
  nn::RecurrentOptions options_;
};

template <class Self>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): layers inherit its constructors
struct RecurrentLayer : Recurrent {
  using Recurrent::Recurrent;
  Self clone() const { return nn::clone(static_cast<const Self&>(*this)); }
};

}  // namespace detail

namespace nn {

/// Cells take one step from an input of shape (batch, features) or (features,), and give the next state.
struct RNNCell : detail::RecurrentLayer<RNNCell> {
  RNNCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {})
      : RecurrentLayer("RNNCell", detail::Cell::tanh, input_size, hidden_size, options) {}
  Tensor operator()(const Tensor& input, const Tensor& hx = {}) const { return step(input, {hx})[0]; }
};

struct GRUCell : detail::RecurrentLayer<GRUCell> {
  GRUCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {})
      : RecurrentLayer("GRUCell", detail::Cell::gru, input_size, hidden_size, options) {}
  Tensor operator()(const Tensor& input, const Tensor& hx = {}) const { return step(input, {hx})[0]; }
};

struct LSTMCell : detail::RecurrentLayer<LSTMCell> {
  LSTMCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {})
      : RecurrentLayer("LSTMCell", detail::Cell::lstm, input_size, hidden_size, options) {}
  LSTMState operator()(const Tensor& input, const LSTMState& hx = {}) const;
};

/// Layers give (the last layer's output at every step, the last state).
struct RNN : detail::RecurrentLayer<RNN> {
  RNN(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentLayer("RNN", detail::Cell::tanh, input_size, hidden_size, options) {}
  std::tuple<Tensor, Tensor> operator()(const Tensor& input,
                                        const SequenceOptions<Tensor>& options = {}) const;
};

struct GRU : detail::RecurrentLayer<GRU> {
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentLayer("GRU", detail::Cell::gru, input_size, hidden_size, options) {}
  std::tuple<Tensor, Tensor> operator()(const Tensor& input,
                                        const SequenceOptions<Tensor>& options = {}) const;
};

struct LSTM : detail::RecurrentLayer<LSTM> {
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentLayer("LSTM", detail::Cell::lstm, input_size, hidden_size, options) {}
  std::tuple<Tensor, LSTMState> operator()(const Tensor& input,
                                           const SequenceOptions<LSTMState>& options = {}) const;
};

}  // namespace nn
}  // namespace weft
