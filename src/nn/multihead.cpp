// Multi-head attention.
#include "core/check.hpp"
#include "nn/attention.hpp"
#include "nn/checks.hpp"

#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "nn/parts.hpp"
#include "ops/elementwise.hpp"
#include "weft/nn/init.hpp"
#include "weft/ops.hpp"

namespace weft {
namespace {

namespace F = nn::functional;

constexpr const char* attention_name = "MultiheadAttention";
constexpr std::array separate_weights{"q_proj_weight", "k_proj_weight", "v_proj_weight"};

/// The projected query, key and value. Self-attention needs only one product.
Tensors project(const nn::Module& module, const Tensors& inputs) {
  const Tensor packed = detail::optional_parameter(module, "in_proj_weight");
  const Tensor bias = detail::optional_parameter(module, "in_proj_bias");
  const auto third = [](const Tensor& x, int64_t axis, int64_t i) {
    const int64_t size = x.shape()[axis] / 3;
    std::vector<Index> indices(axis, all);
    indices.emplace_back(slice(i * size, (i + 1) * size));
    return subscript(x, indices);
  };
  const auto affine = [](const Tensor& x, const Tensor& weight, const Tensor& offset) {
    detail::check_linear(attention_name, detail::layer_input(x, weight), weight, offset);
    return F::linear(x, weight, offset);
  };
  if (packed.defined() && &inputs[0].state() == &inputs[1].state() &&
      &inputs[0].state() == &inputs[2].state()) {
    const Tensor joint = affine(inputs[0], packed, bias);
    const int64_t last = joint.ndim() - 1;
    return {third(joint, last, 0), third(joint, last, 1), third(joint, last, 2)};
  }
  Tensors projected;
  for (int64_t i = 0; i < 3; ++i) {
    const Tensor weight =
        packed.defined() ? third(packed, 0, i) : detail::required_parameter(module, separate_weights[i]);
    projected.push_back(affine(inputs[i], weight, bias.defined() ? third(bias, 0, i) : bias));
  }
  return projected;
}

/// One mask that broadcasts to `scores`, which is (batch, heads, L, S), or an undefined Tensor.
Tensor joint_mask(const nn::AttendOptions& options, const Shape& scores, bool is_batched, DType dtype) {
  Tensor joint;
  const auto include = [&](const char* argument, const Tensor& mask, const Shape& expected,
                           const Shape& view) {
    if (!mask.defined()) return;
    detail::check_mask(attention_name, argument, mask);
    if (mask.shape() != expected) {
      fail<ShapeError>("{}: {} must have shape {}, but it has {}.", attention_name, argument,
                       shape_text(expected), shape_text(mask.shape()));
    }
    const Tensor added =
        mask.dtype() == bool_ ? where(mask, -detail::infinity, zeros_like(mask, {.dtype = dtype})) : mask;
    joint = joint.defined() ? joint + reshape(added, view) : reshape(added, view);
  };
  const int64_t batch = scores[0], queries = scores[2], keys = scores[3];
  include("key_padding_mask", options.key_padding_mask, is_batched ? Shape{batch, keys} : Shape{keys},
          {batch, 1, 1, keys});
  if (options.attn_mask.defined() && options.attn_mask.ndim() == 3) {
    include("attn_mask", options.attn_mask, {batch * scores[1], queries, keys}, scores);
  } else {
    include("attn_mask", options.attn_mask, {queries, keys}, {queries, keys});
  }
  return joint;
}

}  // namespace

void detail::add_projections(const nn::Module& module, const nn::Module& out_proj, int64_t embed_dim,
                             int64_t num_heads, const nn::MultiheadAttentionOptions& options) {
  if (embed_dim <= 0 || num_heads <= 0 || embed_dim % num_heads != 0) {
    fail<ValueError>("{}: embed_dim must be a positive multiple of num_heads, but they are {} and {}.",
                     attention_name, embed_dim, num_heads);
  }
  check_probability(attention_name, "dropout", options.dropout);
  const auto add = [&](const char* member, const Shape& shape) {
    return module.add(member, nn::Parameter(zeros(shape, {options.dtype, options.device})));
  };
  const std::array widths{embed_dim, options.kdim.value_or(embed_dim), options.vdim.value_or(embed_dim)};
  if (widths[1] == embed_dim && widths[2] == embed_dim) {
    nn::init::xavier_uniform_(add("in_proj_weight", {3 * embed_dim, embed_dim}));
  } else {
    for (size_t i = 0; i < 3; ++i)
      nn::init::xavier_uniform_(add(separate_weights[i], {embed_dim, widths[i]}));
  }
  if (!options.bias) return;
  add("in_proj_bias", {3 * embed_dim});
  nn::init::zeros_(required_parameter(out_proj, "bias"));
}

std::tuple<Tensor, Tensor> detail::attend(const nn::Module& module, const Tensors& inputs, int64_t num_heads,
                                          double dropout, const nn::AttendOptions& options) {
  const Shape &query = inputs[0].shape(), &key = inputs[1].shape(), &value = inputs[2].shape();
  const bool is_batched = query.size() == 3;
  if ((!is_batched && query.size() != 2) || key.size() != query.size() || value.size() != query.size() ||
      !std::equal(key.begin(), key.end() - 1, value.begin()) || (is_batched && key[0] != query[0])) {
    fail<ShapeError>(
        "{}: the query, key and value must have shapes (N, L, E), (N, S, kdim) and (N, S, vdim), with or "
        "without N, but they have {}, {} and {}.",
        attention_name, shape_text(query), shape_text(key), shape_text(value));
  }
  const int64_t batch = is_batched ? query[0] : 1;
  Tensors heads = project(module, inputs);
  for (Tensor& x : heads) {
    const Shape shape{batch, x.shape()[x.ndim() - 2], num_heads, x.shape().back() / num_heads};
    x = permute_dims(reshape(x, shape), {0, 2, 1, 3});
  }
  const Shape scores{batch, num_heads, heads[0].shape()[2], heads[1].shape()[2]};
  const F::AttentionOptions how{joint_mask(options, scores, is_batched, inputs[0].dtype()),
                                module.training() ? dropout : 0, options.is_causal};
  const auto merged = [&](const Tensor& x) { return reshape(permute_dims(x, {0, 2, 1, 3}), query); };
  if (!options.need_weights) return {merged(attention(heads[0], heads[1], heads[2], how)), {}};
  const Tensor weights = attention_weights(heads[0], heads[1], how);
  const Tensor shown = options.average_attn_weights ? mean(weights, {.axis = 1}) : weights;
  return {merged(matmul(weights, heads[2])), is_batched ? shown : shown(0)};
}

namespace nn {

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : Layer(attention_name, fmt::format("embed_dim={}, num_heads={}", embed_dim, num_heads)),
      num_heads_(num_heads),
      dropout_(options.dropout) {
  const Linear out_proj(embed_dim, embed_dim, {options.bias, options.device, options.dtype});
  detail::add_projections(*this, out_proj, embed_dim, num_heads, options);
  add("out_proj", out_proj);
}

std::tuple<Tensor, Tensor> MultiheadAttention::operator()(const Tensor& query, const Tensor& key,
                                                          const Tensor& value,
                                                          const AttendOptions& options) const {
  const detail::InLayer layer_name(*this);
  const auto [heads, weights] = detail::attend(*this, {query, key, value}, num_heads_, dropout_, options);
  return {detail::part_of<Linear>(*this, "out_proj", "Linear")(heads), weights};
}

}  // namespace nn
}  // namespace weft
