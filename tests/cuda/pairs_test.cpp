// Tables of pairs that are never stored, forward and backward, against the same code in float64.
#include <cmath>
#include <random>

#include "cuda/tiles.hpp"
#include "weft/weft.hpp"

namespace weft::cuda::testing {
namespace pairs {

namespace F = nn::functional;

WEFT_CUDA_SUITE(Pairs, WithTensorCores);

constexpr std::string_view streamed = "pairs on tensor cores";

struct Sizes {
  Shape batch;
  int64_t queries, keys, width, value_width;
  DType dtype = bfloat16;

  Tensor of(int64_t length, int64_t columns) const {
    Shape shape = batch;
    shape.insert(shape.end(), {length, columns});
    return noise(shape, dtype);
  }
  // The query, the key, the value, any others, and the cotangent.
  Tensors operands(const Tensors& others = {}) const {
    Tensors all{of(queries, width), of(keys, width), of(keys, value_width)};
    all.insert(all.end(), others.begin(), others.end());
    all.push_back(of(queries, value_width));
    return all;
  }
};

using Score =
    std::function<Tensor(const Tensor& score, const Tensor& i, const Tensor& j, const Tensors& given)>;

TensorFunction attention_with(const Score& change) {
  return with_gradients([=](const Tensors& t) {
    const auto positions = [](const Tensor& x) {
      return arange(x.shape().end()[-2], {.device = x.device()});
    };
    const Tensor scores = matmul(t[0], matrix_transpose(t[1])) / std::sqrt(t[0].shape().back());
    const Tensor weights = F::softmax(
        change(scores, expand_dims(positions(t[0]), {.axis = 1}), positions(t[1]), t), {.axis = -1});
    return Tensors{matmul(astype(weights, t[2].dtype()), t[2])};
  });
}

TEST_P(Pairs, AScoreAndAWindowOfOnesOwn) {
  const auto score = [](const Tensor& s, const Tensor& i, const Tensor& j, const Tensors&) {
    return where(logical_and(j <= i, i - j < 70), 4 * tanh(s / 4) - 0.01 * astype(i - j, s.dtype()),
                 -HUGE_VAL);
  };
  check(attention_with(score), Sizes{{}, 270, 270, 32, 16}.operands(), "with 1 masks", 3);
}

TEST_P(Pairs, ABiasThatIsLearned) {
  const auto score = [](const Tensor& s, const Tensor&, const Tensor&, const Tensors& t) { return s + t[3]; };
  check(attention_with(score), Sizes{{2, 2}, 49, 49, 24, 72, float16}.operands({noise({2, 49, 49}, float16)}),
        streamed, 3, 5e-3);
}

TEST_P(Pairs, DropoutDropsWhatItDoesOnACpu) {
  const Sizes sizes{{2}, 40, 83, 20, 20};
  const Tensor mask = logical_and(noise({2, 1, 83}, float32) > -0.5, reshape(arange(2), {2, 1, 1}) == 0);
  const TensorFunction attend = with_gradients([&](const Tensors& t) {
    return Tensors{F::scaled_dot_product_attention(
        t[0], t[1], t[2], {.attn_mask = mask.to(t[0].device()), .dropout_p = 0.3, .is_causal = true})};
  });
  const Tensors operands = sizes.operands();
  random::seed(5);
  const Tensors expected = run_exactly(attend, operands);
  const auto compiled = compile([&](const Tensors& t) { return attend(t); });
  EXPECT_EQ(occurrences(kernels_of(attend, operands), streamed), 3);
  random::seed(5);
  const Tensors found = compiled(operands);
  for (size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(agrees(found[i], expected[i], 2.5e-2)) << i;
}

TEST_P(Pairs, GroupedQueriesAreReadWhereTheyLie) {
  const TensorFunction attend = with_gradients([](const Tensors& t) {
    const Tensor heads = permute_dims(t[0], {0, 2, 1, 3});
    const Tensor mixed =
        F::scaled_dot_product_attention(heads(all, slice(0, 4)), heads(all, slice(4, 6)),
                                        heads(all, slice(6, 8)), {.is_causal = true, .enable_gqa = true});
    return Tensors{permute_dims(mixed, {0, 2, 1, 3})};
  });
  check(attend, {noise({2, 24, 8, 16}, bfloat16), noise({2, 24, 4, 16}, bfloat16)}, streamed, 3);
}

TEST_P(Pairs, AHiddenLayerWithFewInputs) {
  const TensorFunction network = with_gradients(
      [](const Tensors& t) { return Tensors{F::linear(F::gelu(F::linear(t[0], t[1], t[2])), t[3], t[4])}; });
  check(network,
        {noise({2, 260, 16}, bfloat16), noise({72, 16}, bfloat16), noise({72}, bfloat16),
         noise({8, 72}, bfloat16), noise({8}, bfloat16), noise({2, 260, 8}, bfloat16)},
        streamed, 2);
}

TEST_P(Pairs, RandomVariantsAtRaggedSizes) {
  const bool is_emulated = card_at(0).name.find("emulator") != std::string::npos;
  for (unsigned seed = 0; seed < (is_emulated ? 2U : 15U); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 generator(seed);
    const auto draw = [&](int64_t low, int64_t high) {
      return low + static_cast<int64_t>(generator() % (high - low + 1));
    };
    const int64_t longest = is_emulated ? 90 : 400, widest = is_emulated ? 24 : 160,
                  unit = seed % 3 == 0 ? 1 : 8;
    const Sizes sizes{{draw(1, 3)},
                      draw(33, longest),
                      draw(33, longest),
                      round_up(draw(8, widest), unit),
                      round_up(draw(8, widest), unit),
                      seed % 4 == 1 ? float16 : bfloat16};
    const int64_t reach = draw(1, longest / 2), form = draw(0, 4);
    const auto score = [&](const Tensor& s, const Tensor& i, const Tensor& j, const Tensors&) {
      const Tensors hidden{j > i, abs(i - j) > reach, floor_divide(i, reach) != floor_divide(j, reach),
                           (i + j) % 3 == 0, j >= reach};
      return where(logical_and(hidden[form], j != minimum(i, sizes.keys - 1) * (form < 4 ? 1 : 0)), -HUGE_VAL,
                   seed % 2 == 0 ? s : sin(s));
    };
    check(attention_with(score), sizes.operands(), streamed,
          round_up(sizes.width, 16) + round_up(sizes.value_width, 16) > 256 ? 4 : 3, 4e-2);
  }
}

}  // namespace pairs
}  // namespace weft::cuda::testing
