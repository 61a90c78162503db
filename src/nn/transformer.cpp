// Encoder and decoder layers, and their stacks.
#include "weft/nn/transformer.hpp"
#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/composite.hpp"
#include "nn/layer_name.hpp"
#include "nn/parts.hpp"
#include "weft/ops.hpp"

namespace weft {

std::vector<detail::EncoderPart> detail::encoder_parts(int64_t d_model, int64_t dim_feedforward,
                                                       bool has_memory) {
  using enum EncoderPart::Kind;
  std::vector<EncoderPart> parts{{"self_attn", attention, d_model}};
  if (has_memory) parts.push_back({"multihead_attn", attention, d_model});
  parts.insert(parts.end(), {{"linear1", linear, d_model, dim_feedforward},
                             {"dropout", dropout},
                             {"linear2", linear, dim_feedforward, d_model}});
  const int branches = has_memory ? 3 : 2;
  for (int i = 1; i <= branches; ++i) parts.push_back({fmt::format("norm{}", i), norm, d_model});
  for (int i = 1; i <= branches; ++i) parts.push_back({fmt::format("dropout{}", i), dropout});
  return parts;
}

Tensor detail::encode(const Tensor& src, bool norm_first, bool has_memory,
                      const std::function<Tensor(std::string_view name, const Tensor& input)>& apply) {
  Tensor x = src;
  int number = 0;
  const auto residual = [&](std::initializer_list<const char*> branch) {
    const std::string norm = fmt::format("norm{}", ++number);
    Tensor y = norm_first ? apply(norm, x) : x;
    for (const char* name : branch) y = apply(name, y);
    y = apply(fmt::format("dropout{}", number), y);
    x = norm_first ? x + y : apply(norm, x + y);
  };
  residual({"self_attn"});
  if (has_memory) residual({"multihead_attn"});
  residual({"linear1", "activation", "dropout", "linear2"});
  return x;
}

namespace nn {
namespace {

using detail::part_of;

void add_layer_parts(const Module& layer, int64_t d_model, int64_t nhead, bool has_memory,
                     const TransformerLayerOptions& options) {
  using Kind = detail::EncoderPart::Kind;
  const auto [bias, device, dtype] = std::tuple(options.bias, options.device, options.dtype);
  for (const auto& [name, kind, inputs, outputs] :
       detail::encoder_parts(d_model, options.dim_feedforward, has_memory)) {
    switch (kind) {
      case Kind::attention:
        layer.add(name, MultiheadAttention(inputs, nhead, {options.dropout, bias, {}, {}, device, dtype}));
        break;
      case Kind::linear: layer.add(name, Linear(inputs, outputs, {bias, device, dtype})); break;
      case Kind::norm:
        layer.add(name, LayerNorm(inputs, {options.layer_norm_eps, true, bias, device, dtype}));
        break;
      case Kind::dropout: layer.add(name, Dropout(options.dropout)); break;
    }
  }
}

/// An encoder layer has no `memory`.
Tensor through_layer(const Module& layer, const Tensor& input, const Tensor& memory,
                     const DecodeOptions& options, bool norm_first,
                     const std::function<Tensor(const Tensor&)>& activation) {
  const detail::InLayer layer_name(layer);
  return detail::encode(input, norm_first, memory.defined(), [&](std::string_view name, const Tensor& x) {
    if (name == "activation") return activation(x);
    if (name.starts_with("linear")) return part_of<Linear>(layer, name, "Linear")(x);
    if (name.starts_with("norm")) return part_of<LayerNorm>(layer, name, "LayerNorm")(x);
    if (name.starts_with("dropout")) return part_of<Dropout>(layer, name, "Dropout")(x);
    const auto& attention = part_of<MultiheadAttention>(layer, name, "MultiheadAttention");
    if (name == "self_attn")
      return std::get<0>(attention(
          x, x, x, {options.tgt_key_padding_mask, false, options.tgt_mask, false, options.tgt_is_causal}));
    return std::get<0>(attention(
        x, memory, memory,
        {options.memory_key_padding_mask, false, options.memory_mask, false, options.memory_is_causal}));
  });
}

template <class Repeated>
void add_stack(const Module& stack, const Repeated& layer, int64_t count,
               const std::optional<LayerNorm>& norm) {
  detail::check_positive(stack.state().kind, "num_layers", static_cast<double>(count));
  const Module layers = stack.add("layers", Module("ModuleList"));
  for (int64_t i = 0; i < count; ++i) layers.add(std::to_string(i), layer.clone());
  if (norm) stack.add("norm", *norm);
}

template <class Repeated>
Tensor through_stack(const Module& stack, std::string_view kind, Tensor x, const auto&... others) {
  const detail::InLayer layer_name(stack);
  const auto& layers = part_of<Module>(stack, "layers", "Module");
  for (int64_t i = 0; layers.find_module(std::to_string(i)); ++i)
    x = part_of<Repeated>(layers, std::to_string(i), kind)(x, others...);
  return stack.find_module("norm") ? part_of<LayerNorm>(stack, "norm", "LayerNorm")(x) : x;
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : Layer("TransformerEncoderLayer"), activation_(options.activation), norm_first_(options.norm_first) {
  add_layer_parts(*this, d_model, nhead, false, options);
}

Tensor TransformerEncoderLayer::operator()(const Tensor& src, const EncodeOptions& options) const {
  const DecodeOptions masks{.tgt_mask = options.src_mask,
                            .tgt_key_padding_mask = options.src_key_padding_mask,
                            .tgt_is_causal = options.is_causal};
  return through_layer(*this, src, {}, masks, norm_first_, activation_);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : Layer("TransformerDecoderLayer"), activation_(options.activation), norm_first_(options.norm_first) {
  add_layer_parts(*this, d_model, nhead, true, options);
}

Tensor TransformerDecoderLayer::operator()(const Tensor& tgt, const Tensor& memory,
                                           const DecodeOptions& options) const {
  if (!memory.defined()) fail<ValueError>("TransformerDecoderLayer: the memory is an undefined Tensor.");
  return through_layer(*this, tgt, memory, options, norm_first_, activation_);
}

TransformerEncoder::TransformerEncoder(const TransformerEncoderLayer& encoder_layer, int64_t num_layers,
                                       const std::optional<LayerNorm>& norm)
    : Layer("TransformerEncoder") {
  add_stack(*this, encoder_layer, num_layers, norm);
}

Tensor TransformerEncoder::operator()(const Tensor& src, const EncodeOptions& options) const {
  return through_stack<TransformerEncoderLayer>(*this, "TransformerEncoderLayer", src, options);
}

TransformerDecoder::TransformerDecoder(const TransformerDecoderLayer& decoder_layer, int64_t num_layers,
                                       const std::optional<LayerNorm>& norm)
    : Layer("TransformerDecoder") {
  add_stack(*this, decoder_layer, num_layers, norm);
}

Tensor TransformerDecoder::operator()(const Tensor& tgt, const Tensor& memory,
                                      const DecodeOptions& options) const {
  return through_stack<TransformerDecoderLayer>(*this, "TransformerDecoderLayer", tgt, memory, options);
}

}  // namespace nn
}  // namespace weft
