// Attention of a few queries to many keys of which a mask hides the last, as a decoder's to its cache. The
// keys and values after the last one that any query sees are never read.
#pragma once

#include "weft/tensor.hpp"

namespace weft::detail {

/// Whether a program is being traced, without a gradient, in which that is likely to pay.
bool looks_like_a_cache(const Tensor& query, const Tensor& key, const Tensor& mask);

/// `batch` is the broadcast shape of the operands' leading axes.
Tensor attend_to_cache(const Tensors& query_key_value, const Tensor& mask, const Shape& batch, double scale);

}  // namespace weft::detail
