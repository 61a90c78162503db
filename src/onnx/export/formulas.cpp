#include "onnx/export/formulas.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace weft::onnx {
namespace {

__extension__ using Wide = __int128;

// Searches take time that grows as a power of this, so only the first and the latest sizes take part.
constexpr size_t most_searched = 16;
constexpr int64_t largest_size = int64_t{1} << 56;

template <class Function>
Ints mapped(const Ints& values, const Function& function) {
  Ints results;
  for (const int64_t value : values) results.push_back(function(value));
  return results;
}

/// (a, b, c) such that values = a * p + b * q + c in whole numbers. Without q, b is 0.
std::optional<std::array<int64_t, 3>> solve(const Ints& values, const Ints& p, const Ints* q) {
  const auto from_first = [](const Ints& list, size_t i) { return Wide{list[i]} - list[0]; };
  size_t i = 1, j = 1;
  while (i < p.size() && p[i] == p[0]) ++i;
  if (i == p.size()) return std::nullopt;
  const auto cross = [&](const Ints& x, const Ints& y) {
    return from_first(x, i) * from_first(y, j) - from_first(x, j) * from_first(y, i);
  };
  while (q != nullptr && j < p.size() && cross(p, *q) == 0) ++j;
  if (j == p.size() && q != nullptr) return std::nullopt;
  const Wide a = q != nullptr ? cross(values, *q) / cross(p, *q) : from_first(values, i) / from_first(p, i);
  const Wide b = q != nullptr ? cross(p, values) / cross(p, *q) : 0;
  if (std::max(a, -a) > largest_size || std::max(b, -b) > largest_size) return std::nullopt;
  const auto rest = [&](size_t k) { return values[k] - a * p[k] - (q != nullptr ? b * (*q)[k] : 0); };
  for (size_t k = 1; k < values.size(); ++k) {
    if (rest(k) != rest(0)) return std::nullopt;
  }
  return {{static_cast<int64_t>(a), static_cast<int64_t>(b), static_cast<int64_t>(rest(0))}};
}

/// A factor that rounding has disturbed is most likely a whole number, or one over it.
double snapped(double factor, double tolerance) {
  for (const double simple : {std::round(factor), 1 / std::round(1 / factor)}) {
    if (std::abs(simple - factor) <= tolerance * std::abs(factor)) return simple;
  }
  return factor;
}

/// (a, c) such that values = a * basis + c, with c = 0 unless it `shifts`.
std::optional<std::pair<double, double>> solve(const Reals& values, const Reals& basis, bool shifts,
                                               double tolerance) {
  const auto [low, high] = std::ranges::minmax_element(basis);
  const double first = values[low - basis.begin()], last = values[high - basis.begin()];
  const double a = snapped(shifts ? (last - first) / (*high - *low) : last / *high, tolerance);
  const double c = shifts ? first - a * *low : 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!(std::abs(a * basis[i] + c - values[i]) <= tolerance * (std::abs(values[i]) + std::abs(c))))
      return std::nullopt;
  }
  return std::pair(a, c);
}

}  // namespace

void SizeFormulas::offer(const Array& array, int64_t axis, const Ints& values) {
  if (std::ranges::count(values, values[0]) == std::ssize(values) ||
      std::ranges::count(known_, values, &Known::values) > 0)
    return;
  known_.push_back({values, [=](SizeFormulas& f) {
                      return f.d_.add("Shape", {array}, {int64, {1}}, {{"start", axis}, {"end", axis + 1}});
                    }});
}

Array SizeFormulas::array_of(size_t known) {
  std::optional<Array>& built = known_[known].built;
  if (!built) built = build(known_[known]);
  return *built;
}

std::vector<SizeFormulas::Known> SizeFormulas::products(int degree) const {
  std::vector<Known> found;
  std::vector<size_t> factors;
  for (size_t i = 0; i < known_.size(); ++i) {
    found.push_back({known_[i].values, [i](SizeFormulas& f) { return f.array_of(i); }});
    if (i < most_searched / 2 || i + most_searched / 2 >= known_.size()) factors.push_back(i);
  }
  std::set<Ints> seen;
  std::vector<Known> level;
  for (const size_t i : factors) level.push_back(found[i]);
  for (; degree > 1; --degree) {
    for (const Known& part : std::exchange(level, {})) {
      for (const size_t i : factors) {
        Ints values = part.values;
        for (size_t k = 0; k < values.size(); ++k)
          values[k] = static_cast<int64_t>(
              std::clamp<Wide>(Wide{values[k]} * known_[i].values[k], -largest_size, largest_size));
        if (!seen.insert(values).second) continue;
        level.push_back({values, [i, rest = part.build](SizeFormulas& f) {
                           return f.d_.apply("Mul", {rest(f), f.array_of(i)});
                         }});
      }
    }
    found.insert(found.end(), level.begin(), level.end());
  }
  return found;
}

