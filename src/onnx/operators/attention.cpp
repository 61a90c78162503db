// Attention, and rotary positions.
#include <cmath>

#include "nn/softmax.hpp"
#include "onnx/operators/step.hpp"
#include "ops/elementwise.hpp"

namespace weft::onnx {
namespace {

/// As (batch, heads, length, features).
Tensor by_heads(const Step& s, size_t input, const char* heads) {
  const Shape& x = s.ranked(input, 3, 4).shape();
  if (x.size() == 4) return s[input];
  return moveaxis(reshape(s[input], {x[0], x[1], s.count(heads), x[2] / s.count(heads)}), 2, 1);
}

Tensor with_heads_as(const Tensor& like, const Tensor& y) {
  if (like.ndim() == 4) return y;
  return reshape(moveaxis(y, 1, 2), {y.shape()[0], y.shape()[2], y.shape()[1] * y.shape()[3]});
}

/// Which keys each query may see by their positions. Undefined if that is all.
Tensor reach_of(const Step& s, int64_t queries, int64_t keys, bool is_causal) {
  const Tensor key = arange(keys), lengths = s.has(6) ? along(s[6], 0, 4) : Tensor();
  const Operand offset = s.has(4) ? Operand(s[4].shape()[2]) : s.has(6) ? Operand(lengths - queries) : 0;
  const Tensor lag = arange(queries)(all, newaxis) + offset - key;
  Tensor reach;
  const auto limit = [&](const Tensor& holds) { reach = reach.defined() ? reach & holds : holds; };
  if (is_causal) limit(lag >= 0);
  if (const int64_t left = s.integer("left_window_size", -1); left >= 0) limit(lag <= left);
  if (const int64_t right = s.integer("right_window_size", -1); right >= 0) limit(lag >= -right);
  if (s.has(6)) limit(key < lengths);
  return reach;
}

Tensor masked(const Tensor& scores, const Tensor& mask) {
  if (!mask.defined()) return scores;
  return mask.dtype() == bool_ ? where(mask, scores, -detail::infinity) : scores + mask;
}

Tensor mask_of(const Step& s, int64_t queries, int64_t keys, bool is_causal) {
  Tensor reach = reach_of(s, queries, keys, is_causal);
  if (!s.has(3)) return reach;
  Tensor mask = s.ranked(3, 1, 4);
  const bool is_bool = mask.dtype() == bool_;
  if (!is_bool) mask = astype(mask, s[0].dtype());
  if (mask.shape().back() < keys && (s.opset > 23 || mask.shape().back() > 1)) {
    std::vector<std::pair<int64_t, int64_t>> widths(mask.ndim());
    widths.back().second = keys - mask.shape().back();
    mask = pad(mask, widths, {"constant", is_bool ? Scalar(false) : Scalar(-detail::infinity)});
  }
  return is_bool && reach.defined() ? mask & reach : masked(mask, reach);
}

Tensors attended(const Step& s) {
  const Tensor query = by_heads(s, 0, "q_num_heads");
  Tensor key = by_heads(s, 1, "kv_num_heads"), value = by_heads(s, 2, "kv_num_heads");
  if (s.has(4)) {
    key = concat({s[4], key}, {2});
    value = concat({s[5], value}, {2});
  }
  const int64_t heads = query.shape()[1], queries = query.shape()[2], keys = key.shape()[2];
  const double scale = s.real("scale", 1 / std::sqrt(query.shape()[3])), cap = s.real("softcap", 0);
  const bool is_causal = s.flag("is_causal");
  if (cap == 0 && !s.wants(3) && value.dtype() == query.dtype()) {
    const bool from_start = is_causal && !s.has(4) && !s.has(6);
    const Tensor mask = mask_of(s, queries, keys, is_causal && !from_start);
    const nn::functional::AttentionOptions options{mask, 0, from_start, scale, key.shape()[1] != heads};
    return {with_heads_as(s[0], scaled_dot_product_attention(query, key, value, options)), key, value};
  }
  const auto for_each_head = [&](const Tensor& x) {
    return wide(repeat(x, heads / std::max<int64_t>(x.shape()[1], 1), {1}));
  };
  Tensors stages{matmul(wide(query), matrix_transpose(for_each_head(key))) * scale};
  stages.push_back(cap == 0 ? stages[0] : tanh(stages[0] / cap) * cap);
  stages.push_back(masked(stages[1], mask_of(s, queries, keys, is_causal)));
  stages.push_back(detail::masked_softmax(stages[2]));
  const Tensor y = astype(matmul(stages[3], for_each_head(value)), query.dtype());
  return {with_heads_as(s[0], y), key, value,
          astype(stages.at(s.integer("qk_matmul_output_mode", 0)), query.dtype())};
}

Tensor rotated(const Step& s) {
  const Tensor x = by_heads(s, 0, "num_heads");
  const int64_t given = s.integer("rotary_embedding_dim", 0), width = given == 0 ? x.shape()[3] : given;
  const auto by_position = [&](size_t input) {
    return expand_dims(cut(s.has(3) ? take(s[input], s[3], {0}) : s[input], -1, 0, width / 2), {1});
  };
  const Tensor cosine = by_position(1), sine = by_position(2);
  const bool alternates = s.flag("interleaved");
  const Tensor a = alternates ? cut(x, 3, 0, width, 2) : cut(x, 3, 0, width / 2);
  const Tensor b = alternates ? cut(x, 3, 1, width, 2) : cut(x, 3, width / 2, width);
  const Tensor pairs = stack({a * cosine - b * sine, a * sine + b * cosine}, {alternates ? 4 : 3});
  const Tensor turned = reshape(pairs, {x.shape()[0], x.shape()[1], x.shape()[2], width});
  return with_heads_as(s[0], concat({turned, cut(x, 3, width, {})}, {3}));
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention",
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
       "softcap softmax_precision",
       attended},
      {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", rotated, "12"},
  };
}

}  // namespace weft::onnx
