// Sizes that reach each way of sharing a nest among threads, against the reference evaluator.
#include "compiler/random_program.hpp"
#include "support/devices.hpp"
#include "weft/grad.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Shapes);

::testing::AssertionResult agrees(const std::function<Tensors(const Tensors&)>& function,
                                  const std::vector<Shape>& shapes, DType dtype = float32,
                                  double tolerance = 1e-4) {
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(noise(shape, inputs.size(), dtype));
  const Tensors expected = reference(function, inputs);
  for (const bool is_eager : {true, false}) {
    const Tensors actual = is_eager ? function(inputs) : compile(function)(inputs);
    for (size_t i = 0; i < actual.size(); ++i) {
      if (auto result = close(actual[i], expected[i], tolerance); !result) {
        return result << " in result " << i << (is_eager ? " (eager)" : " (compiled)") << " for "
                      << shape_text(shapes[0]);
      }
    }
  }
  return ::testing::AssertionSuccess();
}

TEST_P(Shapes, ProductsInEveryOrientation) {
  const std::vector<std::array<int64_t, 3>> sizes{
      {1, 300, 1}, {64, 64, 64}, {101, 67, 35}, {3, 1030, 5}, {520, 2, 130}};
  for (const auto& [m, k, n] : sizes) {
    const auto products = [](const Tensors& x) {
      const Tensor c = matmul(x[0], x[1]);
      return Tensors{tanh(c + x[2]), matmul(x[3], matrix_transpose(x[1])),
                     matmul(matrix_transpose(x[0]), x[3])};
    };
    EXPECT_TRUE(agrees(products, {{m, k}, {k, n}, {n}, {m, n}}));
  }
}

TEST_P(Shapes, BatchedProductsInHalfTypes) {
  for (const DType dtype : {float16, bfloat16}) {
    EXPECT_TRUE(agrees([](const Tensors& x) { return Tensors{matmul(x[0], x[1]) + x[2]}; },
                       {{3, 5, 12, 16}, {5, 16, 8}, {8}}, dtype, 2e-2));
  }
}

TEST_P(Shapes, LongReductionsAlongEachAxis) {
  for (const Shape& shape : std::vector<Shape>{{100'003, 1}, {20'000, 6}, {3, 65'536}, {700, 129}}) {
    const auto reductions = [](const Tensors& x) {
      return Tensors{mean(x[0] + 1), mean(x[0], {.axis = 0}), max(x[0], {.axis = 1}),
                     argmin(x[0], {.axis = 0})};
    };
    EXPECT_TRUE(agrees(reductions, {shape}));
  }
}

TEST_P(Shapes, ReductionsOverShortRowsThatDoNotRunOn) {
  const auto reductions = [](const Tensors& x) {
    const Tensor terms = x[0] * x[1];
    return Tensors{mean(terms + 1), mean(terms, {.axis = {0, 2}}), max(terms, {.axis = {0, 2}}),
                   var(x[0], {.axis = {0, 2}})};
  };
  for (const Shape& shape : std::vector<Shape>{{256, 3, 64}, {333, 2, 49}, {37, 5, 10}, {1201, 1, 50}})
    EXPECT_TRUE(agrees(reductions, {shape, {shape[2]}}));
}

TEST_P(Shapes, JoinsAndPaddingAheadOfShortRows) {
  const auto joins = [](const Tensors& x) {
    const Tensor joined = concat({x[0], square(x[1]), x[0]}, {.axis = 1});
    return Tensors{joined, joined * x[2], concat({x[0], x[0] + 1}),
                   pad(x[0], {{1, 2}, {3, 1}, {0, 0}, {0, 0}}), pad(x[1], {{0, 0}, {2, 2}, {1, 0}, {0, 0}})};
  };
  for (const auto& [rows, columns] : {std::pair<int64_t, int64_t>(1, 3), {7, 7}, {2, 1}, {4, 16}})
    EXPECT_TRUE(agrees(joins, {{3, 20, rows, columns}, {3, 9, rows, columns}, {columns}}));
}

TEST_P(Shapes, RowsThroughSeveralLayersAndBack) {
  const auto gradients = grad([](const Tensors& x) {
    const Tensor hidden = tanh(matmul(x[0], x[1]));
    const Tensor logits = matmul(hidden - mean(hidden, {.axis = 1, .keepdims = true}), x[2]);
    return mean(logsumexp(logits, {.axis = 1}) - logits(all, 0));
  });
  const std::vector<std::array<int64_t, 4>> sizes{
      {100, 16, 64, 10}, {37, 5, 33, 3}, {1501, 3, 20, 2}, {6, 8, 5000, 4}};
  for (const auto& [rows, in, hidden, out] : sizes) {
    EXPECT_TRUE(agrees(gradients, {{rows, in}, {in, hidden}, {hidden, out}}, float64, 1e-10));
  }
}

TEST_P(Shapes, ColumnsThroughSeveralLayersAndBack) {
  const auto gradients = grad([](const Tensors& x) {
    Tensor state = x[0];
    for (int layer = 0; layer < 5; ++layer) state = sin(matmul(x[1], state) / 4);
    return sum(state);
  });
  EXPECT_TRUE(agrees(gradients, {{33, 121}, {33, 33}}, float64, 1e-10));
}

TEST_P(Shapes, GradientOfALargeGatherScatters) {
  const auto gradient =
      grad([](const Tensors& x) { return sum(x[0]((arange(300) * arange(300)) % 211) * x[1]); });
  EXPECT_TRUE(agrees(gradient, {{211, 9}, {300, 9}}));
  const std::string plan = compile(gradient).explain(Tensors{zeros({211, 9}), zeros({300, 9})});
  EXPECT_EQ(plan.find("scatter_add") != std::string::npos, default_device() == Device())
      << "a GPU sorts the entries and sums their segments";
}

}  // namespace
}  // namespace weft::testing
