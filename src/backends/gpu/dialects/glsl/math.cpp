#include "backends/gpu/dialects/glsl/math.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "backends/gpu/dialects/dialect.hpp"
#include "backends/gpu/dialects/glsl/formulas.hpp"

namespace weft::gpu {
namespace {

// (x + 3) exp(x^2) erfc(x) in powers of (x - 3) / (x + 3): Chebyshev fits, up to where erfc underflows.
constexpr std::array erfc_float{1.07400691,      -0.883394469,   0.590228478,    -0.310466353,
                                0.119526917,     -0.0268386629,  -0.00121786338, 0.00308193921,
                                -0.000493967807, -0.000331990022};
constexpr std::array erfc_double{
    1.0740069070883398,      -0.8833944531698821,     0.59022835710408368,    -0.31046726190071848,
    0.11952776128818769,     -0.026827234620003935,   -0.0012124166442561303, 0.0030340619390956129,
    -0.00054830952866009271, -0.00027677736247180111, 0.0001075605990166065,  3.0395848911286757e-5,
    -1.7467668031621811e-5,  -4.7421336532022214e-6,  2.7596922065799436e-6,  9.8482372045708706e-7,
    -4.0162103758926836e-7,  -2.1578641660124179e-7,  4.29779244520316e-8,    3.7197537906927948e-8,
    -1.497613186050551e-9,   -3.045959081120807e-9};

double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
double alternating(int n) { return n % 2 == 0 ? 1 : -1; }

struct Series {
  std::string_view name;
  std::array<int, 2> terms;  // for float32 and float64
  double (*coefficient)(int power, bool wide);
};

constexpr auto all_series = std::to_array<Series>({
    {"exp", {6, 12}, [](int k, bool) { return 1 / factorial(k + 2); }},
    {"log", {4, 10}, [](int k, bool) { return 2.0 / (2 * k + 3); }},
    {"sin", {4, 8}, [](int k, bool) { return -alternating(k) / factorial(2 * k + 3); }},
    {"cos", {5, 8}, [](int k, bool) { return -alternating(k) / factorial(2 * k + 2); }},
    {"atan", {8, 19}, [](int k, bool) { return -alternating(k) / (2 * k + 3); }},
    {"erf",
     {8, 15},
     [](int k, bool) { return 2 * std::numbers::inv_sqrtpi * alternating(k) / factorial(k) / (2 * k + 1); }},
    {"erfc",
     {erfc_float.size(), erfc_double.size()},
     [](int k, bool wide) { return wide ? erfc_double.at(k) : erfc_float.at(k); }},
});

std::string horner(const Series& series, bool wide) {
  const int terms = series.terms.at(wide ? 1 : 0);
  std::string text = fmt::format("{:.17e}@", series.coefficient(terms - 1, wide));
  for (int k = terms - 2; k >= 0; --k)
    text = fmt::format("({}) * x + {:.17e}@", text, series.coefficient(k, wide));
  return fmt::format("Real w_{}_series$(Real x) {{ return {}; }}", series.name, text);
}

// Resolves the notation that formulas.hpp describes.
std::string for_type(std::string_view formula, bool wide) {
  std::string text;
  for (size_t at = 0; at < formula.size(); ++at) {
    const std::string_view rest = formula.substr(at);
    if (rest.starts_with("Real") || rest.starts_with("Word")) {
      text += rest[0] == 'R' ? (wide ? "double" : "float") : (wide ? "ULong" : "uint");
      at += 3;
    } else if (rest.starts_with("[:")) {
      const size_t middle = rest.find(" :: "), end = rest.find(":]");
      text += for_type(wide ? rest.substr(middle + 4, end - middle - 4) : rest.substr(2, middle - 2), wide);
      at += end + 1;
    } else if (rest[0] == '$') {
      text += wide ? "_d" : "_f";
    } else if (rest[0] == '@') {
      text += wide ? "lf" : "";
    } else {
      text += rest[0];
    }
  }
  return text;
}

class Library {
 public:
  Library() {
    for (const bool wide : {false, true}) {
      for (const Series& series : all_series) add(horner(series, wide), wide);
      for (const std::string_view formula : glsl_formulas()) add(formula, wide);
    }
    for (const std::string& text : texts_) {
      const size_t start = text.find("w_");
      helpers_.push_back({std::string_view(text).substr(start, text.find('(') + 1 - start), text});
    }
  }
  std::span<const Helper> helpers() const { return helpers_; }

 private:
  void add(std::string_view formula, bool wide) { texts_.push_back(for_type(formula, wide)); }

  std::vector<std::string> texts_;
  std::vector<Helper> helpers_;
};

}  // namespace

std::string glsl_math_for(const std::string& body, bool divides_exactly) {
  static const Library& library = *new Library;
  const std::string text = helpers_for(library.helpers(), body);
  return text.empty() ? "" : fmt::format("const bool divides_exactly = {};\n{}", divides_exactly, text);
}

}  // namespace weft::gpu
