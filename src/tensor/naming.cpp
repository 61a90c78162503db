#include "tensor/naming.hpp"

#include <utility>

#include "tensor/context.hpp"
#include "tensor/observers.hpp"

namespace weft::detail {
namespace {

thread_local std::string_view function_name;

struct Names {
  std::string layer;
  ir::Origin common;
};

Names& names() {
  thread_local Names own;
  return own;
}

ir::Origin in_layer(std::string_view name) {
  const std::string& layer = names().layer;
  return std::make_shared<const std::string>(layer.empty() ? std::string(name)
                                                           : layer + ": " + std::string(name));
}

}  // namespace

bool wants_names() { return is_observed() || is_tracing(); }

ir::Origin current_origin() {
  if (!wants_names()) return nullptr;
  return names().common ? names().common : in_layer(function_name.empty() ? "operation" : function_name);
}

FunctionName::FunctionName(std::string_view function) : outer_(std::exchange(function_name, function)) {}
FunctionName::~FunctionName() { function_name = outer_; }

CommonName::CommonName(ir::Origin name, bool within_layer) : is_set_(name && !names().common) {
  if (is_set_) names().common = within_layer ? in_layer(*name) : std::move(name);
}

CommonName::~CommonName() {
  if (is_set_) names().common = nullptr;
}

ir::Origin name_if_wanted(std::initializer_list<std::string_view> parts) {
  if (!wants_names()) return nullptr;
  std::string text;
  for (const std::string_view part : parts) text += part;
  return std::make_shared<const std::string>(std::move(text));
}

std::string exchange_layer_name(std::string name) { return std::exchange(names().layer, std::move(name)); }

}  // namespace weft::detail
