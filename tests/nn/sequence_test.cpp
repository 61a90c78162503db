// Recurrence, attention and embeddings. The Python suite compares them with PyTorch.

#include "nn/attention.hpp"
#include "nn/support.hpp"
#include "support/differences.hpp"
#include "weft/derivatives.hpp"
#include "weft/loops.hpp"
#include "weft/nn.hpp"

namespace weft::testing {
namespace {

namespace F = nn::functional;

WEFT_DEVICE_SUITE(Sequence);

Tensor flattened(const Tensors& tensors) { return concat(tensors, {.axis = std::nullopt}); }

TEST_P(Sequence, AStackRunsCopiesOfItsLayerInTurn) {
  const nn::TransformerDecoderLayer layer(4, 2, {.dim_feedforward = 3, .dropout = 0});
  const nn::TransformerDecoder stack(layer, 2);
  const Tensor target = random::normal({3, 4}), memory = random::normal({5, 4});
  const nn::DecodeOptions causal{.tgt_is_causal = true};
  EXPECT_TRUE(
      close(stack.clone()(target, memory, causal), layer(layer(target, memory, causal), memory, causal)));
  EXPECT_EQ(stack.parameters().size(), 2 * layer.parameters().size());
  EXPECT_TRUE(stack.state_dict().contains("layers.1.multihead_attn.in_proj_weight"));

  const nn::WeightNorm normed(nn::Linear(4, 4, {.bias = false}));
  const Tensor before = normed(target);
  normed.find_parameter("g")->assign(2 * normed.find_parameter("g")->value());
  EXPECT_TRUE(close(normed(target), 2 * before));
}

TEST_P(Sequence, AFullyMaskedRowOfAttentionGivesZerosAndNoGradient) {
  const Tensor mask = asarray({{true, true}, {false, false}});
  const auto attend = [&](const Tensor& all) {
    return F::scaled_dot_product_attention(all(0), all(1), all(2), {mask});
  };
  const Tensor inputs = asarray({1.0, 1.0, 0.0, 1.0, 10.0, 20.0}, {3, 2, 1});
  EXPECT_TRUE(gives([&] { return attend(inputs); }, {17.310586, 0}));
  EXPECT_TRUE(gives([&] { return grad([&](const Tensor& all) { return sum(attend(all)); })(inputs); },
                    {1.966119, 0, -1.966119, 1.966119, 0.268941, 0.731059}));
}

TEST_P(Sequence, AttentionInBlocksEqualsAttentionAtOnce) {
  const Tensors inputs{doubles({2, 5, 3}), doubles({4, 3}), doubles({2, 4, 2}), doubles({5, 4})};
  const auto results = [&](int64_t block) {
    const auto loss = [&](const Tensors& x) {
      return sum(square(detail::attention(x[0], x[1], x[2], {x[3], 0.3, true}, block)));
    };
    random::seed(5);
    const auto [value, gradients] = compile(value_and_grad(loss))(inputs);
    return flattened({value, flattened(gradients)});
  };
  EXPECT_TRUE(close(results(2), results(5), 1e-12));
}

TEST_P(Sequence, AttentionDropsItsShareOfTheWeightsAnewOnEachCall) {
  const auto kept = compile([] {
    return F::scaled_dot_product_attention(zeros({2, 1}), zeros({4000, 1}), ones({4000, 1}),
                                           {.dropout_p = 0.25});
  });
  const Tensor first = kept();
  EXPECT_TRUE(close(first, {1, 1}, 0.02));
  EXPECT_NE(first.to_vector<float>(), kept().to_vector<float>());
}

TEST_P(Sequence, AnLSTMEqualsItsCellAppliedInTurnAndIgnoresThePadding) {
  const nn::LSTM layer(2, 3, {.dtype = float64});
  const nn::LSTMCell cell(2, 3, {.dtype = float64});
  for (const auto& [name, parameter] : layer.named_parameters())
    cell.add(name.substr(0, name.size() - 3), parameter);
  const Tensor x = doubles({2, 3, 2}).at(1, 2).set(nan);
  const auto whole = [&] { return sum(std::get<0>(layer(x, {.lengths = asarray({3, 2})}))); };
  const auto stepwise = [&] {
    Tensors outputs;
    for (const int64_t row : {0, 1}) {
      nn::LSTMState state;
      for (int64_t t = 0; t < 3 - row; ++t) outputs.push_back(std::get<0>(state = cell(x(row, t), state)));
    }
    return sum(stack(outputs));
  };
  const auto gradient = [&](const std::function<Tensor()>& loss) {
    Gradients gradients = grad(loss, layer.parameters())();
    return flattened(gradients.leaves());
  };
  const Tensor expected =
      reference([&](const Tensors& /*none*/) { return Tensors{gradient(stepwise)}; }, {})[0];
  EXPECT_TRUE(close(compile([&] { return gradient(whole); })(), expected, 1e-12));
}

TEST_P(Sequence, AnEmbeddingAddsUpRepeatsAndRejectsBadPositions) {
  const Tensor table = asarray({1.0, 2.0, 3.0}, {3, 1});
  const auto total = [](const Tensor& weight) {
    return sum(F::embedding(asarray({2, 0, 2, 1}), weight, {1}));
  };
  EXPECT_TRUE(gives([&] { return total(table); }, {9}));
  EXPECT_TRUE(gives([&] { return grad(total)(table); }, {1, 0, 2}));
  EXPECT_TRUE(
      raises<IndexError>([&] { F::embedding(asarray({0, -1}), table).to_vector<float>(); }, {"-1", "3"}));
}

TEST(SequenceLayers, HaveFirstAndSecondDerivatives) {
  const nn::GRU gru(2, 2, {.num_layers = 2, .bidirectional = true, .dtype = float64});
  const nn::TransformerEncoderLayer encoder(
      4, 2, {.dim_feedforward = 3, .dropout = 0, .activation = F::silu, .dtype = float64});
  const auto model = [&](const Tensor& x) { return encoder(std::get<0>(gru(x)), {.is_causal = true}); };
  const Tensor x = doubles({2, 3, 2});
  EXPECT_TRUE(has_right_gradient(model, x));
  EXPECT_TRUE(has_right_gradient(grad([&](const Tensor& v) { return sum(model(v)(ellipsis, 0)); }), x));
  EXPECT_TRUE(close(vmap(model)(x), model(x), 1e-12));
  const auto blocked = [](const Tensor& v) { return sum(square(detail::attention(v, v, v, {}, 2))); };
  EXPECT_TRUE(has_right_gradient(grad(blocked), x));
}

TEST(SequenceLayers, ALayerThatWasTracedWithoutAGradientStillHasOne) {
  const nn::LSTM lstm(2, 2, {.bidirectional = true, .dtype = float64});
  const auto model = vmap([&](const Tensor& x) { return std::get<0>(lstm(x)); });
  const Tensor x = doubles({2, 3, 2}), direction = doubles({2, 3, 2});
  EXPECT_TRUE(has_right_gradient(model, x));
  EXPECT_TRUE(has_right_gradient(slope(model), x));
  constexpr double step = 1e-6;
  const Tensor expected = (model(x + step * direction) - model(x - step * direction)) / (2 * step);
  EXPECT_TRUE(close(std::get<1>(jvp(model, std::tuple(x), std::tuple(direction))), expected, 1e-7));
}

TEST(SequenceLayers, AttentionsOwnGradientComposesWithOtherTransformations) {
  const Tensor x = doubles({2, 3, 3}), direction = doubles({2, 3, 3});
  for (const int64_t block : {2, 3}) {
    const auto attend = [=](const Tensor& v) { return detail::attention(v, sin(v), v * v, {cos(v)}, block); };
    EXPECT_TRUE(has_right_gradient(vmap(attend), x));
    EXPECT_TRUE(close(vmap(slope(attend))(x), slope(attend)(x), 1e-12));
    constexpr double step = 1e-6;
    const Tensor expected = (attend(x + step * direction) - attend(x - step * direction)) / (2 * step);
    EXPECT_TRUE(close(std::get<1>(jvp(attend, std::tuple(x), std::tuple(direction))), expected, 1e-7));
  }
}

TEST(SequenceLayers, HavePyTorchsNamesAndCloneDeeply) {
  const nn::TransformerEncoderLayer encoder(4, 2, {.dim_feedforward = 3, .dropout = 0, .bias = false});
  std::vector<std::string> names;
  for (const auto& named : encoder.named_parameters()) names.push_back(named.first);
  EXPECT_EQ(names,
            (std::vector<std::string>{"self_attn.in_proj_weight", "self_attn.out_proj.weight",
                                      "linear1.weight", "linear2.weight", "norm1.weight", "norm2.weight"}));
  const Tensor x = random::normal({3, 4}), before = encoder(x);
  const nn::TransformerEncoderLayer copy = encoder.clone();
  for (const nn::Parameter& parameter : encoder.parameters()) nn::init::zeros_(parameter);
  EXPECT_TRUE(close(copy(x), before));
  EXPECT_TRUE(close(encoder(x), zeros({3, 4})));
}

TEST(SequenceLayers, TheEncoderCallsTheMembersThatItHasNow) {
  const nn::TransformerEncoderLayer encoder(4, 2, {.dim_feedforward = 3, .dropout = 0});
  const nn::LayerNorm constant(4);
  constant.load_state_dict({{"weight", zeros({4})}, {"bias", full({4}, 7.0)}});
  encoder.add("norm2", constant);
  const Tensor x = random::normal({3, 4});
  EXPECT_TRUE(close(encoder.clone()(x), full({3, 4}, 7.0)));
  encoder.add("norm2", nn::Identity());
  EXPECT_TRUE(raises<TypeError>([&] { encoder(x); }, {"norm2", "LayerNorm"}));
}

TEST(SequenceLayers, SayWhatIsWrong) {
  const nn::LSTM lstm(3, 4);
  const Tensor x = zeros({2, 5, 3});
  EXPECT_TRUE(raises<ShapeError>([&] { lstm(zeros({2, 5, 6})); }, {"LSTM", "size 3", "(2, 5, 6)"}));
  EXPECT_TRUE(
      raises<ShapeError>([&] { lstm(x, {.hx = {zeros({2, 4}), Tensor()}}); }, {"(1, 2, 4)", "(2, 4)"}));
  EXPECT_TRUE(raises<ShapeError>([&] { lstm(x, {.lengths = asarray({1, 2, 3})}); }, {"lengths", "(2,)"}));
  EXPECT_TRUE(raises<IndexError>([&] { lstm(x, {.lengths = asarray({1, 9})}); }, {"9"}));
  EXPECT_TRUE(raises<ValueError>([] { nn::GRU(3, 4, {.nonlinearity = "relu"}); }, {"GRU", "relu"}));
  EXPECT_TRUE(raises<ValueError>([] { nn::MultiheadAttention(10, 3); }, {"multiple", "10", "3"}));
  EXPECT_TRUE(
      raises<ShapeError>([&] { F::scaled_dot_product_attention(x, x, zeros({2, 4, 3})); }, {"(2, 4, 3)"}));
  EXPECT_TRUE(raises<TypeError>([&] { F::scaled_dot_product_attention(x, x, x, {asarray({1})}); }, {"bool"}));
  EXPECT_TRUE(raises<ShapeError>([&] { nn::MultiheadAttention(3, 1)(x, x, x, {zeros({5, 2})}); },
                                 {"key_padding_mask", "(2, 5)"}));
}

TEST(Initialisers, MakeOrthonormalAndIdentityMatrices) {
  const nn::Parameter tall(zeros({5, 3})), identity(ones({3, 3}));
  nn::init::orthogonal_(tall, {2});
  nn::init::eye_(identity);
  EXPECT_TRUE(close(identity, {1, 0, 0, 0, 1, 0, 0, 0, 1}));
  EXPECT_TRUE(close(matmul(matrix_transpose(tall), tall), 4 * identity));
  EXPECT_TRUE(
      raises<ShapeError>([] { nn::init::xavier_normal_(Variable(zeros({3}))); }, {"xavier_normal_", "(3,)"}));
  EXPECT_TRUE(raises<ValueError>([&] { nn::init::trunc_normal_(tall, {.a = 1, .b = 0}); }, {"[1, 0]"}));
}

}  // namespace
}  // namespace weft::testing
