#include "plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace weft::cli {
namespace {

constexpr double left = 70, right = 700, top = 40, bottom = 370;
constexpr double smallest_loss = 1e-12;
constexpr size_t max_points = 2000;

// 1, 2 or 5 times a power of ten, giving at most eight steps.
double round_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 8)));
  for (const double factor : {1, 2, 5}) {
    if (span / (factor * power) <= 8) return factor * power;
  }
  return 10 * power;
}

class Chart {
 public:
  explicit Chart(const Losses& losses) : epochs_(losses.train.size()) {
    for (const std::vector<double>* series : {&losses.train, &losses.test}) {
      for (const double loss : *series) {
        low_ = std::min(low_, 0.9 * std::max(loss, smallest_loss));
        high_ = std::max(high_, 1.1 * std::max(loss, smallest_loss));
      }
    }
  }

  std::string axes() const {
    std::string svg;
    for (const double loss : loss_ticks()) {
      svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", left, y(loss), right);
      svg += label(left - 8, y(loss) + 4, "end", fmt::format("{:g}", loss));
    }
    const auto step = static_cast<size_t>(std::max(1.0, round_step(static_cast<double>(epochs_))));
    for (size_t epoch = step; epoch <= epochs_; epoch += step) {
      svg += label(x(epoch), bottom + 20, "middle", std::to_string(epoch));
    }
    return svg +
           fmt::format(R"(<path d="M{} {}V{}H{}" fill="none" stroke="#444"/>)", left, top, bottom, right) +
           label((left + right) / 2, bottom + 42, "middle", "epoch") +
           label(left, top - 16, "start", "loss (logarithmic scale)");
  }

  /// A line that ends in a dot, and its entry in the legend at `legend_x`.
  std::string series(const std::vector<double>& losses, const char* name, const char* colour,
                     double legend_x) const {
    if (losses.empty()) return "";
    std::string points;
    const size_t stride = 1 + losses.size() / max_points;
    for (size_t i = (losses.size() - 1) % stride; i < losses.size(); i += stride) {
      points += fmt::format("{:.1f},{:.1f} ", x(i + 1), y(losses[i]));
    }
    return fmt::format(R"(<g stroke="{0}" stroke-width="2" fill="{0}"><polyline fill="none" points="{1}"/>)"
                       R"(<circle cx="{2:.1f}" cy="{3:.1f}" r="2"/><path d="M{4} {5}h20"/></g>)",
                       colour, points, x(losses.size()), y(losses.back()), legend_x, top - 20) +
           label(legend_x + 26, top - 16, "start", name);
  }

 private:
  static std::string label(double x, double y, const char* anchor, const std::string& text) {
    return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor, text);
  }

  double x(size_t epoch) const {
    return left + (right - left) * static_cast<double>(epoch) / static_cast<double>(epochs_);
  }
  double y(double loss) const {
    return bottom - (bottom - top) * std::log(std::max(loss, smallest_loss) / low_) / std::log(high_ / low_);
  }

  std::vector<double> loss_ticks() const {
    std::vector<double> ticks;
    if (high_ < 10 * low_) {
      const double step = round_step(high_ - low_);
      for (int64_t i = std::lround(low_ / step); i <= std::lround(high_ / step); ++i) {
        ticks.push_back(static_cast<double>(i) * step);
      }
    } else {
      for (int power = static_cast<int>(std::floor(std::log10(low_))); power <= std::log10(high_); ++power) {
        for (const double factor : {1, 2, 5}) {
          if (factor == 1 || high_ < 1e4 * low_) ticks.push_back(factor * std::pow(10, power));
        }
      }
    }
    std::erase_if(ticks, [&](double tick) { return tick < low_ || tick > high_; });
    return ticks;
  }

  size_t epochs_;
  double low_ = INFINITY, high_ = 0;
};

}  // namespace

bool is_loss_plot(std::string_view start) {
  return start.starts_with("<svg ") && start.find("<title>Loss by epoch</title>") != std::string_view::npos;
}

std::string loss_plot(const Losses& losses) {
  const Chart chart(losses);
  return R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="425" viewBox="0 0 720 425" )"
         R"(font-family="sans-serif" font-size="13" fill="#222"><title>Loss by epoch</title>)"
         R"(<rect width="720" height="425" fill="white"/>)" +
         chart.axes() + chart.series(losses.train, "training", "#0072b2", right - 170) +
         chart.series(losses.test, "test", "#d55e00", right - 60) + "</svg>\n";
}

}  // namespace weft::cli
