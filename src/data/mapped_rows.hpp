// Copies rows out of a mapped file and lets go of its pages, so that the process does not grow with the file.
#pragma once

#include <span>

#include "weft/tensor.hpp"

namespace weft::detail {

Tensor take_mapped_rows(const Tensor& array, std::span<const int64_t> rows);

/// Tells the system whether reading ahead in the file will pay.
void expect_order(const Tensor& array, bool shuffled);

}  // namespace weft::detail
