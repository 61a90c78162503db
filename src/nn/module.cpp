#include "weft/nn/module.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <ostream>
#include <typeinfo>
#include <unordered_set>

#include "core/check.hpp"
#include "nn/module_state.hpp"
#include "nn/state_dict.hpp"
#include "ops/arguments.hpp"
#include "tensor/deep_copy.hpp"
#include "weft/creation.hpp"

namespace weft {
namespace {

using detail::ModuleState;
using nn::Module;
using nn::Named;

std::string joined(const std::string& prefix, const std::string& name) {
  return prefix.empty() ? name : prefix + "." + name;
}

/// The class's name without its namespaces.
std::string class_name(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  const std::string name = text ? text.get() : type.name();
  const size_t scope = name.substr(0, name.find('<')).rfind("::");
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

/// A handle that was copied to a plain Module no longer knows its class, so the first to know it tells.
void note_kind(const Module& module) {
  std::string& kind = module.state().kind;
  if (kind.empty() && typeid(module) != typeid(Module)) kind = class_name(typeid(module));
}

auto position_of(ModuleState& state, std::string_view name) {
  return std::ranges::find_if(state.members, [&](const auto& member) { return member.first == name; });
}

void set_member(const Module& owner, const std::string& name, ModuleState::Member member) {
  if (name.empty() || name.find('.') != std::string::npos) {
    fail<ValueError>("Module::add: a name must not be empty or hold a dot, but it is \"{}\".", name);
  }
  note_kind(owner);
  ModuleState& state = owner.state();
  state.typed.erase(name);
  if (const auto found = position_of(state, name); found != state.members.end()) {
    found->second = std::move(member);
  } else {
    state.members.emplace_back(name, std::move(member));
  }
  state.revise();
}

template <class Kind>
std::optional<Kind> find_member(ModuleState& state, std::string_view name) {
  state.revision.get();
  const auto found = position_of(state, name);
  if (found == state.members.end() || !std::holds_alternative<Kind>(found->second)) return std::nullopt;
  return std::get<Kind>(found->second);
}

/// Parents come before their children, and a shared module comes once for each path to it.
void collect_paths(const Module& module, const std::string& path, Named<Module>& paths) {
  module.state().revision.get();
  paths.emplace_back(path, module);
  for (const auto& [name, member] : module.state().members) {
    if (const auto* child = std::get_if<Module>(&member)) collect_paths(*child, joined(path, name), paths);
  }
}

Named<Module> every_path(const Module& root) {
  Named<Module> paths;
  collect_paths(root, "", paths);
  return paths;
}

template <class Kind>
Named<Kind> every_member(const Module& root) {
  Named<Kind> found;
  for (const auto& [path, module] : every_path(root)) {
    for (const auto& [name, member] : module.state().members) {
      if (const auto* value = std::get_if<Kind>(&member)) found.emplace_back(joined(path, name), *value);
    }
  }
  return found;
}

template <class Kind>
Named<Kind> each_once(Named<Kind> named) {
  std::unordered_set<const void*> seen;
  std::erase_if(named, [&](const auto& item) { return !seen.insert(&item.second.state()).second; });
  return named;
}

template <class Kind>
std::vector<Kind> without_names(const Named<Kind>& named) {
  std::vector<Kind> values;
  values.reserve(named.size());
  for (const auto& item : named) values.push_back(item.second);
  return values;
}

void check_target_type(std::optional<DType> dtype) {
  if (dtype && !is_floating(*dtype)) {
    fail<TypeError>("Module::to: the type must be floating, but it is {}.", to_string(*dtype));
  }
}

std::string describe(const Module& module, const std::string& kind, const std::string& indent) {
  const ModuleState& state = module.state();
  std::string lines;
  for (const auto& [name, member] : state.members) {
    if (const auto* child = std::get_if<Module>(&member)) {
      lines += fmt::format("{}  ({}): {}\n", indent, name, describe(*child, "Module", indent + "  "));
    }
  }
  return fmt::format("{}({}{})", state.kind.empty() ? kind : state.kind, state.details,
                     lines.empty() ? "" : "\n" + lines + indent);
}

std::shared_ptr<ModuleState> duplicate(const ModuleState& original) {
  auto copy = std::make_shared<ModuleState>(original);
  copy->training = detail::Setting(original.training.peek());
  copy->revision = detail::Setting();
  return copy;
}

}  // namespace

void detail::copy_deeply(const std::function<void()>& copy) {
  struct Scope {
    Duplicates duplicates;
    Duplicates* outer = std::exchange(current_duplicates(), &duplicates);
    ~Scope() { current_duplicates() = outer; }
  } scope;
  copy();
}

const Module* detail::find_child(const Module& module, std::string_view name) {
  ModuleState& state = module.state();
  state.revision.get();
  if (const auto typed = state.typed.find(name); typed != state.typed.end()) return &typed->second();
  const auto found = position_of(state, name);
  return found == state.members.end() ? nullptr : std::get_if<Module>(&found->second);
}

Named<Variable> detail::state_variables(const Module& module) {
  Named<Variable> variables = every_member<Variable>(module);
  for (const auto& [name, parameter] : every_member<nn::Parameter>(module)) {
    variables.emplace_back(name, parameter);
  }
  return variables;
}

void detail::move_variable(const Variable& variable, Device device, std::optional<DType> dtype) {
  // A complex one stays complex, at the width that is asked for.
  const DType own = variable.dtype();
  const DType target = dtype && is_floating(own) ? (is_complex(own) ? complex_type(*dtype) : *dtype) : own;
  if (variable.device() == device && variable.dtype() == target) return;
  const EagerScope eager;
  reset_variable(variable, astype(variable.value(), target).to(device));
}

namespace nn {

Parameter::Parameter(const Tensor& value) : Variable(value) {
  if (!is_complex(value.dtype())) detail::check_floating("Parameter", "the value", value);
}

Module::Module() : Module("") {}

Module::Module(std::string kind, std::string details) : state_(std::make_shared<ModuleState>()) {
  state_->kind = std::move(kind);
  state_->details = std::move(details);
}

Module::Module(const Module& other) : state_(detail::copy_handle(other.state_, duplicate)) {}

Module::~Module() = default;

void Module::insert(const std::string& name, const Module& module, detail::TypedModule typed) const {
  if (std::ranges::any_of(module.modules(), [&](const Module& inner) { return inner.is(*this); })) {
    fail<ValueError>("Module::add: \"{}\" holds the module that it is being added to.", name);
  }
  note_kind(module);
  set_member(*this, name, module);
  if (typed) state_->typed.emplace(name, std::move(typed));
}

void Module::insert(const std::string& name, const Parameter& parameter) const {
  set_member(*this, name, ModuleState::Member(std::in_place_type<Parameter>, parameter));
}

void Module::insert(const std::string& name, const Variable& buffer) const {
  set_member(*this, name, ModuleState::Member(std::in_place_type<Variable>, buffer));
}

void Module::remove(std::string_view name) const {
  const auto found = position_of(*state_, name);
  if (found == state_->members.end()) return;
  state_->typed.erase(found->first);
  state_->members.erase(found);
  state_->revise();
}

std::optional<Module> Module::find_module(std::string_view name) const {
  return find_member<Module>(*state_, name);
}

std::optional<Parameter> Module::find_parameter(std::string_view name) const {
  return find_member<Parameter>(*state_, name);
}

std::optional<Variable> Module::find_buffer(std::string_view name) const {
  return find_member<Variable>(*state_, name);
}

std::vector<Parameter> Module::parameters() const { return without_names(named_parameters()); }
Named<Parameter> Module::named_parameters() const { return each_once(every_member<Parameter>(*this)); }
Named<Variable> Module::named_buffers() const { return each_once(every_member<Variable>(*this)); }
std::vector<Module> Module::modules() const { return without_names(named_modules()); }
Named<Module> Module::named_modules() const { return each_once(every_path(*this)); }

TensorDict Module::state_dict() const { return detail::snapshot(detail::state_variables(*this)); }

IncompatibleKeys Module::load_state_dict(const TensorDict& state, const LoadStateOptions& options) const {
  return detail::restore("load_state_dict", detail::state_variables(*this), state, options.strict);
}

void Module::train(bool mode) const {
  state_->training.set(mode ? 1 : 0);
  for (const auto& [name, member] : state_->members) {
    if (std::holds_alternative<Module>(member)) detail::find_child(*this, name)->train(mode);
  }
}

bool Module::training() const { return state_->training.get() != 0; }

void Module::to(Device device, const ToOptions& options) const {
  check_target_type(options.dtype);
  for (const auto& [name, variable] : detail::state_variables(*this)) {
    detail::move_variable(variable, device, options.dtype);
  }
}

void Module::to(DType dtype) const {
  check_target_type(dtype);
  for (const auto& [name, variable] : detail::state_variables(*this)) {
    detail::move_variable(variable, variable.device(), dtype);
  }
}

std::string to_string(const Module& module) { return describe(module, class_name(typeid(module)), ""); }

std::ostream& operator<<(std::ostream& stream, const Module& module) { return stream << to_string(module); }

}  // namespace nn
}  // namespace weft
