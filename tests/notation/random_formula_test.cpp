// Random formulas, each made together with the plain loops that it stands for.
#include <fmt/format.h>

#include <array>

#include "notation/support.hpp"
#include "support/differences.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(RandomFormulas);

constexpr int64_t side = 5;
constexpr std::string_view names = "ijkl";

using Point = std::array<int64_t, names.size()>;

template <class Result>
struct Piece {
  std::string text;
  std::function<Result(const Point&)> at;
};

class Generator {
 public:
  Generator(unsigned seed, std::vector<double> x) : random_(seed), x_(std::move(x)) {
    for (int64_t& extent : extents) extent = 1 + pick(4);
  }

  // An expression in the first `bound` indices.
  Piece<double> value(int bound, int depth) {
    const int choice = depth == 0 ? 0 : pick(8);
    if (choice == 0) return element(bound);
    if (choice <= 3 && bound < std::ssize(names)) return reduction(bound, depth);
    const Piece<double> a = value(bound, depth - 1);
    if (choice == 4)
      return {fmt::format("sin({})", a.text), [=](const Point& p) { return std::sin(a.at(p)); }};
    const Piece<double> b = value(bound, depth - 1);
    const double sign = pick(2) == 0 ? 1 : -1;
    if (choice != 5)
      return {fmt::format("{} * {}", a.text, b.text), [=](const Point& p) { return a.at(p) * b.at(p); }};
    return {fmt::format("({} + {} * {})", a.text, sign, b.text),
            [=](const Point& p) { return a.at(p) + sign * b.at(p); }};
  }

  Point extents{};
  int reduced = 2;  // the indices below this are in use

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }

  // -1 stands for the padding.
  Piece<int64_t> subscript(int bound) {
    const int a = pick(bound), b = pick(bound), stride = pick(5) - 2, shift = pick(3);
    const std::string text = fmt::format("{} + {}*{} + {}", names[a], stride, names[b], shift);
    const auto at = [=](const Point& p) { return p[a] + stride * p[b] + shift; };
    switch (pick(7)) {
      case 0:
        return {"pad(" + text + ")", [=](const Point& p) { return at(p) < 0 || at(p) >= side ? -1 : at(p); }};
      case 1:
        return {"clamp(" + text + ")",
                [=](const Point& p) { return std::clamp<int64_t>(at(p), 0, side - 1); }};
      case 2: return {"mod(" + text + ")", [=](const Point& p) { return (at(p) + 4 * side) % side; }};
      case 3:
        return {fmt::format("({} + {}) // 2", names[a], names[b]),
                [=](const Point& p) { return (p[a] + p[b]) / 2; }};
      default: return {{names[a]}, [=](const Point& p) { return p[a]; }};
    }
  }

  Piece<double> element(int bound) {
    const Piece<int64_t> row = subscript(bound), column = subscript(bound);
    return {fmt::format("x[{}, {}]", row.text, column.text), [=, x = x_](const Point& p) {
              return row.at(p) < 0 || column.at(p) < 0 ? 0 : x[row.at(p) * side + column.at(p)];
            }};
  }

  Piece<double> reduction(int index, int depth) {
    reduced = std::max(reduced, index + 1);
    const Piece<double> body = value(index + 1, depth - 1);
    const std::string_view name =
        std::array{"sum", "sum", "mean", "prod", "max", "min", "logsumexp"}[pick(7)];
    const auto at = [=, extent = extents[index]](Point p) {
      double sum = 0, product = 1, exponentials = 0, high = -INFINITY, low = INFINITY;
      for (p[index] = 0; p[index] < extent; ++p[index]) {
        const double term = body.at(p);
        sum += term;
        product *= term;
        exponentials += std::exp(term);
        high = std::max(high, term);
        low = std::min(low, term);
      }
      if (name == "sum" || name == "mean") return name == "sum" ? sum : sum / static_cast<double>(extent);
      if (name == "max" || name == "min") return name == "max" ? high : low;
      return name == "prod" ? product : std::log(exponentials);
    };
    return {fmt::format("{}({}: {})", name, names[index], body.text), at};
  }

  std::mt19937 random_;
  std::vector<double> x_;
};

TEST_P(RandomFormulas, AgreeWithPlainLoopsAndDifferences) {
  const Tensor x = sample({side, side}, 1);
  for (unsigned seed = 0; seed < (GetParam() == "cpu" ? 150 : 12); ++seed) {
    Generator generator(seed, x.to_vector<double>());
    const Piece<double> value = generator.value(2, 4);
    const Point& extents = generator.extents;
    const bool shifts = seed % 3 == 0;
    std::string text = fmt::format("y[{}] := {} where ", shifts ? "2*i + j" : "i, j", value.text);
    for (int i = 0; i < generator.reduced; ++i)
      text += fmt::format("{}{} in 0:{}", i > 0 ? ", " : "", names[i], extents[i]);

    const int64_t stride = shifts ? 2 : extents[1];
    std::vector<double> expected((extents[0] - 1) * stride + extents[1]);
    for (int64_t i = 0; i < extents[0]; ++i) {
      for (int64_t j = 0; j < extents[1]; ++j) expected[i * stride + j] += value.at({i, j});
    }
    ASSERT_TRUE(evaluates(text, {{"x", x}}, expected, 1e-9));
    ASSERT_TRUE(has_right_gradient([&](const Tensor& at) { return formula(text, {{"x", at}}); }, x)) << text;
  }
}

}  // namespace
}  // namespace weft::testing
