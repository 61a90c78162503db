// Values that leave weft take no derivative with them. This finds where that would give a wrong one.
#pragma once

#include <string_view>

#include "tensor/context.hpp"

namespace weft::detail {

/// While it lives, a custom gradient's backward function is running. Whatever differentiates that function
/// must see all that it computes.
class InsideBackward {
 public:
  InsideBackward();
  InsideBackward(const InsideBackward&) = delete;
  InsideBackward& operator=(const InsideBackward&) = delete;
  ~InsideBackward();

 private:
  size_t saved_;
};

/// Runs a backward function, and raises an error if a derivative that follows the cotangents is cut off
/// before one of the gradients, as it is when they go through stop_gradient to leave weft.
Tensors followed_through(const Tensors& cotangents, const std::function<Tensors()>& backward);

/// While it lives, values may leave this tape, because their gradient is stated by hand.
class StatedByHand {
 public:
  explicit StatedByHand(const Tape& tape);
  StatedByHand(const StatedByHand&) = delete;
  StatedByHand& operator=(const StatedByHand&) = delete;
  ~StatedByHand();
};

/// For a read that was asked for. It is an error only in a backward function that is being differentiated.
void check_read(const Tensor& tensor);
/// For a conversion that another library makes by itself. It is an error wherever a derivative would be lost.
void check_conversion(std::string_view library, const Tensor& tensor);

}  // namespace weft::detail
