// Mixed precision, as `precision` and a Trainer ask for it. Products take their factors `lowered`, and what
// needs range or accuracy takes its input `widened`. Everything else keeps the types that it is given.
#pragma once

#include <optional>
#include <string_view>

#include "weft/tensor.hpp"

namespace weft::detail {

/// While it lives, this thread's products use the half type. With none, they keep their inputs' type: that
/// is how gradient rules and the definitions of named calls run, as their types are already decided.
class Autocast {
 public:
  explicit Autocast(std::optional<DType> half);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

  static std::optional<DType> half();

 private:
  std::optional<DType> outer_;
  bool was_reduced_;
};

/// Replaces this thread's precision, and gives the one before.
std::string_view exchange_precision(std::string_view name);
/// Whether this thread's precision lets float32 products use TF32. An Autocast does not change that.
bool precision_allows_tf32();

/// Whether an Autocast converts between the two types. It never touches float64.
bool autocasts(DType from, DType to);

/// These pass on an undefined Tensor, and anything that is not to be converted.
Tensor autocast_to(const Tensor& x, DType dtype);
Tensor lowered(const Tensor& x);
/// For a factor of a product that sums that many terms. Rounding one term saves nothing, and would cost an
/// outer product of positions and frequencies its digits.
Tensor lowered(const Tensor& x, int64_t terms);
Tensor widened(const Tensor& x);
DType widened(DType dtype);

}  // namespace weft::detail
