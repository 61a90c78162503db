// An optimiser's state dict. A state is loaded whole, options included, into an optimiser of its own kind, or
// not at all.
#include <algorithm>
#include <cmath>
#include <set>

#include "core/check.hpp"
#include "nn/state_dict.hpp"
#include "ops/host_values.hpp"
#include "optim/optimizer.hpp"

namespace weft::detail {
namespace {

/// The names of a saved state's entries.
class Keys {
 public:
  explicit Keys(const OptimizerState::Names& names) : names_(names) {}

  std::string of(std::string_view entry) const { return names_.prefix + std::string(entry); }
  std::string of_group(size_t group, std::string_view entry) const {
    return fmt::format("{}param_groups.{}.{}", names_.prefix, group, entry);
  }
  std::string of_parameter(size_t position, std::string_view entry) const {
    return fmt::format("{}state.{}.{}", names_.prefix, parameter(position), entry);
  }
  std::string parameter(size_t position) const {
    return names_.parameters.empty() ? std::to_string(position) : names_.parameters[position];
  }

 private:
  const OptimizerState::Names& names_;
};

Tensor text_tensor(const std::string& text) {
  return from_host(text.data(), {uint8, {std::ssize(text)}}, {});
}

std::string printable_text(const Tensor& letters) {
  std::string text;
  for (const int64_t letter : letters.to_vector<int64_t>())
    text += letter >= ' ' && letter <= '~' ? static_cast<char>(letter) : '?';
  return text;
}

Tensor option_tensor(const optim::Option& option) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, std::string>) {
          return text_tensor(value);
        } else if constexpr (std::is_arithmetic_v<T>) {
          return host_scalar(value);
        } else {
          return from_host(value.data(), {float64, {std::ssize(value)}}, {});
        }
      },
      option);
}

/// The group's options, with the values that the state has for them.
NamedOptions take_options(std::string_view function, NamedOptions options, size_t number, TensorDict& state,
                          const Keys& keys) {
  for (auto& [name, option] : options) {
    const auto entry = state.extract(keys.of_group(number, name));
    if (!entry) continue;
    const Tensor& saved = entry.mapped();
    if (!std::holds_alternative<std::string>(option) && saved.shape() != option_tensor(option).shape())
      fail<ValueError>("{}: \"{}\" is damaged: it has the shape {}.", function, entry.key(),
                       shape_text(saved.shape()));
    std::visit(
        [&]<class T>(T& value) {
          if constexpr (std::is_same_v<T, std::string>) {
            value = printable_text(saved);
          } else if constexpr (std::is_arithmetic_v<T>) {
            value = saved.item<T>();
          } else {
            value = saved.to_vector<double>();
          }
        },
        option);
  }
  return options;
}

/// Takes an entry that a state may lack out of it.
std::optional<int64_t> take_count(std::string_view function, TensorDict& state, const std::string& key) {
  const auto entry = state.extract(key);
  if (!entry) return std::nullopt;
  if (type_of(entry.mapped()) != Type{int64, {}} || entry.mapped().item<int64_t>() < 0)
    fail<ValueError>("{}: \"{}\" is damaged: it must be a count.", function, key);
  return entry.mapped().item<int64_t>();
}

void check_algorithm(std::string_view function, const OptimizerState& optimizer, TensorDict& state,
                     const Keys& keys) {
  const auto entry = state.extract(keys.of("algorithm"));
  if (!entry) return;
  const std::string saved = printable_text(entry.mapped());
  if (saved == optimizer.name) return;
  fail<ValueError>(
      "{0}: the state is that of {1:.40}, but this optimiser is {2}. Go on with {1:.40}, or load only the "
      "model's weights.",
      function, saved, optimizer.name);
}

/// A group is known by its parameters, so the groups may come in any order.
std::vector<size_t> match_groups(std::string_view function, const OptimizerState& optimizer,
                                 TensorDict& state, const Keys& keys) {
  std::vector<size_t> saved_as;
  std::set<size_t> taken;
  for (const OptimizerState::Group& group : optimizer.groups) {
    std::optional<size_t> own;
    for (const size_t i : group.members) {
      const std::optional<int64_t> saved = take_count(function, state, keys.of_parameter(i, "group"));
      if (!saved || own == static_cast<size_t>(*saved)) continue;
      if (own || !taken.insert(*saved).second) {
        fail<ValueError>("{}: parameter {} was saved in a group with other parameters. Make the same groups.",
                         function, keys.parameter(i));
      }
      own = *saved;
    }
    saved_as.push_back(own.value_or(saved_as.size()));
  }
  return saved_as;
}

