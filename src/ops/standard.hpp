// Functions that other formats have an operator for. They are made of plain nests, which fuse best, but a
// trace for export keeps each as one call.
#pragma once

#include <unordered_map>

#include "ir/graph.hpp"
#include "weft/tree.hpp"

namespace weft::detail {

struct StandardFunction {
  enum class Kind : uint8_t {
    layer_norm,  // (input, weight, bias); `sizes` is the shape of a row
    rms_norm,    // the same
    batch_norm,  // (input, weight, bias, mean, variance)
    group_norm,  // (input, weight, bias); `sizes` has the number of groups
    repeat,      // (input); `sizes` has the factor of each spatial axis
    stretch,     // (input), linearly; `sizes` has those factors, or else nothing
    stretch_corners,
    top_k,     // (input) gives the positions; `sizes` has the axis
    set_rows,  // as ir::calls::UpdateRows
    max_rows,  // the same inputs; each element keeps the greatest
    min_rows,
  };

  Kind kind;
  Shape sizes;
  double epsilon = 0;
  std::vector<bool> is_given;  // the call takes only the inputs that are defined
};

/// While it lives, this thread marks them.
class StandardFunctions {
 public:
  StandardFunctions();
  StandardFunctions(const StandardFunctions&) = delete;
  StandardFunctions& operator=(const StandardFunctions&) = delete;
  ~StandardFunctions();

  static bool are_marked();
  /// `define(inputs)` as one call, within which nothing is marked. It uses only its arguments.
  static Tensor mark(StandardFunction function, const Tensors& inputs,
                     const std::function<Tensor(const Tensors&)>& define);

  /// Null for any other call.
  const StandardFunction* find(const ir::Call& call) const;

 private:
  StandardFunctions* outer_;
  std::unordered_map<std::shared_ptr<const ir::Graph>, StandardFunction> by_definition_;
};

}  // namespace weft::detail
