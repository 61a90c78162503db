#include <numeric>

#include "ir/sort.hpp"
#include "ops/checks.hpp"
#include "tensor/apply.hpp"
#include "weft/loops.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Sorting);

Values stable_order(const Values& keys, int64_t n, bool descending) {
  Values order;
  for (size_t first = 0; first < keys.size(); first += n) {
    std::vector<int> row(n);
    std::iota(row.begin(), row.end(), 0);
    std::ranges::stable_sort(row, [&](int i, int j) {
      const double a = keys[first + (descending ? j : i)], b = keys[first + (descending ? i : j)];
      return !std::isnan(a) && !(a >= b);
    });
    order.insert(order.end(), row.begin(), row.end());
  }
  return order;
}

TEST_P(Sorting, IsStableAtEveryLengthWithNanGreatest) {
  for (const Shape& shape :
       std::vector<Shape>{{1, 1}, {2, 2}, {3, 7}, {1, 128}, {1, 129}, {2, 300}, {250, 35}, {1, 9001}}) {
    const Tensor whole = round(astype(sample(shape, 5, -20, 20), float32));
    const Tensor keys = where(whole == 3, nan, whole);
    const bool descending = shape[1] % 3 == 0 || shape[1] == 7;
    const Values expected = stable_order(values_of(keys), shape[1], descending);
    EXPECT_TRUE(close(argsort(keys, {.descending = descending}), expected, 0)) << shape_text(shape);
    // The portable form too, which a back end with its own kernel would not run.
    const ir::Graph graph = ir::argsort_graph(detail::type_of(keys), descending);
    EXPECT_TRUE(
        gives([&] { return detail::replay(graph, {&keys, 1}, detail::placement_of(keys))[0]; }, expected, 0))
        << shape_text(shape);
  }
}

TEST_P(Sorting, SortsAnyAxisAndType) {
  for (const DType dtype : {uint8, int32, int64, float16, bfloat16, float64}) {
    const Tensor v = asarray({{3, 1, 2}, {0, 5, 2}}, {.dtype = dtype});
    EXPECT_TRUE(maps(OF_X(sort(x, {.descending = true})), v, {3, 2, 1, 5, 2, 0}));
    EXPECT_TRUE(maps(OF_X(argsort(x, {.axis = 0})), v, {1, 0, 0, 0, 1, 1}));
  }
  EXPECT_TRUE(maps(OF_X(argsort(x)), asarray({true, false, true}), {1, 0, 2}));
  EXPECT_TRUE(maps(OF_X(argsort(x)), asarray({INT64_MAX, INT64_MAX - 1}), {1, 0}));
  EXPECT_TRUE(maps(OF_X(argsort(x)), asarray({0.0, -0.0, -inf}), {2, 0, 1}));
  EXPECT_TRUE(maps(OF_X(sort(x)), zeros({2, 0}), {}));
  EXPECT_TRUE(differentiates(OF_X(sort(x, {.axis = 0})), sample({4, 2})));
}

TEST_P(Sorting, SearchsortedMatchesTheStandardLibrary) {
  for (const int64_t n : {0, 1, 2, 7, 8, 1000}) {
    Values keys = values_of(round(sample({n}, 6, 0, 20)));
    std::ranges::sort(keys);
    const Tensors operands{asarray(keys), counting({4, 6}) - 1};
    Values left, right;
    for (const double value : values_of(operands[1])) {
      left.push_back(static_cast<double>(std::ranges::lower_bound(keys, value) - keys.begin()));
      right.push_back(static_cast<double>(std::ranges::upper_bound(keys, value) - keys.begin()));
    }
    EXPECT_TRUE(computes(OF_T(searchsorted(t[0], t[1])), operands, {4, 6}, left, 0)) << n;
    EXPECT_TRUE(computes(OF_T(searchsorted(t[0], t[1], {.side = "right"})), operands, {4, 6}, right, 0)) << n;
  }
  EXPECT_TRUE(computes(OF_X(searchsorted(x, 2.5, {.sorter = argsort(x)})), asarray({3, 1, 2}), {}, {2}));
  EXPECT_TRUE(maps(OF_X(searchsorted(x, x)), asarray({1.0, inf, nan}), {0, 1, 2}));
}

