#include "nn/layer_name.hpp"

#include <algorithm>
#include <utility>

#include "nn/module_state.hpp"
#include "tensor/naming.hpp"

namespace weft::detail {
namespace {

thread_local const InLayer* innermost_layer = nullptr;

// With a dot before each name. Direct members come first, as they are the usual case.
std::optional<std::string> path_within(const nn::Module& outer, const nn::Module& inner) {
  if (outer.is(inner)) return "";
  for (const bool deep : {false, true}) {
    for (const auto& [name, member] : outer.state().members) {
      const auto* child = std::get_if<nn::Module>(&member);
      if (child == nullptr || (!deep && !child->is(inner))) continue;
      if (const auto rest = path_within(*child, inner)) return "." + name + *rest;
    }
  }
  return std::nullopt;
}

}  // namespace

InLayer::InLayer(const nn::Module& module) {
  if (!wants_names()) return;
  module_.emplace(module);
  std::optional<std::string> path;
  for (const InLayer* layer = innermost_layer; layer != nullptr && !path; layer = layer->outer_) {
    path = path_within(*layer->module_, module);
    if (path) path_ = layer->path_ + *path;
  }
  const auto is_module = [](const auto& member) { return std::holds_alternative<nn::Module>(member.second); };
  if (!path && std::ranges::none_of(module.state().members, is_module)) path_ = "." + module.state().kind;
  outer_ = std::exchange(innermost_layer, this);
  outer_name_ = exchange_layer_name(path_.empty() ? "" : path_.substr(1));
}

InLayer::~InLayer() {
  if (!module_) return;
  innermost_layer = outer_;
  exchange_layer_name(std::move(outer_name_));
}

}  // namespace weft::detail
