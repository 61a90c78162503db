// Narrow networks in one kernel, with their gradients, against the same code in float64.
#include <cmath>

#include "cuda/tiles.hpp"
#include "weft/weft.hpp"

namespace weft::cuda::testing {
namespace row_network {

namespace F = nn::functional;

WEFT_CUDA_SUITE(RowNetworks, WithTensorCores);

// The input, and then a weight and a bias for each layer.
Tensors layers_of(int64_t rows, const Shape& widths, DType dtype) {
  Tensors all{noise({rows, widths[0]}, dtype)};
  for (size_t i = 1; i < widths.size(); ++i)
    all.insert(all.end(), {noise({widths[i], widths[i - 1]}, dtype) / std::sqrt(widths[i - 1]),
                           noise({widths[i]}, dtype) / 4});
  return all;
}

Tensor layer(const Tensor& x, const Tensors& t, size_t i) { return F::linear(x, t[1 + 2 * i], t[2 + 2 * i]); }

TEST_P(RowNetworks, FromTheInputToTheGradientsOfTheWeights) {
  Tensors operands = layers_of(1100, {3, 32, 40, 5}, float16);
  operands.insert(operands.end(),
                  {noise({1100, 5}, float16), full({}, 100, {.dtype = float16, .device = "cuda"})});
  const auto loss = [](const Tensors& t) {
    return Tensors{mean(square(layer(F::gelu(layer(tanh(layer(t[0], t, 0)), t, 1)), t, 2) - t[7]))};
  };
  check_on_tiles("network", with_gradients(loss), operands, 1e-2);
}

TEST_P(RowNetworks, WithANormASkipAndClasses) {
  Tensors operands = layers_of(1088, {16, 16, 16, 10}, bfloat16);
  operands.insert(operands.end(), {noise({16}, bfloat16), noise({1088}, bfloat16)});
  const auto loss = [](const Tensors& t) {
    const Tensor h = F::silu(layer(t[0], t, 0)), labels = arange(1088, {.device = h.device()}) % 10;
    const Tensor logits = layer(h + layer(F::layer_norm(h, {16}, {.weight = t[7]}), t, 1), t, 2);
    return Tensors{astype(F::cross_entropy(logits, labels, {.reduction = "none"}), h.dtype())};
  };
  check_on_tiles("network", with_gradients(loss), operands, 4e-2);
}

// As a radiance field has them. Each width shifts the columns by another number of lanes.
TEST_P(RowNetworks, WithJoinedAndSlicedRows) {
  for (const int64_t inputs : {3, 6, 8, 13}) {
    Tensors operands = layers_of(1100, {inputs, 32, 16, 5}, float16);
    operands[3] = noise({16, inputs + 32}, float16) / 6;
    operands.push_back(noise({1100, 5}, float16));
    const TensorFunction field = [](const Tensors& t) {
      const Tensor h = tanh(layer(t[0], t, 0));
      const Tensor y = layer(tanh(layer(concat({sin(t[0]), h}, {.axis = 1}), t, 1)), t, 2);
      const Tensor density = y(slice({}, {}), slice(3, 4));
      return Tensors{concat({tanh(y(slice({}, {}), slice(1, 5))) * density, density}, {.axis = 1})};
    };
    check_on_tiles("network", with_gradients(field), operands, 1e-2);
    const runtime::ForcedCandidate tiles("tiles");
    const std::string kernels =
        compile(field).explain({.stage = "source"}, Tensors(operands.begin(), operands.end() - 1));
    EXPECT_THAT(kernels, ::testing::Not(::testing::HasSubstr("// launch 1"))) << inputs;
  }
}

TEST_P(RowNetworks, WeightsThatAreTooManyForRegistersGetTheirGradientsApart) {
  Tensors operands = layers_of(1030, {8, 128, 128, 8}, bfloat16);
  operands.push_back(noise({1030, 8}, bfloat16));
  check_on_tiles("network", with_gradients([](const Tensors& t) {
                   return Tensors{layer(sin(layer(sin(layer(t[0], t, 0)), t, 1)), t, 2)};
                 }),
                 operands, 4e-2);
}

}  // namespace row_network
}  // namespace weft::cuda::testing
