// How an optimiser states its update.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/tensor.hpp"

namespace weft::detail {

/// A rule's numbers where a program can read them: in float32, and in float64.
struct RuleNumbers {
  explicit RuleNumbers(const std::vector<double>& numbers);
  Variable narrow, wide;
};

/// A rule gives each option that is a number to `number`, and reads it back as a tensor, so that a compiled
/// step follows its changes. Only `slots` may depend on such an option in another way.
struct UpdateRule {
  /// A place in `numbers`.
  struct Number {
    int64_t place;
  };
  /// The weights of a running mean and of the value that joins it.
  struct Decay {
    Number kept, taken;
  };

  /// What a group's parameters share in one update, in the type that they are updated in.
  class Scalars {
   public:
    Scalars(Tensor rate, Tensor count, const RuleNumbers& numbers);

    const Tensor& operator[](Number number) const { return values_[number.place]; }
    Tensor in_float64(Number number) const;

    /// The gradient, with that of the penalty decay * parameter^2 / 2.
    Tensor with_penalty(const Tensor& gradient, const Tensor& parameter, Number decay) const;
    /// Moves a running mean towards `value`.
    Tensor blend(const Tensor& mean, Decay decay, const Tensor& value) const;

    Tensor rate;
    Tensor count;  // 1 in the first update

   private:
    Tensors values_;
    Variable wide_;
  };

  /// Gives a parameter's new value and replaces its slots. All have the same type, which is not a half type.
  using Step = std::function<Tensor(const Tensor& parameter, const Tensor& gradient, Tensors& slots)>;

  Number number(double value) {
    numbers.push_back(value);
    return {std::ssize(numbers) - 1};
  }
  Decay decay(double kept) { return {number(kept), number(1 - kept)}; }

  /// The names of what is kept for each parameter. Each slot starts as zeros of the parameter's shape.
  std::vector<std::string> slots;
  std::vector<double> numbers;
  /// Computes once what a group's parameters share.
  std::function<Step(const Scalars& scalars)> begin;
  /// Otherwise it is given a complex parameter as pairs of real numbers, as in PyTorch.
  bool takes_complex = false;
};

void check_not_negative(std::string_view function, std::string_view argument, double value);
void check_betas(std::string_view function, std::pair<double, double> betas);

}  // namespace weft::detail
