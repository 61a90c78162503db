// Products on tensor cores: which go to cuBLASLt, with each of its algorithms, and the padding of odd sizes.
#include "backends/cuda/cublas/blas.hpp"
#include "cuda/candidates.hpp"
#include "weft/nn/functional.hpp"
#include "weft/ops.hpp"

namespace weft::cuda::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::IsEmpty;

class WithProducts : public OnCuda {
 protected:
  void SetUp() override {
    OnCuda::SetUp();
    if (!IsSkipped() && find_cublaslt(card_at(0)).path.empty()) GTEST_SKIP() << "no cuBLASLt";
  }

  static Tensors layer(const Tensors& t) { return {tanh(0.05 * nn::functional::linear(t[0], t[1], t[2]))}; }
  static Tensors operands(const Shape& rows, int64_t inputs, int64_t outputs, DType dtype) {
    Shape x = rows, y = rows;
    x.push_back(inputs);
    y.push_back(outputs);
    return {noise(x, dtype), noise({outputs, inputs}, dtype), noise({outputs}, dtype), noise(y, dtype)};
  }
};
WEFT_CUDA_SUITE(TensorCores, WithProducts);

TEST_P(TensorCores, TakeSmallerProductsThanFloat32Does) {
  const auto check = [](DType dtype, const compiler::Numerics& numerics) {
    return check_every_candidate(numerics, with_gradients(layer), operands({264}, 256, 272, dtype));
  };
  EXPECT_THAT(check(float16, {}), Contains("cublaslt 0"));
  EXPECT_THAT(check(bfloat16, {}), Contains("cublaslt 0"));
  EXPECT_THAT(check(float32, {.tf32 = true}), Contains("cublaslt 0"));
  EXPECT_THAT(check(float32, {}), IsEmpty());
}

TEST_P(TensorCores, GetRowsThatStartOnMultiplesOf16Bytes) {
  const runtime::ChoiceLog log;
  check_every_candidate({}, with_gradients(layer), operands({4, 256}, 1021, 1031, bfloat16));
  std::vector<std::string> titles;
  for (const runtime::Choice& choice : log.choices()) titles.push_back(choice.title);
  EXPECT_GE(titles.size(), 3);
  EXPECT_THAT(titles, Each(HasSubstr("1088")));
}

}  // namespace
}  // namespace weft::cuda::testing
