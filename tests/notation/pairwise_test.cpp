// Large reductions over pairs, which a GPU runs through tiles in shared memory, against plain loops.
#include <gmock/gmock.h>

#include "backends/registry.hpp"
#include "notation/support.hpp"
#include "weft/derivatives.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Pairwise);

using Values = std::vector<double>;

// Multiples of 1/8, so that ties are common and sums are exact.
Tensor eighths(const Shape& shape, unsigned seed, DType dtype = float32) {
  return astype(round(8 * sample(shape, seed)) / 8, dtype);
}

// Enough terms for every multiprocessor to get shared tiles, on a card or on the emulator.
int64_t rows_for(Device device, int64_t columns, int64_t depth) {
  return std::max(backend_for(device).multiprocessors(), 2) * int64_t{1'050'000} / (columns * depth) + 1;
}

struct Term {
  double value, by_a, by_b;
};
struct Kind {
  const char* text;
  bool takes_maximum;
  Term (*term)(double a, double b);
};

double sign_of(double x) { return (x > 0 ? 1 : 0) - (x < 0 ? 1 : 0); }

const std::array<Kind, 4> kinds{{
    {"y[i,j] := abs(A[i,k] - B[j,k])", false,
     [](double a, double b) { return Term{std::abs(a - b), sign_of(a - b), sign_of(b - a)}; }},
    {"y[i,j] := max(k: A[i,k] + B[j,k])", true, [](double a, double b) { return Term{a + b, 1, 1}; }},
    {"y[i,j] := (2 * A[i,k] - B[j,k])^2", false,
     [](double a, double b) { return Term{(2 * a - b) * (2 * a - b), 8 * a - 4 * b, 2 * b - 4 * a}; }},
    {"y[i,j] := max(k: abs(A[i,k] - B[j,k]))", true,
     [](double a, double b) { return Term{std::abs(a - b), sign_of(a - b), sign_of(b - a)}; }},
}};

// The rows of A and of the cotangent repeat, which keeps the plain loops short on a large card.
constexpr int64_t period = 37;

Tensor repeated(const Tensor& some, int64_t rows) {
  return formula("y[i,k] := x[mod(i), k] where i in 0:n", {{"x", some}, {"n", rows}});
}

// The results and both gradients, one after the other, from one period of A and of the cotangent.
Values by_loops(const Kind& kind, const Values& a, const Values& b, const Values& g, size_t rows) {
  const size_t depth = a.size() / period, columns = g.size() / period;
  Values y, da(a.size()), db(b.size());
  std::vector<Term> terms(depth);
  for (size_t i = 0; i < a.size(); i += depth) {
    const auto copies = static_cast<double>(ceil_div(rows - i / depth, period));
    for (size_t j = 0; j < b.size(); j += depth) {
      double total = 0, peak = -INFINITY, winners = 0;
      for (size_t k = 0; k < depth; ++k) {
        terms[k] = kind.term(a[i + k], b[j + k]);
        total += terms[k].value;
        peak = std::max(peak, terms[k].value);
      }
      for (const Term& term : terms) winners += term.value == peak ? 1 : 0;
      for (size_t k = 0; k < depth; ++k) {
        if (kind.takes_maximum && terms[k].value < peak) continue;
        const double share = g[y.size()] / (kind.takes_maximum ? winners : 1);
        da[i + k] += share * terms[k].by_a;
        db[j + k] += copies * share * terms[k].by_b;
      }
      y.push_back(kind.takes_maximum ? peak : total);
    }
  }
  Values all;
  for (size_t i = 0; i < rows * columns; ++i) all.push_back(y[i % y.size()]);
  for (size_t i = 0; i < rows * depth; ++i) all.push_back(da[i % da.size()]);
  all.insert(all.end(), db.begin(), db.end());
  return all;
}

Tensor with_gradients(const char* text, const Tensor& a, const Tensor& b, const Tensor& g) {
  const auto [y, pull_back] =
      vjp([&](const Tensor& p, const Tensor& q) { return formula(text, {{"A", p}, {"B", q}}); }, a, b);
  const auto [da, db] = pull_back(g);
  return concat({reshape(y, {-1}), reshape(da, {-1}), reshape(db, {-1})});
}

TEST_P(Pairwise, ResultsAndGradientsMatchPlainLoops) {
  struct Case {
    size_t kind;
    int64_t columns, depth, row_multiple;
    DType dtype;
  };
  for (const Case& c : {Case{0, 256, 64, 128, float32}, Case{1, 251, 123, 1, float32},
                        Case{2, 252, 60, 4, float16}, Case{3, 128, 127, 4, float64}}) {
    const Kind& kind = kinds.at(c.kind);
    const int64_t rows = round_up(rows_for(device(), c.columns, c.depth), c.row_multiple);
    const Tensor a = eighths({period, c.depth}, 1, c.dtype), b = eighths({c.columns, c.depth}, 2, c.dtype);
    const Tensor g = eighths({period, c.columns}, 3, c.dtype);
    const Tensor all_a = repeated(a, rows), all_g = repeated(g, rows);
    const auto all = [&] { return with_gradients(kind.text, all_a, b, all_g); };
    const Values expected =
        by_loops(kind, a.to_vector<double>(), b.to_vector<double>(), g.to_vector<double>(), rows);
    EXPECT_TRUE(gives(all, expected, c.dtype == float16 ? 1e-3 : 1e-4)) << kind.text;
    if (GetParam() == "cuda") {
      EXPECT_THAT(compile(all).explain({.stage = "kernel"}), ::testing::HasSubstr("through shared memory"))
          << kind.text;
    }
  }
}

