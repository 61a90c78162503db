// Finds how a number follows the sizes, from its values in many traces, and adds the nodes that compute it.
#pragma once

#include "onnx/export/draft.hpp"

namespace weft::onnx {

class SizeFormulas {
 public:
  /// Without a multiple of the divisor among the sizes, a quotient may round either way. `rounds_up` chooses.
  SizeFormulas(Draft& draft, bool rounds_up) : d_(draft), rounds_up_(rounds_up) {}

  /// An axis whose size the running graph can be asked for. `values` has that size in each trace.
  void offer(const Array& array, int64_t axis, const Ints& values);
  /// A vector of one element, or nothing if no formula gives every one of the values.
  std::optional<Array> integer(const Ints& values);
  /// The same in float64, for values that were rounded to `dtype`.
  std::optional<Array> real(const Reals& values, DType dtype);

 private:
  /// A size that is known, or a formula over earlier ones.
  struct Known {
    Ints values;
    std::function<Array(SizeFormulas&)> build;
    std::optional<Array> built;
  };

  Array array_of(size_t known);
  Array build(const Known& term) { return term.build(*this); }
  Array apply(const char* op, const Array& a, int64_t b) { return d_.apply(op, {a, d_.integers({b})}); }
  /// The products of up to `degree` known sizes, fewer factors first.
  std::vector<Known> products(int degree) const;
  /// Quotients and bounds of one known size.
  std::vector<Known> steps_of(size_t known, const Ints& wanted) const;
  std::optional<Array> linear(const Ints& values, const Known& first, const Known* second);
  std::optional<Array> search(const Ints& values);

  Draft& d_;
  bool rounds_up_;
  std::vector<Known> known_;
};

}  // namespace weft::onnx
