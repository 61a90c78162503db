// A limit on the gradients' norm that a compiled step follows.
#pragma once

#include <optional>

#include "tensor/context.hpp"
#include "weft/grad.hpp"

namespace weft::detail {

class GradientLimit {
 public:
  explicit GradientLimit(std::optional<double> limit);

  std::optional<double> get() const;
  /// Only turning it on or off compiles again.
  void set(std::optional<double> limit);

  /// The gradients within the limit, if there is one.
  Gradients apply(const Gradients& gradients) const;
  /// Their norm before the latest `apply` with a limit, in float64. At first it is 0.
  const Variable& norm() const { return norm_; }

 private:
  std::optional<double> limit_;
  Variable value_, norm_;
  Setting is_on_, changes_;
};

}  // namespace weft::detail