std::vector<SizeFormulas::Known> SizeFormulas::steps_of(size_t known, const Ints& wanted) const {
  const Ints& sizes = known_[known].values;
  std::vector<Known> found;
  if (std::ranges::min(sizes) < 0 || std::ranges::max(sizes) > largest_size / 128) return found;
  const auto add_quotient = [&](int64_t factor, int64_t offset, int64_t divisor) {
    found.push_back(
        {mapped(sizes, [=](int64_t n) { return (n * factor + offset) / divisor; }), [=](SizeFormulas& f) {
           Array n = f.array_of(known);
           if (factor != 1) n = f.apply("Mul", n, factor);
           return f.apply("Div", offset == 0 ? n : f.apply("Add", n, offset), divisor);
         }});
  };
  for (int64_t divisor = 2; divisor <= 1024; divisor += divisor < 32 ? 1 : divisor) {
    for (int64_t offset = 0; offset < divisor; offset += divisor <= 32 ? 1 : divisor - 1)
      add_quotient(1, rounds_up_ ? divisor - 1 - offset : offset, divisor);
  }
  for (int64_t percent = 1; percent < 100; ++percent) add_quotient(percent, 0, 100);
  std::set<int64_t> bounds{std::ranges::min(wanted), std::ranges::max(wanted)};
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (bounds.size() < 256)
      bounds.insert(std::abs(sizes[i] - std::clamp(wanted[i], -largest_size, largest_size)));
  }
  for (const int64_t bound : bounds) {
    found.push_back({mapped(sizes, [=](int64_t n) { return std::min(n, bound); }),
                     [=](SizeFormulas& f) { return f.apply("Min", f.array_of(known), bound); }});
  }
  for (size_t other = 0; other < std::min(known, most_searched); ++other) {
    Ints least = sizes;
    for (size_t i = 0; i < sizes.size(); ++i) least[i] = std::min(least[i], known_[other].values[i]);
    found.push_back(
        {least, [=](SizeFormulas& f) { return f.d_.apply("Min", {f.array_of(known), f.array_of(other)}); }});
  }
  return found;
}

std::optional<Array> SizeFormulas::linear(const Ints& values, const Known& first, const Known* second) {
  const auto found = solve(values, first.values, second != nullptr ? &second->values : nullptr);
  if (!found) return std::nullopt;
  const auto [a, b, c] = *found;
  const auto scaled = [&](const Known& term, int64_t factor) {
    return factor == 1 ? build(term) : apply("Mul", build(term), factor);
  };
  Array total = scaled(first, a);
  if (second != nullptr && b != 0) total = d_.apply("Add", {total, scaled(*second, b)});
  return c == 0 ? total : apply("Add", total, c);
}

/// Simpler formulas are tried first.
std::optional<Array> SizeFormulas::search(const Ints& values) {
  for (const int degree : {1, 3, 4}) {
    for (const Known& term : products(degree)) {
      if (auto found = linear(values, term, nullptr)) return found;
    }
  }
  const std::vector<Known> terms = products(2);
  for (size_t j = 1; j < terms.size(); ++j) {
    for (size_t i = 0; i < j; ++i) {
      if (auto found = linear(values, terms[i], &terms[j])) return found;
    }
  }
  for (size_t i = 0; i < known_.size(); ++i) {
    for (const Known& step : steps_of(i, values)) {
      if (auto found = linear(values, step, &terms[i])) return found;
    }
  }
  return std::nullopt;
}

std::optional<Array> SizeFormulas::integer(const Ints& values) {
  const auto same = std::ranges::find(known_, values, &Known::values);
  if (same != known_.end()) return array_of(same - known_.begin());
  if (std::ranges::max(values) > largest_size || std::ranges::min(values) < -largest_size)
    return std::nullopt;
  std::optional<Array> found = search(values);
  if (found) known_.push_back({values, nullptr, found});
  return found;
}

std::optional<Array> SizeFormulas::real(const Reals& values, DType dtype) {
  const double tolerance = dtype == float64 ? 1e-14 : 4e-7;
  const auto number = [&](double value) { return d_.real(value, float64); };
  const auto shifted_size = [&](const Known& term, int64_t offset) {
    return d_.cast(offset == 0 ? build(term) : apply("Add", build(term), offset), float64);
  };
  // The basis is (size + offset) to a power, or its logarithm, perhaps over another such size.
  const auto attempt = [&](const Known& term, int64_t offset, double power, const Known* divisor,
                           int64_t divisor_offset) -> std::optional<Array> {
    Reals basis;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto size = static_cast<double>(term.values[i] + offset);
      basis.push_back((power == 0 ? std::log(size) : std::pow(size, power)) /
                      (divisor != nullptr ? static_cast<double>(divisor->values[i] + divisor_offset) : 1));
      if (!std::isfinite(basis.back())) return std::nullopt;
    }
    auto found = solve(values, basis, false, tolerance);
    if (!found) found = solve(values, basis, true, tolerance);
    if (!found) return std::nullopt;
    Array x = shifted_size(term, offset);
    if (power != 1) x = power == 0 ? d_.apply("Log", {x}) : d_.apply("Pow", {x, number(power)});
    if (divisor != nullptr) x = d_.apply("Div", {x, shifted_size(*divisor, divisor_offset)});
    if (found->first != 1) x = d_.apply("Mul", {x, number(found->first)});
    return found->second == 0 ? x : d_.apply("Add", {x, number(found->second)});
  };
  const std::vector<Known> terms = products(2), sizes = products(1);
  for (const int64_t offset : {0, -1, 1, -2, 2}) {
    for (const double power : {1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 0.0}) {
      for (const Known& term : terms) {
        if (auto found = attempt(term, offset, power, nullptr, 0)) return found;
      }
    }
  }
  for (const int64_t offsets : {0, 1, 2, 3}) {
    for (const Known& term : sizes) {
      for (const Known& divisor : sizes) {
        if (auto found = attempt(term, -(offsets / 2), 1, &divisor, -(offsets % 2))) return found;
      }
    }
  }
  // A mean, or a variance, over a batch of images or volumes.
  for (const Known& term : products(4)) {
    for (const int64_t offset : {0, -1}) {
      for (const double power : {1.0, -1.0}) {
        if (auto found = attempt(term, offset, power, nullptr, 0)) return found;
      }
    }
  }
  return std::nullopt;
}

}  // namespace weft::onnx
