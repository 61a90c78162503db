#include <random>

#include "ops/checks.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Indexing);

/// Checks a read of a (2, 3, 4) tensor against NumPy's flat positions, and both updates against a plain loop
/// over those.
Result selects(const std::vector<Index>& indices, const Shape& shape, const Values& positions) {
  const Tensors operands{counting({2, 3, 4}), counting(shape) + 100};
  Values set = values_of(operands[0]);
  Values added = set;
  for (size_t i = 0; i < positions.size(); ++i) {
    set[static_cast<size_t>(positions[i])] = 100.0 + static_cast<double>(i);
    added[static_cast<size_t>(positions[i])] += 100.0 + static_cast<double>(i);
  }
  if (Result r = computes(OF_T(subscript(t[0], indices)), operands, shape, positions); !r)
    return r << " (read)";
  if (Result r = computes(OF_T(IndexedUpdate(t[0], indices).set(t[1])), operands, {2, 3, 4}, set); !r)
    return r << " (set)";
  return computes(OF_T(IndexedUpdate(t[0], indices).add(t[1])), operands, {2, 3, 4}, added) << " (add)";
}

TEST_P(Indexing, NumbersSlicesAndNewAxes) {
  EXPECT_TRUE(selects({1, -1, 2}, {}, {22}));
  EXPECT_TRUE(selects({0, 1}, {4}, {4, 5, 6, 7}));
  EXPECT_TRUE(selects({ellipsis, -1}, {2, 3}, {3, 7, 11, 15, 19, 23}));
  EXPECT_TRUE(selects({all, newaxis, 0, slice(1, {}, 2)}, {2, 1, 2}, {1, 3, 13, 15}));
  EXPECT_TRUE(selects({slice({}, {}, -1), slice(-1, 0, -2), slice(-100, 2)}, {2, 1, 2}, {20, 21, 8, 9}));
  EXPECT_TRUE(selects({slice(2, 1)}, {0, 3, 4}, {}));
  EXPECT_TRUE(selects({0, 0, slice({}, {}, INT64_MIN)}, {1}, {3}));
}

TEST_P(Indexing, RandomSlicesFollowPython) {
  std::mt19937 generator(2);
  for (int trial = 0; trial < 25; ++trial) {
    const auto bound = [&] { return static_cast<int64_t>(generator() % 13) - 6; };
    const int64_t start = bound(), stop = bound(), step = (start < stop ? 1 : -1) * (1 + trial % 3);
    const auto place = [&](int64_t i) {
      return std::clamp<int64_t>(i < 0 ? i + 4 : i, step > 0 ? 0 : -1, step > 0 ? 4 : 3);
    };
    Values positions;
    for (int64_t i = place(start); step > 0 ? i < place(stop) : i > place(stop); i += step)
      positions.push_back(static_cast<double>(i));
    EXPECT_TRUE(selects({0, 0, slice(start, stop, step)}, {std::ssize(positions)}, positions))
        << start << ':' << stop << ':' << step;
  }
}

TEST_P(Indexing, TensorsOfPositions) {
  const Tensor pair = asarray({-1, 0});
  const Tensor column = asarray({1, 1}, Shape{2, 1}, {.dtype = int32});
  EXPECT_TRUE(selects({1, pair}, {2, 4}, {20, 21, 22, 23, 12, 13, 14, 15}));
  EXPECT_TRUE(selects({pair, pair, pair}, {2}, {23, 0}));
  EXPECT_TRUE(selects({all, column, pair}, {2, 2, 2}, {7, 4, 7, 4, 19, 16, 19, 16}));
  EXPECT_TRUE(selects({all, asarray(2), slice(0, 2)}, {2, 2}, {8, 9, 20, 21}));
  EXPECT_TRUE(selects({zeros({0}, {.dtype = int64})}, {0, 3, 4}, {}));
  // Indices that pick, with a slice between them, put their axes first.
  EXPECT_TRUE(selects({pair, all, pair}, {2, 3}, {15, 19, 23, 0, 4, 8}));
  EXPECT_TRUE(selects({1, all, pair}, {2, 3}, {15, 19, 23, 12, 16, 20}));
  EXPECT_TRUE(selects({all, pair, newaxis, 1}, {2, 2, 1}, {9, 21, 1, 13}));
}

TEST_P(Indexing, Masks) {
  EXPECT_TRUE(
      selects({asarray({{true, false, false}, {false, false, true}}), slice(2, {})}, {2, 2}, {2, 3, 22, 23}));
  EXPECT_TRUE(selects({0, all, asarray({false, true, false, true})}, {2, 3}, {1, 5, 9, 3, 7, 11}));
  EXPECT_TRUE(selects({0, 0, asarray(true)}, {1, 4}, {0, 1, 2, 3}));
  EXPECT_TRUE(selects({asarray(false)}, {0, 2, 3, 4}, {}));
  const Tensor v = asarray({-1.0, 2.0, 3.0});
  EXPECT_TRUE(close(slope(OF_X(square(x(x > 0))))(v), {0, 4, 6}));
  EXPECT_TRUE(maps(OF_X(x.at(x > 0).set(0)), v, {-1, 0, 0}));
  EXPECT_TRUE(close(stack(nonzero(asarray({{0, 3}, {4, 0}}))), asarray({{0, 1}, {1, 0}})));
  EXPECT_RAISES(ValueError, compile(OF_X(x(x > 0)))(v), "depends on the values", "where");
}

