#include "ops/checks.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Methods);

TEST_P(Methods, Reduce) {
  const Tensor given = counting({2, 3});
  EXPECT_TRUE(computes(OF_X(x.sum({.axis = 0})), given, {3}, {3, 5, 7}));
  EXPECT_TRUE(computes(OF_X(x.mean({.axis = 1, .keepdims = true})), given, {2, 1}, {1, 4}));
  EXPECT_TRUE(computes(OF_X(x.max() - x.min()), given, {}, {5}));
  EXPECT_TRUE(computes(OF_X(x.argmax().astype(x.dtype())), given, {}, {5}));
  EXPECT_TRUE(computes(OF_X(x.cumsum()), given, {6}, {0, 1, 3, 6, 10, 15}));
  EXPECT_TRUE(computes(OF_X(x.trace()), given, {}, {4}));
  EXPECT_EQ(Variable(given).sum().item<int>(), 15);
}

TEST_P(Methods, Arrange) {
  const Tensor given = counting({2, 3});
  EXPECT_TRUE(computes(OF_X(x.swapaxes(0, -1).flatten()), given, {6}, {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(computes(OF_X(x.reshape({1, -1, 1}).squeeze().clip(1, 4)), given, {6}, {1, 1, 2, 3, 4, 4}));
  EXPECT_TRUE(computes(OF_X(x.diagonal(1)), given, {2}, {1, 5}));
  EXPECT_TRUE(differentiates(OF_X(x.diagonal(1).dot(x)), sample({2, 3})));
  EXPECT_TRUE(raises<ShapeError>([&] { given.swapaxes(0, 2); }, {"swapaxes"}));
  EXPECT_TRUE(raises<ShapeError>([&] { given.flatten().trace(); }, {"matrix"}));
}

}  // namespace
}  // namespace weft::testing
