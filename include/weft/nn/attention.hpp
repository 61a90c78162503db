// Attention and transformer layers. A sequence has the shape (batch, length, features), or (length,
// features).
#pragma once

#include <string>
#include <tuple>

#include "weft/nn/layers.hpp"

namespace weft::nn {
namespace functional {

struct AttentionOptions {
  /// Broadcasts to (..., L, S). If bool, true where a query may see a key; if floating, added to the scores.
  Tensor attn_mask;
  double dropout_p = 0;
  bool is_causal = false;       ///< query i sees only the keys up to i
  std::optional<double> scale;  ///< by default 1 / sqrt(E)
  bool enable_gqa = false;      ///< lets groups of query heads, on axis -3, share a head of keys and values
};
/// softmax(scale * query @ key.T) @ value, for shapes (..., L, E), (..., S, E) and (..., S, V). A query that
/// sees no key gives zeros. Memory grows linearly with the lengths.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace functional

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  std::optional<int64_t> kdim;  ///< the keys' features; by default embed_dim
  std::optional<int64_t> vdim;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

/// As in PyTorch's modules, a bool mask is true where attention is *not* allowed.
struct AttendOptions {
  Tensor key_padding_mask;   ///< (batch, S)
  bool need_weights = true;  ///< false saves their L * S values
  Tensor attn_mask;          ///< (L, S) or (batch * heads, L, S)
  bool average_attn_weights = true;
  bool is_causal = false;
};

class MultiheadAttention : public detail::Layer<MultiheadAttention> {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});
  /// The output, and the weights if they are needed.
  std::tuple<Tensor, Tensor> operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const AttendOptions& options = {}) const;

 private:
  int64_t num_heads_;
  double dropout_;
};

struct TransformerLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  std::function<Tensor(const Tensor&)> activation = functional::relu;
  double layer_norm_eps = 1e-5;
  bool norm_first = false;
  bool bias = true;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

/// The masks are those of AttendOptions.
struct EncodeOptions {
  Tensor src_mask;
  Tensor src_key_padding_mask;
  bool is_causal = false;
};

/// Self-attention and then two dense layers, each part with a residual connection and a LayerNorm.
class TransformerEncoderLayer : public detail::Layer<TransformerEncoderLayer> {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& src, const EncodeOptions& options = {}) const;

 private:
  std::function<Tensor(const Tensor&)> activation_;
  bool norm_first_;
};

}  // namespace weft::nn
