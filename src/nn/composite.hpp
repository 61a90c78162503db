// The layers that are made of other layers. Each language has its own objects for the parts, which users may
// replace, so these say only which parts there are and in what order they are called.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tensor.hpp"

namespace weft::detail {

struct EncoderPart {
  enum class Kind : uint8_t { attention, linear, norm, dropout };

  std::string name;
  Kind kind;
  int64_t inputs = 0, outputs = 0;  // their features
};

/// The members of a TransformerEncoderLayer, or with `has_memory` of a TransformerDecoderLayer, in the order
/// in which they are made.
std::vector<EncoderPart> encoder_parts(int64_t d_model, int64_t dim_feedforward, bool has_memory);

/// Its forward pass. `apply` calls the member of that name, or the "activation".
Tensor encode(const Tensor& src, bool norm_first, bool has_memory,
              const std::function<Tensor(std::string_view name, const Tensor& input)>& apply);

/// A Sequential's forward pass. `apply` gives the running value to the layer at a position. If that fails,
/// `blame` is called while the exception is being handled, and may throw another.
void apply_in_turn(size_t layers, const std::function<void(size_t)>& apply,
                   const std::function<void(size_t)>& blame);

/// "Linear: ..." becomes "layer 3 (Linear): ...".
std::string message_in_layer(size_t position, std::string_view kind, std::string_view message);

/// A negative position counts from the end. An IndexError if there is no such layer.
size_t layer_position(int64_t position, int64_t layers);

}  // namespace weft::detail
