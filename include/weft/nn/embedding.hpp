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

struct EmbeddingBagOptions {
  Tensor offsets;             ///< for an input that is a vector, where each bag starts
  std::string mode = "mean";  ///< or "sum" or "max"
  Tensor per_sample_weights;  ///< in the input's shape, for "sum"
  bool include_last_offset = false;
  std::optional<int64_t> padding_idx;  ///< a row that no bag counts
};
/// One vector for each bag of positions: a row of `input`, or a stretch of it. An empty bag gives zeros.
Tensor embedding_bag(const Tensor& input, const Tensor& weight, const EmbeddingBagOptions& options = {});

struct RotaryOptions {
  Tensor positions;  ///< broadcasts to (..., L); by default 0, 1, 2 and so on
  double base = 10000;
  bool interleaved = false;         ///< whether neighbouring features form the pairs, not the two halves
  std::optional<int64_t> features;  ///< how many of the first features turn; by default all
};
/// Turns each pair of features of (..., L, E) by an angle that grows with the position.
Tensor rotary_embedding(const Tensor& input, const RotaryOptions& options = {});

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

struct EmbeddingBagOptions {
  std::string mode = "mean";
  bool include_last_offset = false;
  std::optional<int64_t> padding_idx;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

class EmbeddingBag : public detail::Layer<EmbeddingBag> {
 public:
  EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingBagOptions& options = {});
  Tensor operator()(const Tensor& input, const Tensor& offsets = {},
                    const Tensor& per_sample_weights = {}) const;
  Parameter weight() const;

 private:
  EmbeddingBagOptions options_;
};

}  // namespace weft::nn
