// An optimiser whose rule its user wrote.
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/check.hpp"
#include "optim/optimizer.hpp"
#include "weft/ops.hpp"

namespace weft::optim {
namespace {

using detail::NamedOptions;
using detail::UpdateRule;
using Names = std::vector<std::string>;

Names names_in(const TensorDict& state) {
  const auto keys = state | std::views::keys;
  return {keys.begin(), keys.end()};
}

NamedOptions checked_options(const std::string& optimizer, const CustomOptions& given) {
  NamedOptions options;
  for (const auto& [name, value] : given.options) {
    if (name == "lr" || name == "step" || name == "has_schedule")
      fail<ValueError>("{}: \"{}\" is weft's own name, so give the option another.", optimizer, name);
    const auto* numbers = std::get_if<std::vector<double>>(&value);
    if (const auto* whole = std::get_if<int64_t>(&value)) {
      options.emplace(name, static_cast<double>(*whole));
    } else if (std::holds_alternative<double>(value) || (numbers != nullptr && !numbers->empty())) {
      options.emplace(name, value);
    } else {
      fail<TypeError>("{}: {} must be a number or several. The rule can capture any other setting.",
                      optimizer, name);
    }
  }
  return options;
}

Tensor like_its_predecessor(const Rule& rule, const std::string& what, const Tensor& next,
                            const Tensor& before) {
  if (!next.defined()) fail<ValueError>("{}: the update gave no tensor for {}.", rule.name, what);
  if (next.shape() != before.shape()) {
    fail<ShapeError>("{}: the update must keep the shape of {}, which is {}, but it gave {}.", rule.name,
                     what, shape_text(before.shape()), shape_text(next.shape()));
  }
  return astype(next, before.dtype());
}

UpdateRule::Step custom_step(const Rule& rule, const Names& names, const TensorDict& options) {
  return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
    TensorDict state;
    for (size_t i = 0; i < names.size(); ++i) state.emplace(names[i], slots[i]);
    const Tensor next = rule.update(parameter, gradient, state, options);
    if (names_in(state) != names) {
      fail<ValueError>("{}: the update must keep the state's names, which init gave as {}, but it left {}.",
                       rule.name, names, names_in(state));
    }
    for (size_t i = 0; i < names.size(); ++i)
      slots[i] = like_its_predecessor(rule, fmt::format("\"{}\"", names[i]), state.at(names[i]), slots[i]);
    return like_its_predecessor(rule, "the parameter", next, parameter);
  };
}

UpdateRule custom_rule(const Rule& custom, const Names& names, const NamedOptions& options) {
  UpdateRule rule{.slots = names, .takes_complex = true};
  struct Place {
    std::string name;
    bool is_scalar;
    std::vector<UpdateRule::Number> numbers;
  };
  std::vector<Place> places;
  for (const auto& [name, value] : options) {
    const auto* several = std::get_if<std::vector<double>>(&value);
    Place& place = places.emplace_back(Place{name, several == nullptr});
    for (const double number : several != nullptr ? *several : std::vector{std::get<double>(value)})
      place.numbers.push_back(rule.number(number));
  }
  rule.begin = [=](const UpdateRule::Scalars& s) {
    TensorDict values{{"lr", s.rate}, {"step", s.count}};
    for (const Place& place : places) {
      Tensors parts;
      for (const UpdateRule::Number number : place.numbers) parts.push_back(s[number]);
      values.emplace(place.name, place.is_scalar ? parts[0] : stack(parts));
    }
    return custom_step(custom, names, values);
  };
  return rule;
}

/// The first state of each parameter, all with the same names.
std::vector<TensorDict> first_states(const Rule& rule, const std::vector<Variable>& parameters) {
  std::vector<TensorDict> states;
  for (const Variable& parameter : parameters) {
    const TensorDict& state = states.emplace_back(
        rule.init ? rule.init(astype(parameter, compute_type(parameter.dtype()))) : TensorDict());
    if (state.contains("group") || state.contains("skipped"))
      fail<ValueError>(R"({}: "group" and "skipped" are weft's own names, so give the state others.)",
                       rule.name);
    if (names_in(state) == names_in(states[0])) continue;
    fail<ValueError>(
        "{}: init must give every parameter the same names, but it gave {} and {}. Give a scalar for what a "
        "parameter does not use.",
        rule.name, names_in(states[0]), names_in(state));
  }
  return states;
}

std::shared_ptr<detail::OptimizerState> make_custom(const Rule& rule,
                                                    const std::vector<Group<CustomOptions>>& groups) {
  const auto is_printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (rule.name.empty() || !std::ranges::all_of(rule.name, is_printable) || !rule.update)
    fail<ValueError>("Custom: a rule needs an update, and a name in ASCII for its checkpoints.");
  auto state = std::make_shared<detail::OptimizerState>(rule.name);
  state->rule_for = [&](const NamedOptions& options) { return custom_rule(rule, {}, options); };
  for (const auto& [members, options] : groups)
    state->add_group(members, options.lr, checked_options(rule.name, options));
  if (state->parameters.empty()) fail<ValueError>("{}: there are no parameters to train.", rule.name);

  // Only now are the parameters known, and with them the names of the state.
  const std::vector<TensorDict> firsts = first_states(rule, state->parameters);
  state->rule_for = [rule, names = names_in(firsts[0])](const NamedOptions& options) {
    return custom_rule(rule, names, options);
  };
  for (detail::OptimizerState::Group& group : state->groups) group.rule = state->rule_for(group.options);
  for (size_t i = 0; i < firsts.size(); ++i) {
    const DType dtype = compute_type(state->parameters[i].dtype());
    for (const auto& [name, value] : firsts[i])
      state->slots[i].push_back(detail::roaming_variable(astype(value, dtype)));
  }
  return state;
}

}  // namespace

Custom::Custom(const Rule& rule, const Parameters& params, const CustomOptions& options)
    : Custom(rule, std::vector<Group<CustomOptions>>{{params, options}}) {}

Custom::Custom(const Rule& rule, const std::vector<Group<CustomOptions>>& groups)
    : Optimizer(make_custom(rule, groups)) {}

}  // namespace weft::optim
