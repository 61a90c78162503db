// cuDNN's flash attention, forward and backward, against the portable definition in float64.
#include <limits>

#include "backends/cuda/cudnn/session.hpp"
#include "cuda/candidates.hpp"
#include "weft/derivatives.hpp"
#include "weft/nn/attention.hpp"
#include "weft/ops.hpp"

namespace weft::cuda::testing {
namespace {

struct AttentionCase {
  Shape batch{4, 4};
  int64_t queries = 256, keys = 256, width = 64, value_width = 64;
  DType dtype = bfloat16;
  bool is_causal = false;
  Tensor mask;
  MathMode mode = MathMode::standard;

  // The query, the key, the value, the cotangent and any mask.
  Tensors operands() const {
    const auto of = [&](int64_t length, int64_t columns) {
      Shape shape = batch;
      shape.insert(shape.end(), {length, columns});
      return noise(shape, dtype);
    };
    Tensors all{of(queries, width), of(keys, width), of(keys, value_width), of(queries, value_width)};
    if (mask.defined()) all.push_back(mask);
    return all;
  }

  Tensors operator()(const Tensors& t) const {
    const auto attend = [&](const Tensor& q, const Tensor& k, const Tensor& v) {
      return nn::functional::scaled_dot_product_attention(
          q, k, v, {.attn_mask = t.size() > 4 ? t[4] : Tensor(), .is_causal = is_causal});
    };
    const auto [out, pull_back] = vjp(attend, t[0], t[1], t[2]);
    const auto [dq, dk, dv] = pull_back(t[3]);
    return {out, dq, dk, dv};
  }
};

class WithFlashAttention : public WithRealCudnn {
 protected:
  static void check(const AttentionCase& attention) {
    const runtime::ChoiceLog log;
    check_every_candidate({attention.mode}, attention, attention.operands());
    for (const char* call : {"attention of", "attention_gradient of"}) {
      const auto is_for_call = [&](const runtime::Choice& choice) {
        return choice.title.find(call) != std::string::npos;
      };
      EXPECT_TRUE(std::ranges::any_of(log.choices(), is_for_call)) << "cuDNN did not run the " << call;
    }
  }

  static bool is_at_least(int version) {
    return Cudnn(find_cudnn(card_at(0)).path).version.status() >= version;
  }

  // Some rows keep nothing.
  static Tensor kept(const Shape& shape) {
    Shape rows = shape;
    rows[rows.size() - (shape[shape.size() - 2] > 1 ? 1 : 2)] = 1;
    rows.back() = 1;
    const Tensor row_numbers = reshape(arange(element_count(rows)), rows);
    return logical_and(noise(shape, float32) > -0.5, row_numbers % 3 != 1);
  }
  static Tensor added(const Shape& shape, DType dtype) {
    return where(kept(shape), noise(shape, dtype), -std::numeric_limits<double>::infinity());
  }
};
WEFT_CUDA_SUITE(FlashAttention, WithFlashAttention);

TEST_P(FlashAttention, Plain) { check({.dtype = float16}); }
TEST_P(FlashAttention, Causal) { check({.is_causal = true}); }
TEST_P(FlashAttention, InAnyOrder) { check({.is_causal = true, .mode = MathMode::fast}); }
TEST_P(FlashAttention, OddSizes) {
  if (!is_at_least(91600)) GTEST_SKIP() << "needs a later cuDNN";
  check({.batch = {27}, .queries = 201, .keys = 333, .width = 40, .value_width = 24, .is_causal = true});
}
TEST_P(FlashAttention, AddedMask) { check({.mask = added({256, 256}, bfloat16)}); }
TEST_P(FlashAttention, AddedFloat32Mask) {
  check({.is_causal = true, .mask = added({4, 4, 256, 256}, float32)});
}
TEST_P(FlashAttention, BooleanMask) { check({.mask = kept({4, 1, 256, 256})}); }
TEST_P(FlashAttention, PaddingMask) { check({.mask = added({4, 1, 1, 256}, bfloat16)}); }
TEST_P(FlashAttention, OddMask) {
  if (!is_at_least(91600)) GTEST_SKIP() << "needs a later cuDNN";
  check({.batch = {4, 7}, .queries = 201, .keys = 200, .mask = added({201, 200}, bfloat16)});
}
TEST_P(FlashAttention, LongSequencesGoAFewHeadsAtATime) {
  check({.batch = {2, 10}, .queries = 4096, .keys = 4096, .width = 8, .value_width = 8, .is_causal = true});
}

TEST_P(FlashAttention, TheSameBitsComeAgain) {
  const AttentionCase attention{.queries = 1024, .keys = 1024};
  const Tensors operands = attention.operands();
  const Tensors first = run_with({}, attention, operands), second = run_with({}, attention, operands);
  for (size_t i = 0; i < first.size(); ++i) EXPECT_TRUE(all(first[i] == second[i]).item<bool>()) << i;
}

}  // namespace
}  // namespace weft::cuda::testing
