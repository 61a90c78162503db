// Attention, and the library's side of its module.
#include "layer.hpp"

namespace weft::python {

void bind_attention(nb::module_& core, nb::module_& functional) {
  def(
      functional, "scaled_dot_product_attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value, const OptionalTensor& mask,
         double dropout, bool is_causal, std::optional<double> scale, bool is_grouped) {
        return F::scaled_dot_product_attention(query, key, value,
                                               {or_none(mask), dropout, is_causal, scale, is_grouped});
      },
      "query"_a, "key"_a, "value"_a, "attn_mask"_a = nb::none(), "dropout_p"_a = 0.0, "is_causal"_a = false,
      "scale"_a = nb::none(), "enable_gqa"_a = false,
      "softmax(scale * query @ key.mT) @ value. A bool mask is true where a query may see a key.");
  core.def(
      "add_projections",
      [](const nn::Module& module, const nn::Module& out_proj, int64_t width, int64_t heads, double dropout,
         bool bias, int64_t kdim, int64_t vdim, Raw<OptionalDevice> device, Raw<OptionalType> dtype) {
        const nn::MultiheadAttentionOptions options{
            dropout, bias, kdim, vdim, device.get(), dtype.get().value_or(default_dtype())};
        unlocked([&] { flat::add_projections(module, out_proj, width, heads, options); });
      },
      "module"_a, "out_proj"_a, "width"_a, "heads"_a, "dropout"_a, "bias"_a, "kdim"_a, "vdim"_a,
      "device"_a.none(), "dtype"_a.none());
  core.def(
      "attend",
      [](const nn::Module& module, Raw<Tensors> given, int64_t heads, double dropout,
         Raw<OptionalTensor> padding, bool need_weights, Raw<OptionalTensor> mask, bool average,
         bool is_causal) {
        const Tensors inputs = given.get();
        const nn::AttendOptions options{or_none(padding.get()), need_weights, or_none(mask.get()), average,
                                        is_causal};
        const auto [output, weights] =
            unlocked([&] { return flat::attend(module, inputs, heads, dropout, options); });
        return need_weights ? Tensors{output, weights} : Tensors{output};
      },
      "module"_a, "inputs"_a, "heads"_a, "dropout"_a, "padding"_a.none(), "need_weights"_a, "mask"_a.none(),
      "average"_a, "is_causal"_a);
}

}  // namespace weft::python
