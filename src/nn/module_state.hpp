// What a Module holds.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tensor/context.hpp"
#include "weft/nn/layers.hpp"

namespace weft::detail {

struct ModuleState {
  using Member = std::variant<nn::Parameter, Variable, nn::Module>;

  std::string kind;
  std::string details;
  nn::Named<Member> members;
  /// The members that are modules, as they were added.
  std::map<std::string, TypedModule, std::less<>> typed;
  std::vector<nn::Sequential::Item> sequence;
  Setting training{1};
  /// Counts changes of the members, so that a compiled function that looked one up traces again.
  Setting revision;

  void revise() const { revision.set(revision.peek() + 1); }
};

/// The direct member of that name, with its own class where that is known. Null unless it is a module.
const nn::Module* find_child(const nn::Module& module, std::string_view name);

/// Every parameter and buffer of the tree, a shared one under each of its names.
nn::Named<Variable> state_variables(const nn::Module& module);

/// Moves a Variable in place, and converts it if it is floating.
void move_variable(const Variable& variable, Device device, std::optional<DType> dtype = std::nullopt);

}  // namespace weft::detail
