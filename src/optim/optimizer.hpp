// What every optimiser shares. A new one only states its UpdateRule.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "optim/options.hpp"
#include "optim/rule.hpp"
#include "tensor/context.hpp"
#include "weft/compile.hpp"
#include "weft/nn/module.hpp"
#include "weft/optim.hpp"

namespace weft::detail {

struct OptimizerState {
  struct Group {
    UpdateRule rule;
    std::vector<size_t> members;  // positions in `parameters`
    Variable rate;                // float64; NaN while the schedule decides
    optim::Schedule schedule;
    NamedOptions options;
    RuleNumbers numbers;
  };

  explicit OptimizerState(std::string_view optimizer);

  void add_group(const optim::Parameters& members, const optim::LearningRate& rate, NamedOptions options);
  /// Raises if there is no such group.
  Group& group_at(size_t index);
  /// Replaces all of a group's options, or raises and changes nothing.
  void set_options(size_t index, const NamedOptions& options);

  /// The rate of the group's next update.
  Tensor rate_of(const Group& group, DType dtype) const;

  /// Gives the slots the type that goes with their parameter's, which Module::to may have changed.
  void follow_types() const;
  /// Every Variable that an update may change, apart from the parameters.
  nn::Named<Variable> variables() const;

  /// Where a saved state has its entries, and what it calls the parameters. By default, by their positions.
  struct Names {
    std::string prefix;
    std::vector<std::string> parameters;
  };
  TensorDict save(const Names& names) const;
  /// Checks a saved state, and gives the function that loads it, which cannot fail.
  std::function<void()> loading(std::string_view function, TensorDict state, const Names& names);

  /// Counts `updates_left_out`, an int64 scalar, as updates that those parameters had no part in.
  void leave_out(const std::vector<size_t>& positions, const Tensor& updates_left_out) const;

  std::string name;
  std::function<UpdateRule(const NamedOptions&)> rule_for;  // raises for options that are not allowed
  std::vector<Variable> parameters;
  std::vector<std::vector<Variable>> slots;  // of each parameter
  std::vector<Group> groups;
  Variable updates;
  Setting rule_changes;    // of a schedule, or of what a rule computes
  Setting option_changes;  // of any option but the rate
  /// For each parameter, how many of the updates left it out, and whether any may have. Its rule counts only
  /// the others, as in PyTorch.
  Variable skipped;
  std::vector<Setting> lags;
  ProgramCache programs;
};

/// The state of an optimiser whose groups have the rule `rule_for(options)`.
template <class Options, class RuleFor>
std::shared_ptr<OptimizerState> make_optimizer(std::string_view name,
                                               const std::vector<optim::Group<Options>>& groups,
                                               RuleFor rule_for) {
  auto state = std::make_shared<OptimizerState>(name);
  state->rule_for = [rule_for](const NamedOptions& named) { return rule_for(typed_options<Options>(named)); };
  for (const auto& [members, options] : groups) state->add_group(members, options.lr, named_options(options));
  if (state->parameters.empty()) throw ValueError(state->name + ": there are no parameters to train.");
  return state;
}

/// Zeros, in the type that the parameter is updated in.
Variable new_slot(const Variable& parameter);
/// Converts it, if its parameter's type has changed.
void follow_type(const Variable& slot, const Variable& parameter);

}  // namespace weft::detail
