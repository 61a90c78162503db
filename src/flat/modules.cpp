#include <algorithm>
#include <array>

#include "flat/flat.hpp"
#include "nn/attention.hpp"
#include "nn/composite.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "tensor/naming.hpp"

namespace weft::flat {

const nn::Named<Member>& members_of(const nn::Module& module) { return module.state().members; }

void set_members(const nn::Module& module, nn::Named<Member> members) {
  const auto identity = [](const auto& handle) -> const void* { return &handle.state(); };
  const auto same = [&](const auto& a, const auto& b) {
    return a.first == b.first && std::visit(identity, a.second) == std::visit(identity, b.second);
  };
  detail::ModuleState& state = module.state();
  if (std::ranges::equal(members, state.members, same)) return;
  state.members = std::move(members);
  state.typed.clear();
  state.revise();
}

void set_kind(const nn::Module& module, std::string kind) { module.state().kind = std::move(kind); }
void set_details(const nn::Module& module, std::string details) {
  module.state().details = std::move(details);
}
void set_training(const nn::Module& module, bool mode) { module.state().training.set(mode ? 1 : 0); }
void revise(const nn::Module& module) { module.state().revise(); }

bool note_use(const nn::Module& module) {
  module.state().revision.get();
  return detail::wants_names();
}

void in_layer(const nn::Module& module, const std::function<void()>& call) {
  const detail::InLayer layer_name(module);
  call();
}

void add_projections(const nn::Module& module, const nn::Module& out_proj, int64_t embed_dim,
                     int64_t num_heads, const nn::MultiheadAttentionOptions& options) {
  detail::add_projections(module, out_proj, embed_dim, num_heads, options);
}

std::tuple<Tensor, Tensor> attend(const nn::Module& module, const Tensors& inputs, int64_t num_heads,
                                  double dropout, const nn::AttendOptions& options) {
  return detail::attend(module, inputs, num_heads, dropout, options);
}

std::vector<EncoderPart> encoder_parts(int64_t d_model, int64_t dim_feedforward, bool has_memory) {
  constexpr std::array kinds{"attention", "linear", "norm", "dropout"};
  std::vector<EncoderPart> parts;
  for (const auto& [name, kind, inputs, outputs] :
       detail::encoder_parts(d_model, dim_feedforward, has_memory))
    parts.emplace_back(name, kinds.at(static_cast<size_t>(kind)), inputs, outputs);
  return parts;
}

Tensor encode(const Tensor& src, bool norm_first, bool has_memory,
              const std::function<Tensor(std::string_view name, const Tensor& input)>& apply) {
  return detail::encode(src, norm_first, has_memory, apply);
}

void apply_in_turn(size_t layers, const std::function<void(size_t)>& apply,
                   const std::function<void(size_t)>& blame) {
  detail::apply_in_turn(layers, apply, blame);
}

std::string message_in_layer(size_t position, std::string_view kind, std::string_view message) {
  return detail::message_in_layer(position, kind, message);
}

size_t layer_position(int64_t position, int64_t layers) { return detail::layer_position(position, layers); }

}  // namespace weft::flat
