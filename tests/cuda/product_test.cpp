// Products that go to cuBLASLt. Elements are small integers, so that every sum is exact.
#include <random>

#include "backends/cuda/cublas/blas.hpp"
#include "backends/cuda/cublas/gemm.hpp"
#include "backends/registry.hpp"
#include "core/number.hpp"
#include "cuda/support.hpp"
#include "ir/builder.hpp"
#include "runtime/autotune.hpp"
#include "weft/compile.hpp"
#include "weft/numerics.hpp"
#include "weft/ops.hpp"

namespace weft::cuda::testing {
namespace {

// out[batch, m, n] = sum(k: a[...] * b[...]), with each factor's place given by its strides.
struct Case {
  struct Factor {
    int64_t batch, outer, k, offset = 0;
  };
  DType dtype = float32;
  int64_t batches = 1, m = 512, n = 520, k = 528;
  Factor a{0, k, 1}, b{0, 1, n};

  template <class Index>
  static Index at(const Factor& factor, Index batch, Index outer, Index k) {
    return batch * factor.batch + outer * factor.outer + k * factor.k + factor.offset;
  }
  Type type(const Factor& factor, int64_t outer) const {
    return {dtype, {at(factor, batches - 1, outer - 1, k - 1) + 1}};
  }
  Type out() const { return {dtype, {batches, m, n}}; }

  ir::Node node(double epilogue = 0) const {
    ir::Builder builder;
    const ir::Expr batch = builder.loop(batches), i = builder.loop(m), j = builder.loop(n),
                   l = builder.loop(k);
    const ir::Expr left = builder.read(0, type(a, m), {at(a, batch, i, l)});
    const ir::Expr sum =
        builder.reduce(ir::Op::add, {l}, left * builder.read(1, type(b, n), {at(b, batch, j, l)}));
    return builder.finish({batch, i, j}, {epilogue == 0 ? sum : sum + epilogue}, {out()});
  }
};

std::vector<std::byte> random_elements(const Type& type, std::mt19937& random) {
  std::vector<std::byte> bytes(type.bytes());
  const int64_t count = type.size();
  for (int64_t i = 0; i < count; ++i)
    store(bytes.data(), type.dtype, i, real_number(static_cast<double>(random() % 3) - 1));
  return bytes;
}

// The same product `launches` times, on slots a, b and out.
compiler::Program program_of(const Case& product, int launches) {
  const ir::Node node = product.node();
  const compiler::Operand operand{.dtype = product.dtype};
  const compiler::Fusion fusion{
      .operands = {operand, operand, operand},
      .tasks = {{.kind = compiler::Task::Library{},
                 .stages = {{.operation = node.operation, .inputs = node.inputs, .outputs = {2}}}}}};
  return {.fusions = {fusion},
          .body = compiler::Statements(launches, {compiler::Launch{.places = {{0}, {1}, {2}}}})};
}

class WithCublas : public OnCuda {
 protected:
  void SetUp() override {
    OnCuda::SetUp();
    if (IsSkipped()) return;
    if (find_cublaslt(runtime().context.card()).path.empty()) GTEST_SKIP() << "no cuBLASLt";
  }

  static void check(const Case& product, int launches = 1, int calls = 1) {
    const auto executable =
        make_executable(runtime().queue, make_schedule(runtime(), program_of(product, launches)));
    ASSERT_THAT(executable->source(), HasSubstr("cuBLASLt"));
    std::mt19937 random(1);
    std::vector<std::unique_ptr<DeviceArray<std::byte>>> held;  // so that each call has new addresses
    const auto put = [&](const std::vector<std::byte>& bytes) {
      return held.emplace_back(std::make_unique<DeviceArray<std::byte>>(bytes))->data();
    };
    for (int call = 0; call < calls; ++call) {
      const auto a = random_elements(product.type(product.a, product.m), random);
      const auto b = random_elements(product.type(product.b, product.n), random);
      executable->run(std::vector{put(a), put(b), put(std::vector(product.out().bytes(), std::byte{0xff}))},
                      1);
      const std::vector<std::byte> out = held.back()->values();
      for (int64_t position = product.out().size() - 1; position >= 0; position -= 997) {
        const int64_t batch = position / product.n / product.m, i = position / product.n % product.m;
        double expected = 0;
        for (int64_t k = 0; k < product.k; ++k) {
          expected += load(a.data(), product.dtype, Case::at(product.a, batch, i, k)).real *
                      load(b.data(), product.dtype, Case::at(product.b, batch, position % product.n, k)).real;
        }
        ASSERT_EQ(load(out.data(), product.dtype, position).real, expected) << "element " << position;
      }
    }
  }

 private:
  runtime::ForcedCandidate forced_{"cublaslt"};
};
WEFT_CUDA_SUITE(LibraryProducts, WithCublas);

TEST_P(LibraryProducts, EveryFloatingType) {
  for (const DType dtype : {float32, float64, float16, bfloat16}) check({.dtype = dtype});
}

TEST_P(LibraryProducts, TransposedAndSlicedFactors) {
  check({.a = {0, 1, 512}, .b = {0, 528, 1}});
  check({.a = {0, 601, 1, 3}, .b = {0, 531, 1, 1}});
}

TEST_P(LibraryProducts, BatchesWithOddStrides) {
  check({.batches = 9, .m = 251, .n = 253, .k = 255, .a = {251 * 255, 255, 1}, .b = {253 * 255, 1, 253}});
}

TEST_P(LibraryProducts, InAGraphWhoseSlotsMove) {
  const int64_t graphs = counters().graphs_built;
  check({}, 3, 2);
  EXPECT_EQ(counters().graphs_built, graphs + 1);
}

TEST_P(LibraryProducts, TakeABiasOnlyAlongTheColumns) {
  const MathModeScope untimed(MathMode::pedantic);
  const auto layer =
      compile([](const Tensor& x, const Tensor& w, const Tensor& b) { return matmul(x, w) + b; });
  for (const DType dtype : {float32, float64}) {
    const CreationOptions options{.dtype = dtype, .device = "cuda"};
    const Tensor x = ones({512, 528}, options), w = ones({528, 520}, options), bias = arange(520, options);
    EXPECT_THAT(layer.explain(x, w, bias), HasSubstr("1 launches"));
    EXPECT_THAT(layer.explain({.stage = "source"}, x, w, bias), HasSubstr("cuBLASLt"));
    EXPECT_EQ(layer(x, w, bias)(511).to_vector<float>(), (bias + 528).to_vector<float>());
    const Tensor by_row = arange(512, options).reshape({512, 1});
    EXPECT_EQ(layer(x, w, by_row)(511).to_vector<float>(), std::vector<float>(520, 528 + 511));
  }
}

TEST(LargeGemm, IsOnlyAPlainProductThatBlasCanExpress) {
  EXPECT_TRUE(as_large_gemm(*Case{}.node().operation));
  EXPECT_FALSE(as_large_gemm(*Case{}.node(1).operation)) << "an epilogue";
  EXPECT_FALSE(as_large_gemm(*Case{.m = 100}.node().operation)) << "small";
  EXPECT_FALSE(as_large_gemm(*Case{.a = {0, 2000, 2}}.node().operation)) << "no contiguous axis";
  EXPECT_FALSE(as_large_gemm(*Case{.a = {0, 4, 1}}.node().operation)) << "rows that overlap";
}

}  // namespace
}  // namespace weft::cuda::testing
