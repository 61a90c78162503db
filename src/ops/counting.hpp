// `x[arange(n), labels]` picks from each row. A traced `arange` therefore leaves a recipe, by which an index
// becomes a loop's own. The gradient then needs no sum by index.
#pragma once

#include "weft/tensor.hpp"

namespace weft::detail {

/// Takes note that the elements are 0, 1, 2 and so on, if the tensor is traced. A reshape keeps the note.
Tensor noted_as_counting(Tensor numbers);

bool is_counting(const Tensor& tensor);

}  // namespace weft::detail
