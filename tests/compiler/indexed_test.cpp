// Sorts, running sums, sums by index and updates in place, at sizes that reach their own kernels, against
// plain loops.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "compiler/random_program.hpp"
#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::testing {
namespace indexed {

using Numbers = std::vector<double>;
using Positions = std::vector<int64_t>;

WEFT_DEVICE_SUITE(Indexed);

// Whole numbers, so that sums are exact in any order.
Numbers whole_numbers(int64_t count, int64_t limit, unsigned seed) {
  std::mt19937_64 generator(seed);
  Numbers numbers(count);
  for (double& number : numbers)
    number = static_cast<double>(static_cast<int64_t>(generator() % (2 * limit + 1)) - limit);
  return numbers;
}

// A few rows take most of the entries, and many take none.
Positions skewed_rows(int64_t count, int64_t height, unsigned seed) {
  std::mt19937_64 generator(seed);
  Positions rows(count);
  for (int64_t& row : rows)
    row = static_cast<int64_t>(generator() % (generator() % 3 == 0 ? height : 2)) * 7 % height;
  return rows;
}

Tensor tensor_of(const Numbers& numbers, const Shape& shape, DType dtype = float32) {
  return reshape(asarray(numbers, {.dtype = dtype}), shape);
}

Positions stable_order(const Numbers& keys, int64_t length, bool descending) {
  const auto is_less = [](double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  Positions order(keys.size());
  for (int64_t first = 0; first < std::ssize(keys); first += length) {
    const std::span row(order.begin() + first, length);
    std::iota(row.begin(), row.end(), 0);
    std::ranges::stable_sort(row, [&](int64_t i, int64_t j) {
      return descending ? is_less(keys[first + j], keys[first + i])
                        : is_less(keys[first + i], keys[first + j]);
    });
  }
  return order;
}

TEST_P(Indexed, SortsAreStableInEveryType) {
  const std::tuple<Shape, DType, int64_t, bool> cases[] = {
      {{2, 4100}, float32, 1000, false}, {{1, 3900}, int64, int64_t{1} << 40, true},
      {{41, 50}, float32, 9, true},      {{3, 700}, bfloat16, 100, false},
      {{1, 1500}, float16, 1000, true},  {{2, 900}, int32, 1 << 30, false}};
  for (const auto& [shape, dtype, limit, descending] : cases) {
    Numbers keys = whole_numbers(element_count(shape), limit, 1);
    const Numbers special{NAN, -0.0, 0.0, -INFINITY, INFINITY, -NAN, -0.0, 0.25};
    for (size_t i = 0; i < special.size() && is_floating(dtype); ++i) keys[5 * i] = special[i];
    EXPECT_EQ(argsort(tensor_of(keys, shape, dtype), {.descending = descending}).to_vector<int64_t>(),
              stable_order(keys, shape[1], descending))
        << to_string(dtype);
  }
}

TEST_P(Indexed, ALongRowsSortedValuesKeepTheSignsOfTheirZerosAndNans) {
  const Shape shape{2, 4100};
  Numbers keys = whole_numbers(element_count(shape), 1000, 1);
  for (size_t i = 0; i < 40; ++i) keys[5 * i] = std::copysign(i % 4 < 2 ? NAN : 0.0, i % 2 == 0 ? -1.0 : 1.0);
  for (const bool descending : {false, true}) {
    const std::vector<int64_t> order = stable_order(keys, shape[1], descending);
    const auto found = sort(tensor_of(keys, shape, float32), {.descending = descending}).to_vector<float>();
    for (int64_t i = 0; i < std::ssize(keys); ++i) {
      const auto expected = static_cast<float>(keys[i - i % shape[1] + order[i]]);
      ASSERT_EQ(std::bit_cast<uint32_t>(found[i]), std::bit_cast<uint32_t>(expected)) << i;
    }
  }
}

TEST_P(Indexed, RunningSumsAndTheirGradients) {
  for (const Shape& shape : {Shape{1, 40001, 1},
                             {130, 52, 1},
                             {2, 2300, 3},
                             {1, 1500, 8},
                             {3, 9, 200},
                             {1, 5, 4099},
                             {1, 2100, 260}}) {
    const Numbers x = whole_numbers(element_count(shape), 9, 2);
    Numbers forward = x, backward = x;
    for (int64_t i = 0, last = std::ssize(x) - 1; i <= last; ++i) {
      if (i / shape[2] % shape[1] == 0) continue;
      forward[i] += forward[i - shape[2]];
      backward[last - i] += backward[last - i + shape[2]];
    }
    const Tensors found = compile([](const Tensors& given) {
      const auto [sums, pull_back] =
          vjp([](const Tensors& y) { return Tensors{cumulative_sum(y[0], {.axis = 1})}; }, given);
      return Tensors{sums[0], std::get<0>(pull_back(given))[0]};
    })(Tensors{tensor_of(x, shape)});
    EXPECT_EQ(found[0].to_vector<double>(), forward) << shape[1];
    EXPECT_EQ(found[1].to_vector<double>(), backward) << shape[1];
  }
}

TEST_P(Indexed, RunningSumsOfManyPartsAreExactInWideTypes) {
  for (const Shape& shape : {Shape{600'001, 1}, {70'000, 16}}) {
    std::vector<int64_t> x(element_count(shape));
    for (int64_t i = 0; i < std::ssize(x); ++i) x[i] = (i * i % 1009 - 500) << 33 | i % 7;
    const Tensor given = reshape(asarray(x), shape);
    for (int64_t i = shape[1]; i < std::ssize(x); ++i) x[i] += x[i - shape[1]];
    EXPECT_TRUE(cumulative_sum(given, {.axis = 0}).to_vector<int64_t>() == x) << shape[1];
  }
}

TEST_P(Indexed, TheFirstExtremeOfARowTakesItsGradient) {
  constexpr int64_t count = 5000, height = 300, width = 2;
  const Positions rows = skewed_rows(count, height, 3);
  Numbers updates = whole_numbers(count * width, 40, 4);
  updates[4001] = NAN;
  for (const bool largest : {true, false}) {
    Numbers extremes(height * width, largest ? -1000 : 1000), shares(updates.size());
    Positions winners(extremes.size(), -1);
    for (int64_t i = 0; i < count * width; ++i) {
      const int64_t place = rows[i / width] * width + i % width;
      if (std::isnan(extremes[place]) ||
          (largest ? updates[i] <= extremes[place] : updates[i] >= extremes[place]))
        continue;
      extremes[place] = updates[i];
      winners[place] = i;
    }
    for (const int64_t winner : winners) shares[std::max<int64_t>(winner, 0)] += winner >= 0 ? 1 : 0;
    const Tensors found = compile([&](const Tensors& given) {
      const auto [y, pull_back] = vjp(
          [&](const Tensor& x) {
            const Tensor start = full({height, width}, largest ? -1000.0 : 1000.0, {.dtype = float32});
            return largest ? start.at(given[1]).max(x) : start.at(given[1]).min(x);
          },
          given[0]);
      return Tensors{y, std::get<0>(pull_back(ones_like(y)))};
    })(Tensors{tensor_of(updates, {count, width}), asarray(rows)});
    EXPECT_TRUE(std::ranges::equal(found[0].to_vector<double>(), extremes, [](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    }));
    EXPECT_EQ(found[1].to_vector<double>(), shares);
  }
}

TEST_P(Indexed, MessagesAreSummedAlongEdgesOfAnyDistribution) {
  const auto pass = compile([](const Tensors& x) { return Tensors{x[0].at(x[1]).add(x[0](x[2]) * x[3])}; });
  // The last has few entries for its height, and so is added in place.
  for (const auto& [count, height, width] :
       {std::tuple(5000, 300, 8), {700, 50, 1}, {90, 400, 3}, {300, 5000, 4}}) {
    const Numbers x = whole_numbers(int64_t{height} * width, 9, 3), weights = whole_numbers(count, 3, 4);
    const Positions to = skewed_rows(count, height, 5), from = skewed_rows(count, height, 6);
    Numbers expected = x;
    for (int64_t i = 0; i < int64_t{count} * width; ++i)
      expected[to[i / width] * width + i % width] +=
          x[from[i / width] * width + i % width] * weights[i / width];
    EXPECT_EQ(pass(Tensors{tensor_of(x, {height, width}), asarray(to), asarray(from),
                           tensor_of(weights, {count, 1})})[0]
                  .to_vector<double>(),
              expected)
        << count;
  }
}

// Each column names its own places in a large table, which therefore has no rows to gather.
TEST_P(Indexed, MessagesMayComeFromPlacesThatDependOnTheColumn) {
  constexpr int64_t count = 600, height = 40, width = 16, length = 40'000;
  const auto pass = compile([](const Tensors& x) {
    const Tensor column = arange(width);
    return Tensors{zeros({height, width}).at(x[1]).add(x[0](column, (x[2](all, newaxis) + column) % length))};
  });
  const Numbers table = whole_numbers(width * length, 9, 3);
  const Positions to = skewed_rows(count, height, 5), from = skewed_rows(count, length, 6);
  Numbers expected(height * width);
  for (int64_t i = 0; i < count * width; ++i)
    expected[to[i / width] * width + i % width] +=
        table[i % width * length + (from[i / width] + i % width) % length];
  EXPECT_EQ(
      pass(Tensors{tensor_of(table, {width, length}), asarray(to), asarray(from)})[0].to_vector<double>(),
      expected);
}

void check_last_updates(int64_t count, int64_t height, int64_t width) {
  const Numbers x = whole_numbers(height * width, 9, 7), updates = whole_numbers(count * width, 9, 8);
  const Positions rows = skewed_rows(count, height, 9);
  Numbers expected = x, of_matrix = x, of_updates(updates.size());
  for (int64_t i = count * width; i-- > 0;) {
    const int64_t place = rows[i / width] * width + i % width;
    if (std::find(rows.begin() + i / width + 1, rows.end(), rows[i / width]) != rows.end()) continue;
    expected[place] = updates[i];
    of_updates[i] = std::exchange(of_matrix[place], 0);
  }
  const Tensor positions = asarray(rows), matrix = tensor_of(x, {height, width});
  const auto [result, pull_back] =
      vjp([&](const Tensors& y) { return Tensors{y[0].at(positions).set(y[1])}; },
          Tensors{matrix, tensor_of(updates, {count, width})});
  const Tensors gradients = std::get<0>(pull_back(Tensors{matrix}));
  EXPECT_EQ(result[0].to_vector<double>(), expected);
  EXPECT_EQ(gradients[0].to_vector<double>(), of_matrix);
  EXPECT_EQ(gradients[1].to_vector<double>(), of_updates);
  EXPECT_EQ(matrix.to_vector<double>(), x);
}

TEST_P(Indexed, TheLastUpdateOfARowWinsAndTakesItsGradient) {
  check_last_updates(200, 6000, 4);
  check_last_updates(2000, 17000, 2);
}

// Updates and reads of old and new versions in a random order, of a Variable and of computed values.
TEST_P(Indexed, UpdatesInPlaceSpareEveryVersionThatIsStillRead) {
  const int64_t height = 8192;
  for (unsigned seed = 0; seed < (device().name() == "cpu" ? 200 : 6); ++seed) {
    const Numbers start = whole_numbers(2 * height, 9, seed);
    const auto play = [&](auto versions, const auto& read, const auto& write) {
      std::mt19937 generator(seed);
      for (int step = 0; step < 5; ++step) {
        const auto pick = [&] {
          return generator() % 2 == 0 ? versions.size() - 1 : generator() % versions.size();
        };
        const size_t source = pick(), target = pick();
        const auto from = static_cast<int64_t>(generator() % 3), to = static_cast<int64_t>(generator() % 3);
        versions.push_back(write(versions[target], to, read(versions[source], from), generator() % 2 == 0));
      }
      const size_t kept = generator() % versions.size();
      return std::pair(versions[kept], versions[generator() % 2 == 0 ? 6 : generator() % versions.size()]);
    };
    Numbers doubled = start;
    for (double& number : doubled) number *= 2;
    const auto [result, state] = play(
        std::vector{doubled, start},
        [](const Numbers& x, int64_t row) { return std::pair(x[2 * row] + 1, x[2 * row + 1] + 1); },
        [](Numbers x, int64_t row, std::pair<double, double> values, bool adds) {
          x[2 * row] = values.first + (adds ? x[2 * row] : 0);
          x[2 * row + 1] = values.second + (adds ? x[2 * row + 1] : 0);
          return x;
        });
    const Tensor first = tensor_of(start, {height, 2});
    const Variable variable(first);
    const Tensors found = compile([&](const Tensors& rows) {
      const auto [output, next] = play(
          Tensors{variable * 2, variable.value()},
          [&](const Tensor& x, int64_t row) { return x(rows[0](row)) + 1; },
          [&](const Tensor& x, int64_t row, const Tensor& values, bool adds) {
            return adds ? x.at(rows[0](row)).add(values) : x.at(row).set(values);
          });
      variable.assign(next);
      return Tensors{output};
    })(Tensors{arange(3)});
    EXPECT_EQ(found[0].to_vector<double>(), result) << seed;
    EXPECT_EQ(variable.value().to_vector<double>(), state) << seed;
    EXPECT_EQ(first.to_vector<double>(), start) << seed;
  }
}

TEST_P(Indexed, ABadRowLeavesAVariableAsItWas) {
  const Variable table(zeros({8192, 2}));
  const auto write = compile([&](const Tensors& rows) {
    table.assign(table.value().at(rows[0]).set(1.0));
    return Tensors{table.value()(rows[1])};
  });
  EXPECT_THROW(write(Tensors{asarray({3, 4}), asarray({9000})})[0].to_vector<double>(), IndexError);
  EXPECT_EQ(sum(table).item<double>(), 0);
  EXPECT_EQ(write(Tensors{asarray({3, 4}), asarray({4})})[0].to_vector<double>(), (Numbers{1, 1}));
}

TEST_P(Indexed, ALoopWritesAndReadsRowsWithoutCopyingItsArray) {
  const int64_t height = 20000;
  const Numbers x = whole_numbers(height, 9, 10);
  for (const int64_t steps : {1, 4, 7}) {
    const Positions rows = skewed_rows(steps, height, 11);
    Numbers written = x, slopes(height);
    double total = 0;
    for (const int64_t row : rows) {
      total += written[row] = written[row] + total + 1;
      slopes[row] += 2 * x[row];
    }
    const auto both = compile([](const Tensors& given) {
      const auto write = [](const Tensors& carry, const Tensor& row) {
        const Tensor value = carry[1](row) + carry[0] + 1;
        return std::tuple(Tensors{carry[0] + value, carry[1].at(row).set(value)}, std::tuple<>());
      };
      const auto read = [&](const Tensor& y) {
        const auto add = [&](const Tensor& sum, const Tensor& row) {
          return std::tuple(sum + square(y(row)), std::tuple<>());
        };
        return std::get<0>(scan(add, zeros({}), given[1]));
      };
      return Tensors{std::get<0>(scan(write, Tensors{zeros({}), given[0]}, given[1]))[1],
                     grad(read)(given[0])};
    });
    const Tensors inputs{tensor_of(x, {height}), asarray(rows)}, found = both(inputs);
    EXPECT_EQ(found[0].to_vector<double>(), written);
    EXPECT_EQ(found[1].to_vector<double>(), slopes);
    EXPECT_EQ(inputs[0].to_vector<double>(), x);
    // Only what makes each loop's array goes through all of it.
    const std::string plan = both.explain(inputs);
    size_t passes = 0;
    for (size_t at = 0; (at = plan.find("<20000", at + 1)) != std::string::npos;) ++passes;
    EXPECT_LE(passes, 3) << plan;
  }
}

TEST_P(Indexed, DepthwiseConvolutionsAndTheirGradients) {
  for (const auto& [side, taps, stride, dilation] : {std::tuple(14, 7, 1, 1), {16, 3, 2, 1}, {13, 3, 1, 2}}) {
    const auto with_gradients = [=](const Tensors& x) {
      const auto convolve = [&](const Tensors& y) {
        return Tensors{nn::functional::conv2d(
            y[0], y[1], {.stride = stride, .padding = taps / 2, .dilation = dilation, .groups = 16})};
      };
      const auto [y, pull_back] = vjp(convolve, x);
      const Tensors gradients = std::get<0>(pull_back(y));
      return Tensors{y[0], gradients[0], gradients[1]};
    };
    // The same as a convolution of one group, whose weights join no two channels.
    const Tensor image = noise({24, 16, side, side}, 1), weight = noise({16, 1, taps, taps}, 2) / taps;
    const Tensors found = compile(with_gradients)(Tensors{image, weight});
    const auto dense = [&](const Tensors& y) {
      const Tensor spread = y[1] * reshape(eye(16, {.device = "cpu"}), {16, 16, 1, 1});
      return Tensors{nn::functional::conv2d(y[0], spread,
                                            {.stride = stride, .padding = taps / 2, .dilation = dilation})};
    };
    const auto [expected, pull_back] = vjp(dense, Tensors{image.to("cpu"), weight.to("cpu")});
    const Tensors gradients = std::get<0>(pull_back(expected));
    EXPECT_TRUE(close(found[0], expected[0], 1e-4));
    EXPECT_TRUE(close(found[1], gradients[0], 1e-4));
    EXPECT_TRUE(close(found[2] / 1000, gradients[1] / 1000, 1e-4));
  }
}

TEST_P(Indexed, StatisticsOfGroupsWithChannelsLastAndTranspositions) {
  const auto f = [](const Tensors& x) {
    const Tensor groups = reshape(x[0], {4, 1024, 8, 12});
    return Tensors{groups - mean(groups, {.axis = {1, 3}, .keepdims = true}),
                   permute_dims(x[0], {0, 2, 1}) * 2};
  };
  const Tensor x = noise({4, 1024, 96}, 1);
  const Tensors found = compile(f)(Tensors{x});
  const Numbers values = x.to_vector<double>();
  Numbers means(32), centred(values.size()), turned(values.size());
  const auto group = [](size_t at) { return at / 96 / 1024 * 8 + at % 96 / 12; };
  for (size_t at = 0; at < values.size(); ++at) means[group(at)] += values[at] / (1024 * 12);
  for (size_t at = 0; at < values.size(); ++at) {
    centred[at] = values[at] - means[group(at)];
    turned[(at / 96 / 1024 * 96 + at % 96) * 1024 + at / 96 % 1024] = 2 * values[at];
  }
  const Numbers first = found[0].to_vector<double>();
  for (size_t at = 0; at < values.size(); ++at) ASSERT_NEAR(first[at], centred[at], 1e-5) << at;
  EXPECT_EQ(found[1].to_vector<double>(), turned);
}

}  // namespace indexed
}  // namespace weft::testing