TEST_P(Sorting, UniqueFindsEachValueOnce) {
  const UniqueAll found = unique_all(asarray({{3.0, 1.0, nan}, {3.0, nan, 3.0}}));
  EXPECT_TRUE(close(found.values, {1, 3, nan, nan}));
  EXPECT_TRUE(close(found.indices, {1, 0, 2, 4}));
  EXPECT_TRUE(close(found.inverse_indices, asarray({{1, 0, 2}, {1, 3, 1}})));
  EXPECT_TRUE(close(found.counts, {1, 3, 1, 1}));
  EXPECT_TRUE(close(unique_counts(asarray({7, 7})).counts, {2}));
  EXPECT_TRUE(close(unique_inverse(asarray(4)).inverse_indices, asarray(0)));
  EXPECT_EQ(unique_values(zeros({0})).shape(), Shape{0});
}

TEST_P(Sorting, TopKIsTheStartOfAStableSort) {
  for (const auto& [n, k] : std::vector<std::pair<int64_t, int64_t>>{{7, 3}, {200, 1}, {256, 2}, {403, 5}}) {
    const Tensor whole = round(astype(sample({2, n}, 7, -60, 60), float32));
    const Tensor keys = where(whole == 3, nan, whole);
    Values expected = stable_order(values_of(keys), n, true);
    expected.erase(expected.begin() + k, expected.begin() + n);
    expected.resize(2 * k);
    const int64_t count = k;
    EXPECT_TRUE(computes(OF_X(top_k(x, count).positions), keys, {2, k}, expected, 0)) << n;
  }
  EXPECT_TRUE(differentiates(OF_X(top_k(x, 2, {.axis = 0}).values), sample({4, 2})));
}

TEST_P(Sorting, AssociativeScanKeepsTheOrderOfItsArguments) {
  const auto digits = [](const Tensors& a, const Tensors& b) {
    return Tensors{a[0] * b[0], a[1] * b[0] + b[1]};
  };
  const auto number = [&](const Tensor& x, bool reverse) {
    return associative_scan(digits, Tensors{full_like(x, 10), x}, {.reverse = reverse})[1];
  };
  EXPECT_TRUE(maps(OF_X(number(x, false)), counting({5}) + 1, {1, 12, 123, 1234, 12345}));
  EXPECT_TRUE(maps(OF_X(number(x, true)), counting({4}) + 1, {4321, 432, 43, 4}));
  const auto times = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
  EXPECT_TRUE(differentiates(OF_X(associative_scan(times, x)), sample({3, 2, 2})));
  const auto total = [](const Tensor& a, const Tensor& b) { return sum(a + b); };
  EXPECT_RAISES(ShapeError, associative_scan(total, ones({4})), "associative_scan", "(2,)", "many elements");
  EXPECT_RAISES(ShapeError, associative_scan(digits, Tensors{ones({2}), ones({3})}), "(2,)", "(3,)");
}

TEST(SortingErrors, NameTheCallAndTheCause) {
  EXPECT_RAISES(ValueError, top_k(ones({2, 3}), 4), "top_k", "from 0 to 3", "it is 4");
  EXPECT_RAISES(ShapeError, sort(ones({2}), {.axis = 1}), "sort", "axis 1");
  EXPECT_RAISES(ShapeError, searchsorted(ones({2, 2}), 1), "searchsorted", "(2, 2)");
  EXPECT_RAISES(ValueError, searchsorted(ones({2}), 1, {.side = "up"}), "up", "left");
  EXPECT_RAISES(ValueError, compile(unique_values)(ones({2})), "unique_values", "outside compile");
}

}  // namespace
}  // namespace weft::testing
