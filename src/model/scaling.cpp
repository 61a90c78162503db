#include "model/scaling.hpp"

#include "core/check.hpp"

namespace weft::model {

bool is_far(const Scale& trained, const Moments& given) {
  const Scale now = given.scale();
  if (!now.range || trained.deviation == 0) return false;
  const double largest = std::max(std::abs(now.range->low), std::abs(now.range->high));
  const double typical =
      trained.range ? trained.range->typical : std::hypot(trained.mean, trained.deviation) / 2;
  // One or two values may well be near 0 by chance, unless no training value was.
  constexpr int64_t several = 5;
  const bool is_telling = given.nonzero() >= several || (trained.range && largest < trained.range->low / 10);
  if (is_telling && largest > 0 && 20 * largest < typical) return true;
  if (!trained.range) return std::abs(now.mean - trained.mean) > 4 * trained.deviation;
  const double margin = (trained.range->high - trained.range->low) / 2;
  return now.range->low < trained.range->low - margin || now.range->high > trained.range->high + margin;
}

std::string describe_far(const Scale& trained, const Moments& given) {
  const Range now = given.scale().range.value();
  return fmt::format(
      "has values from {:.6g} to {:.6g}, far from the training range ({}). The predictions may be "
      "wrong: check the units and the scaling.",
      now.low, now.high,
      trained.range ? fmt::format("{:.6g} to {:.6g}", trained.range->low, trained.range->high)
                    : fmt::format("mean {:.6g}, deviation {:.6g}", trained.mean, trained.deviation));
}

}  // namespace weft::model