TEST_P(Indexing, RepeatsAddUpAndTheLastSetWins) {
  const Tensor places = asarray({1, 1, 0, 1});
  const Tensor v = asarray({1, 2, 4, 8});
  for (const DType dtype : {uint8, int32, int64, float16, float32}) {
    EXPECT_TRUE(computes(OF_X(zeros({3}, {.dtype = dtype}).at(places).add(x)), v, {3}, {4, 11, 0}));
    EXPECT_TRUE(computes(OF_X(zeros({3}, {.dtype = dtype}).at(places).set(x)), v, {3}, {4, 8, 0}));
    EXPECT_TRUE(computes(OF_X(full({3}, 3, {.dtype = dtype}).at(places).max(x)), v, {3}, {4, 8, 3}));
    EXPECT_TRUE(computes(OF_X(full({3}, 3, {.dtype = dtype}).at(places).min(x)), v, {3}, {3, 1, 3}));
  }
  EXPECT_TRUE(
      maps(OF_X(x.at(zeros({3000}, {.dtype = int64})).add(1)), zeros({1}, {.dtype = float16}), {3000}));
  EXPECT_TRUE(maps(OF_X(x.at(all, slice(1, {})).set(asarray({7, 8}))), counting({2, 3}), {0, 7, 8, 3, 7, 8}));
}

TEST_P(Indexing, Take) {
  const Tensor picks = asarray({{2, -3}, {1, 1}});
  const Tensor v = counting({2, 3});
  EXPECT_TRUE(computes(OF_X(take(x(1), picks)), v, {2, 2}, {5, 3, 4, 4}));
  EXPECT_TRUE(computes(OF_X(take(x, picks(0), {.axis = 1})), v, {2, 2}, {2, 0, 5, 3}));
  EXPECT_TRUE(computes(OF_X(take_along_axis(x, picks)), v, {2, 2}, {2, 0, 4, 4}));
  EXPECT_TRUE(computes(OF_X(take_along_axis(x(slice(1, 2)), picks)), v, {2, 2}, {5, 3, 4, 4}));
  EXPECT_TRUE(differentiates(OF_X(take_along_axis(x, picks)), sample({2, 3})));
}

TEST_P(Indexing, HasGradients) {
  const Tensor repeated = asarray({2, 0, 2});
  const std::vector<std::vector<Index>> cases{
      {1, slice(1, {})}, {slice({}, {}, -2)}, {repeated}, {slice(1, {}), repeated}, {repeated, repeated}};
  for (const std::vector<Index>& indices : cases) {
    const Tensor v = sample({3, 3});
    const Tensors operands{v, sample(subscript(v, indices).shape(), 1)};
    EXPECT_TRUE(differentiates(OF_X(subscript(x, indices)), v));
    EXPECT_TRUE(differentiates(OF_T(IndexedUpdate(t[0], indices).set(t[1])), operands));
    EXPECT_TRUE(differentiates(OF_T(IndexedUpdate(t[0], indices).add(t[1])), operands));
    EXPECT_TRUE(differentiates(OF_T(IndexedUpdate(t[0], indices).set(t[1])), {v, sample({})}));
  }
}

TEST_P(Indexing, APositionOutOfRangeIsAnErrorThatChangesNothing) {
  const Variable v(ones({3}));
  const Tensor bad = asarray({0, 17});
  EXPECT_RAISES(IndexError, take(v, bad), "17", "3");
  EXPECT_RAISES(IndexError, take(v, -bad), "-17");
  EXPECT_RAISES(IndexError, take(ones({1}), bad), "17");
  EXPECT_RAISES(IndexError, take_along_axis(v, bad), "17");
  EXPECT_RAISES(IndexError, v.value().at(bad).set(0), "17");
  EXPECT_RAISES(IndexError, compile(OF_X(take(v, x)))(bad), "17");
  const auto step = compile([&](const Tensor& places) { v.assign(v.value().at(places).add(1)); });
  EXPECT_RAISES(IndexError, step(bad), "17");
  step(asarray({0, 2}));
  EXPECT_TRUE(close(v, {2, 1, 2}));
}

TEST(IndexingErrors, NameTheCallAndTheCause) {
  const Tensor x = ones({2, 3});
  EXPECT_RAISES(IndexError, x(0, 3), "3 is out of range", "axis 1", "(2, 3)");
  EXPECT_RAISES(IndexError, x(0, 0, 0), "too many", "(2, 3)");
  EXPECT_RAISES(IndexError, x(ellipsis, ellipsis), "one ellipsis");
  EXPECT_RAISES(IndexError, x(asarray({true})), "mask", "(1,)", "(2, 3)");
  EXPECT_RAISES(IndexError, take(zeros({0}), asarray({0})), "take", "(0,)");
  EXPECT_RAISES(ValueError, x(slice(0, 1, 0)), "step");
  EXPECT_RAISES(TypeError, x(ones({1})), "integer", "float32");
  EXPECT_RAISES(ShapeError, take(x, asarray({0})), "take", "give an axis");
  EXPECT_RAISES(ShapeError, x.at(0).set(ones({2})), "at.set", "(2,)", "(3,)");
  EXPECT_RAISES(TypeError, arange(3).at(0).set(0.5), "at.set", "int64");
}

}  // namespace
}  // namespace weft::testing
