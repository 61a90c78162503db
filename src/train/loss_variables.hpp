// The Variables that a loss assigns outside the model, such as a running average. They are state of the run.
//
// They have no names, and only a trace finds them. So a checkpoint numbers them, and says where they came
// among the outside Variables that the loss used.
#pragma once

#include <optional>
#include <string_view>

#include "train/terms.hpp"
#include "weft/nn/module.hpp"

namespace weft::detail {

class LossVariables {
 public:
  using Known = std::unordered_set<const VariableState*>;

  /// Takes note of what a trace did with Variables other than the `known`. A ValueError if they do not fit
  /// the values that were loaded for them.
  void note(const LossRecord& record, const Known& known);
  /// Gives the loaded values to those Variables that have been found.
  void deliver();
  /// Whether some have not.
  bool awaits_trace() const;

  nn::Named<Variable> variables() const;
  TensorDict save() const;
  /// Takes its entries out of a saved Trainer. If some of their Variables are not found yet, gives the types
  /// of a batch on which to trace the loss.
  std::optional<std::vector<TensorState>> load(std::string_view function, TensorDict& state);

 private:
  struct Slot {
    std::optional<Variable> variable;
    Tensor loaded;
  };

  std::optional<size_t> slot_of(const Variable& variable) const;
  void match_by_use(const std::vector<Variable>& used);
  void check_loaded(size_t slot) const;

  std::vector<Slot> slots_;
  std::vector<int64_t> uses_;  // for each outside Variable of the last trace, its slot or -1
  std::vector<Type> batch_;    // of that trace
};

}  // namespace weft::detail
