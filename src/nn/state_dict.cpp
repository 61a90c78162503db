#include "nn/state_dict.hpp"

#include <map>
#include <unordered_set>

#include "core/check.hpp"
#include "nn/module_state.hpp"
#include "weft/creation.hpp"

namespace weft::detail {
namespace {

/// The first few, quoted.
std::string listed(const std::vector<std::string>& names) {
  constexpr size_t shown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), shown); ++i) {
    text += fmt::format("{}\"{}\"", i == 0 ? "" : ", ", names[i]);
  }
  return names.size() > shown ? fmt::format("{} and {} more", text, names.size() - shown) : text;
}

void check_fits(std::string_view function, const std::string& name, const Variable& variable,
                const Tensor& value) {
  if (value.shape() != variable.shape()) {
    fail<ShapeError>("{}: \"{}\" must have shape {}, but the state gives {}.", function, name,
                     shape_text(variable.shape()), shape_text(value.shape()));
  }
  if (is_floating(value.dtype()) != is_floating(variable.dtype()) ||
      (is_complex(value.dtype()) && !is_complex(variable.dtype()))) {
    fail<TypeError>("{}: \"{}\" holds {}, but the state gives {}.", function, name,
                    to_string(variable.dtype()), to_string(value.dtype()));
  }
}

struct Match {
  Assignments assignments;
  std::vector<std::string> missing;
  std::vector<std::string> unknown;
};

Match match(std::string_view function, const nn::Named<Variable>& variables, const TensorDict& state) {
  const std::map<std::string, Variable> by_name(variables.begin(), variables.end());
  Match result;
  std::unordered_set<const VariableState*> covered;
  for (const auto& [name, value] : state) {
    const auto found = by_name.find(name);
    if (found == by_name.end()) {
      result.unknown.push_back(name);
      continue;
    }
    check_fits(function, name, found->second, value);
    result.assignments.emplace_back(found->second, value);
    covered.insert(&found->second.state());
  }
  for (const auto& [name, variable] : variables) {
    if (!covered.contains(&variable.state())) result.missing.push_back(name);
  }
  return result;
}

Match converted_match(std::string_view function, const nn::Named<Variable>& variables,
                      const TensorDict& state, bool strict) {
  Match found = match(function, variables, state);
  if (strict && !(found.missing.empty() && found.unknown.empty())) {
    const std::string lacks = found.missing.empty() ? "" : " It lacks " + listed(found.missing) + ".";
    const std::string extra = found.unknown.empty() ? "" : " Nothing is named " + listed(found.unknown) + ".";
    fail<ValueError>("{}: the state does not fit.{}{}", function, lacks, extra);
  }
  for (auto& [variable, value] : found.assignments) {
    value = astype(value, variable.dtype()).to(variable.device());
  }
  return found;
}

}  // namespace

TensorDict snapshot(const nn::Named<Variable>& variables) {
  TensorDict state;
  for (const auto& [name, variable] : variables) state.emplace(name, variable.value());
  return state;
}

TensorDict extract_prefixed(TensorDict& state, const std::string& prefix) {
  TensorDict part;
  for (auto entry = state.lower_bound(prefix); entry != state.end() && entry->first.starts_with(prefix);)
    part.insert(state.extract(entry++));
  return part;
}

Assignments assignments_from(std::string_view function, const nn::Named<Variable>& variables,
                             const TensorDict& state) {
  return converted_match(function, variables, state, true).assignments;
}

nn::IncompatibleKeys restore(std::string_view function, const nn::Named<Variable>& variables,
                             const TensorDict& state, bool strict) {
  Match found = converted_match(function, variables, state, strict);
  for (const auto& [variable, value] : found.assignments) variable.assign(value);
  return {std::move(found.missing), std::move(found.unknown)};
}

void with_state(const nn::Module& module, const TensorDict& state, const std::function<void()>& body) {
  const Match found = match("functional_call", state_variables(module), state);
  if (!found.unknown.empty()) {
    fail<ValueError>("functional_call: nothing in the module is named {}.", listed(found.unknown));
  }
  Tape tape;
  for (const auto& [variable, value] : found.assignments) tape.substitute(variable, value);
  tape.record(body);
}

}  // namespace weft::detail