void check_rate(std::string_view function, const OptimizerState::Group& group, size_t number,
                TensorDict& state, const Keys& keys) {
  const std::optional<int64_t> had_schedule =
      take_count(function, state, keys.of_group(number, "has_schedule"));
  const auto saved = state.find(keys.of_group(number, "lr"));
  if (saved == state.end() || saved->second.size() != 1) return;
  const auto rate = saved->second.item<double>();
  if (std::isnan(rate)) {
    if (group.schedule) return;
    fail<ValueError>("{}: group {} was saved with a schedule. Give it that schedule before loading.",
                     function, number);
  }
  check_not_negative(function, "the saved lr", rate);
  // A run that began with a schedule and was then given a number goes on with that number.
  if (had_schedule == 0 && std::isnan(group.rate.value().item<double>())) {
    fail<ValueError>(
        "{}: group {} was saved with the constant rate {}, but now has a schedule. Give it a number as its "
        "lr, "
        "load the state, and then set the schedule.",
        function, number, rate);
  }
}

}  // namespace

TensorDict OptimizerState::save(const Names& names) const {
  follow_types();
  const Keys keys(names);
  TensorDict state{{keys.of("algorithm"), text_tensor(name)}, {keys.of("step"), updates.value()}};
  std::vector<int64_t> missed(parameters.size());
  if (std::ranges::any_of(lags, &Setting::peek)) missed = skipped.value().to_vector<int64_t>();
  for (int64_t g = 0; g < std::ssize(groups); ++g) {
    const Group& group = groups[g];
    state.emplace(keys.of_group(g, "lr"), group.rate.value());
    state.emplace(keys.of_group(g, "has_schedule"), host_scalar(int64_t{group.schedule ? 1 : 0}));
    for (const auto& [option, value] : group.options)
      state.emplace(keys.of_group(g, option), option_tensor(value));
    for (const size_t i : group.members) {
      for (size_t s = 0; s < slots[i].size(); ++s)
        state.emplace(keys.of_parameter(i, group.rule.slots[s]), slots[i][s].value());
      if (groups.size() > 1) state.emplace(keys.of_parameter(i, "group"), host_scalar(g));
      if (missed[i] > 0) state.emplace(keys.of_parameter(i, "skipped"), host_scalar(missed[i]));
    }
  }
  return state;
}

std::function<void()> OptimizerState::loading(std::string_view function, TensorDict state,
                                              const Names& names) {
  follow_types();
  const Keys keys(names);
  check_algorithm(function, *this, state, keys);
  const std::vector<size_t> saved_as = match_groups(function, *this, state, keys);
  nn::Named<Variable> named{{keys.of("step"), updates}};
  std::vector<NamedOptions> options;
  std::vector<std::vector<Variable>> loaded_slots = slots;
  std::vector<int64_t> missed(parameters.size());
  for (size_t g = 0; g < groups.size(); ++g) {
    const Group& group = groups[g];
    check_rate(function, group, saved_as[g], state, keys);
    named.emplace_back(keys.of_group(saved_as[g], "lr"), group.rate);
    // Other options, such as a momentum, may come with other slots.
    const UpdateRule rule =
        rule_for(options.emplace_back(take_options(function, group.options, saved_as[g], state, keys)));
    for (const size_t i : group.members) {
      if (rule.slots != group.rule.slots) loaded_slots[i].clear();
      for (size_t s = 0; s < rule.slots.size(); ++s) {
        if (s == loaded_slots[i].size()) loaded_slots[i].push_back(new_slot(parameters[i]));
        named.emplace_back(keys.of_parameter(i, rule.slots[s]), loaded_slots[i][s]);
      }
      missed[i] = take_count(function, state, keys.of_parameter(i, "skipped")).value_or(0);
    }
  }
  Assignments assignments = assignments_from(function, named, state);
  assignments.emplace_back(skipped, from_host(missed.data(), {int64, skipped.shape()}, {}));
  return [this, options, loaded_slots, assignments, missed] {
    for (size_t g = 0; g < groups.size(); ++g) set_options(g, options[g]);
    slots = loaded_slots;
    for (const auto& [variable, value] : assignments) variable.assign(value);
    for (size_t i = 0; i < missed.size(); ++i) {
      if (missed[i] > 0) lags[i].set(1);
    }
  };
}

}  // namespace weft::detail