TEST_P(Pairwise, SumsOverBothSidesShareOnePass) {
  struct Case {
    int64_t batch, columns, depth;
    DType dtype;
  };
  for (const Case& c : {Case{1, 1024, 3, float32}, Case{3, 131, 2, float64}, Case{2, 300, 5, float32}}) {
    const int64_t rows = rows_for(device(), c.batch * c.columns, 6) + 150;
    const auto gradients = [&] {
      const auto kernel_sum = [](const Tensor& a, const Tensor& b, const Tensor& w) {
        return formula("y[n,i] := sum(j: w[n,j] * exp(-sum(k: (A[n,i,k] - B[n,j,k])^2)))",
                       {{"A", a}, {"B", b}, {"w", w}});
      };
      const auto [y, pull_back] =
          vjp(kernel_sum, eighths({c.batch, rows, c.depth}, 1, c.dtype),
              eighths({c.batch, c.columns, c.depth}, 2, c.dtype), eighths({c.batch, c.columns}, 3, c.dtype));
      const auto [da, db, dw] = pull_back(y / c.columns);
      return concat({reshape(da, {-1}), reshape(db, {-1}), reshape(dw, {-1})});
    };
    set_default_device("cpu");
    const Values expected = gradients().to_vector<double>();
    set_default_device(device());
    EXPECT_TRUE(gives(gradients, expected, 1e-3)) << c.columns;
    if (GetParam() != "cpu") {
      EXPECT_THAT(compile(gradients).explain({.stage = "plan"}), ::testing::HasSubstr("pair_sums"))
          << c.columns;
    }
  }
}

TEST_P(Pairwise, BatchesShiftsAndInfinitiesMatchTheCpu) {
  const int64_t rows = rows_for(device(), 3 * 125, 70);
  const auto run = [&] {
    const Tensor a = eighths({rows, 3, 70}, 1), b = eighths({3, 70, 125}, 2);
    const Tensor masked = where(a < -0.9, -INFINITY, a);
    return concat({reshape(with_gradients("y[i,b,j] := logsumexp(k: A[i,b,k] + B[b,pad(k-1),j])", masked, b,
                                          eighths({rows, 3, 125}, 3)),
                           {-1}),
                   reshape(formula("y[b,j,i] := min(k: where(k < j, A[i,b,k] * w[k], 1) - B[b,k,j]) + i",
                                   {{"A", a}, {"B", b}, {"w", eighths({70}, 4)}}),
                           {-1})});
  };
  set_default_device("cpu");
  const Values expected = run().to_vector<double>();
  set_default_device(device());
  EXPECT_TRUE(gives(run, expected, 1e-3));
}

TEST_P(Pairwise, TheSlopeOfADistanceIsExactAtTheEndsOfTheRange) {
  constexpr float inf = std::numeric_limits<float>::infinity(), least = std::numeric_limits<float>::min();
  const Tensor a = asarray(std::vector<float>{inf, inf, NAN, 1.5F * least, 0, -3e38F}, {1, 6});
  const Tensor b = asarray(std::vector<float>{inf, -inf, 1, least, -0.0F, 3e38F}, {1, 6});
  EXPECT_TRUE(gives([&] { return with_gradients(kinds[0].text, a, b, ones({1, 1})); },
                    {NAN, 0, 1, 0, 1, 0, -1, 0, -1, 0, -1, 0, 1}));
}

TEST_P(Pairwise, AChamferDistanceAndItsGradientMatchPlainLoops) {
  constexpr size_t n = 900, m = 700;
  const Tensor a = sample({n, 3}, 1, float32), b = sample({m, 3}, 2, float32);
  Values points = concat({a, b}).to_vector<double>(), expected(1 + points.size());
  for (size_t i = 0; i < n + m; ++i) {
    std::pair<double, size_t> nearest{INFINITY, 0};
    for (size_t j = i < n ? n : 0; j < (i < n ? n + m : n); ++j) {
      const auto along = [&](size_t k) { return points[3 * i + k] - points[3 * j + k]; };
      nearest = std::min(nearest, {std::hypot(along(0), along(1), along(2)), j});
    }
    for (size_t k = 0; k < 3; ++k) {
      const double difference = points[3 * i + k] - points[3 * nearest.second + k];
      expected[0] += difference * difference;
      expected[1 + 3 * i + k] += 2 * difference;
      expected[1 + 3 * nearest.second + k] -= 2 * difference;
    }
  }
  const char* text =
      "s := sum(i: min(j: sum(k: (A[i,k] - B[j,k])^2))) + sum(j: min(i: sum(k: (A[i,k] - B[j,k])^2)))";
  EXPECT_TRUE(gives([&] { return with_gradients(text, a, b, ones({})); }, expected));
}

}  // namespace
}  // namespace weft::testing
