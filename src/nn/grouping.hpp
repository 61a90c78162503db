// The arithmetic that batch, instance and group norm share.
#pragma once

#include <span>

#include "core/type.hpp"
#include "weft/nn/functional.hpp"

namespace weft::detail {

/// The input as (samples, groups, channels of a group, positions). Each group has statistics, either for
/// each sample or for the whole batch.
struct Grouping {
  Grouping(const Shape& shape, int64_t groups, bool whole_batch)
      : view{shape[0], groups, shape[1] / groups, element_count(std::span(shape).subspan(2))},
        sets(whole_batch ? 1 : shape[0]),
        samples(whole_batch ? shape[0] : 1) {}

  int64_t values() const { return samples * view[2] * view[3]; }

  Shape view;
  int64_t sets, samples;  // of statistics, and in each set
};

struct Moments {
  Tensor mean, variance;
};

Moments moments(const Grouping& grouping, const Tensor& input);

/// `are_own` says that the moments are the input's.
Tensor normalize(const Grouping& grouping, const Tensor& input, const Moments& given, bool are_own,
                 const nn::functional::LayerNormOptions& options);

}  // namespace weft::detail
