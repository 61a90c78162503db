// The decoder layer, and stacks of encoder and decoder layers.
#pragma once

#include <optional>
#include <vector>

#include "weft/nn/attention.hpp"

namespace weft::nn {

/// The masks are those of AttendOptions.
struct DecodeOptions {
  Tensor tgt_mask;
  Tensor memory_mask;
  Tensor tgt_key_padding_mask;
  Tensor memory_key_padding_mask;
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

/// An encoder layer that attends to the `memory` as well, after its own sequence.
class TransformerDecoderLayer : public detail::Layer<TransformerDecoderLayer> {
 public:
  TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const DecodeOptions& options = {}) const;

 private:
  std::function<Tensor(const Tensor&)> activation_;
  bool norm_first_;
};

/// Copies of one layer in turn, and then `norm` if there is one.
class TransformerEncoder : public detail::Layer<TransformerEncoder> {
 public:
  TransformerEncoder(const TransformerEncoderLayer& encoder_layer, int64_t num_layers,
                     const std::optional<LayerNorm>& norm = {});
  Tensor operator()(const Tensor& src, const EncodeOptions& options = {}) const;
};

/// The same for decoder layers, which all attend to one `memory`.
class TransformerDecoder : public detail::Layer<TransformerDecoder> {
 public:
  TransformerDecoder(const TransformerDecoderLayer& decoder_layer, int64_t num_layers,
                     const std::optional<LayerNorm>& norm = {});
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const DecodeOptions& options = {}) const;
};

}  // namespace weft::nn
