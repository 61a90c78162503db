#include "ops/checks.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Manipulation);

/// On [[0, 1, 2], [3, 4, 5]], with its derivatives.
Result arranges(const Unary& f, const Shape& shape, const Values& expected) {
  if (Result r = computes(f, counting({2, 3}), shape, expected); !r) return r;
  return differentiates(f, sample({2, 3}));
}

TEST_P(Manipulation, ChangesShapes) {
  const Values same{0, 1, 2, 3, 4, 5};
  EXPECT_TRUE(arranges(OF_X(reshape(x, {-1, 2})), {3, 2}, same));
  EXPECT_TRUE(arranges(OF_X(expand_dims(x, {.axis = -1})), {2, 3, 1}, same));
  EXPECT_TRUE(arranges(OF_X(squeeze(reshape(x, {1, 6, 1}), 0)), {6, 1}, same));
  EXPECT_TRUE(computes(OF_X(reshape(x, {3, -1})), zeros({0, 2}), {3, 0}, {}));
  EXPECT_TRUE(computes(OF_X(reshape(x, {})), ones({1, 1}), {}, {1}));
}

TEST_P(Manipulation, MovesAxes) {
  EXPECT_TRUE(arranges(matrix_transpose, {3, 2}, {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(arranges(OF_X(reshape(permute_dims(x, {-1, 0}), {2, 3})), {2, 3}, {0, 3, 1, 4, 2, 5}));
  const Values rotated{0, 2, 4, 6, 1, 3, 5, 7};
  EXPECT_TRUE(computes(OF_X(permute_dims(x, {2, 0, 1})), counting({2, 2, 2}), {2, 2, 2}, rotated));
  EXPECT_TRUE(computes(OF_X(moveaxis(x, -1, 0)), counting({2, 2, 2}), {2, 2, 2}, rotated));
  EXPECT_EQ(moveaxis(ones({2, 3, 4, 5}), {0, 1}, {-1, 0}).shape(), (Shape{3, 4, 5, 2}));
}

TEST_P(Manipulation, FlipsAndRolls) {
  EXPECT_TRUE(arranges(OF_X(flip(x)), {2, 3}, {5, 4, 3, 2, 1, 0}));
  EXPECT_TRUE(arranges(OF_X(flip(x, {.axis = 1})), {2, 3}, {2, 1, 0, 5, 4, 3}));
  EXPECT_TRUE(arranges(OF_X(roll(x, 1)), {2, 3}, {5, 0, 1, 2, 3, 4}));
  EXPECT_TRUE(arranges(OF_X(roll(x, -4, {.axis = 1})), {2, 3}, {1, 2, 0, 4, 5, 3}));
  EXPECT_TRUE(arranges(OF_X(roll(x, {1, 1}, {.axis = {0, 1}})), {2, 3}, {5, 3, 4, 2, 0, 1}));
  EXPECT_TRUE(maps(OF_X(roll(flip(x), 2)), zeros({0}), {}));
}

TEST_P(Manipulation, Repeats) {
  EXPECT_TRUE(
      arranges(OF_X(broadcast_to(x(all, slice(0, 1)), {2, 2, 2})), {2, 2, 2}, {0, 0, 3, 3, 0, 0, 3, 3}));
  EXPECT_TRUE(arranges(OF_X(repeat(x, 2)), {12}, {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5}));
  EXPECT_TRUE(arranges(OF_X(repeat(x, 2, {.axis = 0})), {4, 3}, {0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5}));
  const Tensor counts = asarray({2, 0, 1});
  EXPECT_TRUE(arranges(OF_X(repeat(x, counts, {.axis = 1})), {2, 3}, {0, 0, 2, 3, 3, 5}));
  EXPECT_TRUE(arranges(OF_X(tile(x, {2})), {2, 6}, {0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5}));
  EXPECT_TRUE(arranges(OF_X(tile(x, {2, 1, 1})), {2, 2, 3}, {0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5}));
}

TEST_P(Manipulation, JoinsAndSplits) {
  EXPECT_TRUE(
      arranges(OF_X(concat({x, -x(all, slice(0, 1))}, {.axis = 1})), {2, 4}, {0, 1, 2, 0, 3, 4, 5, -3}));
  EXPECT_TRUE(arranges(OF_X(concat({x(1), zeros({0}), x}, {.axis = std::nullopt})), {9},
                       {3, 4, 5, 0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(arranges(OF_X(stack(unstack(x), {.axis = 1})), {3, 2}, {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(close(concat({asarray({true}), asarray({2}), asarray({0.5})}), asarray({1, 2, 0.5})));
  EXPECT_TRUE(arranges(OF_X(split(x, 3, {.axis = 1})[1]), {2, 1}, {1, 4}));
  EXPECT_TRUE(arranges(OF_X(split(x, {1}, {.axis = 1}).at(1)), {2, 2}, {1, 2, 4, 5}));
  EXPECT_TRUE(close(concat({asarray({true}), asarray({false})}), asarray({true, false})));
}

TEST_P(Manipulation, JoinsAndSplitsManyParts) {
  const Unary reversed = [](const Tensor& x) {
    Tensors parts = unstack(x);
    std::ranges::reverse(parts);
    return stack(parts);
  };
  Values expected = values_of(counting({70}));
  std::ranges::reverse(expected);
  EXPECT_TRUE(maps(reversed, counting({70}), expected));
  EXPECT_TRUE(differentiates(reversed, sample({10})));
  EXPECT_TRUE(differentiates(OF_X(unstack(x)[3]), sample({10})));
}

TEST_P(Manipulation, PadsAsNumPyDoes) {
  const auto padded = [](const PadOptions& options) {
    return Unary([=](const Tensor& x) { return pad(x(1), {{4, 2}}, options); });
  };
  EXPECT_TRUE(arranges(padded({}), {9}, {0, 0, 0, 0, 3, 4, 5, 0, 0}));
  EXPECT_TRUE(arranges(padded({.constant_values = 9}), {9}, {9, 9, 9, 9, 3, 4, 5, 9, 9}));
  EXPECT_TRUE(arranges(padded({.mode = "edge"}), {9}, {3, 3, 3, 3, 3, 4, 5, 5, 5}));
  EXPECT_TRUE(arranges(padded({.mode = "reflect"}), {9}, {3, 4, 5, 4, 3, 4, 5, 4, 3}));
  EXPECT_TRUE(arranges(padded({.mode = "symmetric"}), {9}, {5, 5, 4, 3, 3, 4, 5, 5, 4}));
  EXPECT_TRUE(arranges(padded({.mode = "wrap"}), {9}, {5, 3, 4, 5, 3, 4, 5, 3, 4}));
  EXPECT_TRUE(arranges(OF_X(pad(x, {{1, 0}, {0, 1}})), {3, 4}, {0, 0, 0, 0, 0, 1, 2, 0, 3, 4, 5, 0}));
  EXPECT_TRUE(computes(OF_X(pad(x, {{1, 1}}, {.constant_values = 2})), zeros({0}), {2}, {2, 2}));
}

TEST(ManipulationErrors, NameTheCallAndTheCause) {
  const Tensor x = ones({2, 3});
  EXPECT_RAISES(ShapeError, reshape(x, {4, -1}), "reshape", "(2, 3)", "(4, -1)");
  EXPECT_RAISES(ShapeError, reshape(x, {-1, -1}), "only one");
  EXPECT_RAISES(ShapeError, reshape(zeros({0}), {0, -1}), "any size");
  EXPECT_RAISES(ShapeError, squeeze(x, 0), "squeeze", "axis 0", "(2, 3)");
  EXPECT_RAISES(IndexError, expand_dims(x, {.axis = 3}), "expand_dims", "from -3 to 2");
  EXPECT_RAISES(ShapeError, permute_dims(x, {0, 0}), "permute_dims", "repeated");
  EXPECT_RAISES(ShapeError, broadcast_to(x, {3}), "broadcast_to", "(2, 3)", "(3,)");
  EXPECT_RAISES(ShapeError, concat({x, ones({2, 4})}), "concat", "(2, 3)", "tensor 1", "(2, 4)");
  EXPECT_RAISES(ShapeError, stack({x, ones({3})}), "stack", "(3,)");
  EXPECT_RAISES(ValueError, concat({}), "concat", "at least one");
  EXPECT_RAISES(ValueError, repeat(x, -1), "repeat", "-1");
  EXPECT_RAISES(ValueError, pad(x, {{-1, 0}}), "pad", "slice");
  EXPECT_RAISES(ValueError, pad(x, {{1, 1}}, {.mode = "mirror"}), "mirror", "reflect");
}

}  // namespace
}  // namespace weft::testing
