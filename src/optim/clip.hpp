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

  /// The gradients within the limit and their norm before, or with no limit, the gradients and no Tensor.
  std::tuple<Gradients, Tensor> apply(const Gradients& gradients) const;

 private:
  std::optional<double> limit_;
  Variable value_;
  Setting is_on_, changes_;
};

}  // namespace weft::detail
