// Tables of learned vectors.
#pragma once

#include "weft/nn/layers.hpp"

namespace weft::nn {
namespace functional {

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx;  ///< a row that gets no gradient
};
/// The rows of `weight` at the integer positions `input`. A negative position is an error.
Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options = {});

}  // namespace functional

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx;  ///< a row that starts as zeros and gets no gradient
  std::optional<Device> device;
  DType dtype = default_dtype();
};

class Embedding : public detail::Layer<Embedding> {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& input) const { return functional::embedding(input, weight(), options_); }
  Parameter weight() const;

 private:
  functional::EmbeddingOptions options_;
};

}  // namespace weft::nn
