// Kernels that go through more than the cache holds take turns at starting from the end.
#include "cuda/support.hpp"
#include "weft/weft.hpp"

namespace weft::cuda::testing {
namespace {

WEFT_CUDA_SUITE(Direction, OnCuda);

// Launches that depend on each other, along both axes.
Tensor chain(const Tensor& x) {
  const Tensor rows = nn::functional::log_softmax(x, {1});
  const Tensor columns = nn::functional::log_softmax(rows, {0});
  return nn::functional::log_softmax(columns + mean(rows, {0}), {1});
}

bool is_reversible(const Shape& shape) {
  return compile(chain).explain({.stage = "source"}, ones(shape)).find("Long(a0) != 0") != std::string::npos;
}

TEST_P(Direction, OnlyLargeKernelsAreReversible) {
  EXPECT_FALSE(is_reversible({8, 33}));
  EXPECT_TRUE(is_reversible({card_at(0).cache_bytes / 4 / 33, 33}));
}

TEST_P(Direction, ChangesNoResult) {
  for (const int64_t width : {8, 33, 13'001}) {
    const Tensor x = random::normal({card_at(0).cache_bytes / 4 / width + 3, width});
    const Tensor expected = chain(x.to("cpu"));
    EXPECT_LT(max(abs(compile(chain)(x).to("cpu") - expected)).item<double>(), 1e-3) << width;
  }
}

}  // namespace
}  // namespace weft::cuda::testing
