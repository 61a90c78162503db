// Changing an optimiser's options after it was made.
#include "optim/options.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/check.hpp"
#include "ops/host_values.hpp"
#include "optim/optimizer.hpp"

namespace weft {
namespace {

using detail::NamedOptions;
using detail::OptimizerState;
using optim::Option;
using Numbers = std::vector<double>;

const Option& option_named(const OptimizerState& state, const NamedOptions& options, std::string_view name) {
  const auto found = options.find(name);
  if (found != options.end()) return found->second;
  fail<ValueError>("{} has no option \"{}\". Its options are lr, {}.", state.name, name,
                   fmt::join(options | std::views::keys, ", "));
}

std::string kind_text(const Option& option) {
  if (const auto* numbers = std::get_if<Numbers>(&option)) return fmt::format("{} numbers", numbers->size());
  if (std::holds_alternative<bool>(option)) return "true or false";
  if (std::holds_alternative<int64_t>(option)) return "an integer";
  return std::holds_alternative<double>(option) ? "a number" : "a string";
}

Option converted_option(const OptimizerState& state, std::string_view name, const Option& given,
                        const Option& like) {
  if (kind_text(given) == kind_text(like)) return given;
  if (const auto* whole = std::get_if<int64_t>(&given); whole && std::holds_alternative<double>(like))
    return static_cast<double>(*whole);
  fail<TypeError>("{}: {} must be {}, but it is {}.", state.name, name, kind_text(like), kind_text(given));
}

/// Whether they differ only in what a rule takes as numbers.
bool same_switches(const NamedOptions& a, const NamedOptions& b) {
  return std::ranges::equal(a | std::views::values, b | std::views::values, [](const auto& x, const auto& y) {
    return std::holds_alternative<double>(x) || std::holds_alternative<Numbers>(x) || x == y;
  });
}

template <class T>
Tensor host_vector(const Numbers& numbers) {
  const std::vector<T> values(numbers.begin(), numbers.end());
  return detail::from_host(values.data(), {detail::dtype_of<T>(), {std::ssize(values)}}, {});
}

/// A slot that the new rule shares with the old one keeps its values.
void change_slots(OptimizerState& state, const OptimizerState::Group& group,
                  const std::vector<std::string>& names) {
  const std::vector<std::string>& earlier = group.rule.slots;
  for (const size_t i : group.members) {
    const Variable& parameter = state.parameters[i];
    std::vector<Variable> slots;
    for (const std::string& name : names) {
      const auto found = std::ranges::find(earlier, name);
      slots.push_back(found != earlier.end() ? state.slots[i][found - earlier.begin()]
                                             : detail::new_slot(parameter));
    }
    state.slots[i] = std::move(slots);
  }
}

/// Nothing changes unless every group takes the value.
void set_in_groups(OptimizerState& state, std::string_view name, const Option& value, size_t first,
                   size_t end) {
  if (detail::is_tracing()) {
    fail<ValueError>("{}: {} cannot change while a function is being traced. Change it between calls.",
                     state.name, name);
  }
  std::vector<NamedOptions> changed;
  for (size_t g = first; g < end; ++g) {
    NamedOptions& options = changed.emplace_back(state.group_at(g).options);
    const Option converted = converted_option(state, name, value, option_named(state, options, name));
    options.find(name)->second = converted;
    state.rule_for(options);
  }
  for (size_t g = first; g < end; ++g) state.set_options(g, changed[g - first]);
}

double rate_of(const OptimizerState& state, const Option& value) {
  return std::get<double>(converted_option(state, "lr", value, 0.0));
}

}  // namespace

detail::RuleNumbers::RuleNumbers(const Numbers& numbers)
    : narrow(roaming_variable(host_vector<float>(numbers))),
      wide(roaming_variable(host_vector<double>(numbers))) {}

void OptimizerState::set_options(size_t index, const NamedOptions& options) {
  Group& group = groups[index];
  if (options == group.options) return;
  UpdateRule rule = rule_for(options);
  if (rule.slots == group.rule.slots && same_switches(options, group.options)) {
    group.numbers.narrow.assign(host_vector<float>(rule.numbers));
    group.numbers.wide.assign(host_vector<double>(rule.numbers));
  } else {
    change_slots(*this, group, rule.slots);
    group.numbers = RuleNumbers(rule.numbers);
    rule_changes.set(rule_changes.peek() + 1);
  }
  group.rule = std::move(rule);
  group.options = options;
  option_changes.set(option_changes.peek() + 1);
}

namespace optim {

Option Optimizer::option(std::string_view name, size_t group) const {
  if (name == "lr") return lr(group);
  state_->option_changes.get();
  return option_named(*state_, state_->group_at(group).options, name);
}

void Optimizer::set_option(std::string_view name, const Option& value) const {
  name == "lr" ? set_lr(rate_of(*state_, value)) : set_in_groups(*state_, name, value, 0, group_count());
}

void Optimizer::set_option(std::string_view name, const Option& value, size_t group) const {
  state_->group_at(group);
  name == "lr" ? set_lr(rate_of(*state_, value), group)
               : set_in_groups(*state_, name, value, group, group + 1);
}

}  // namespace optim
}  // namespace weft
