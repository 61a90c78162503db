// Between named Variables and the dictionaries in which models, optimisers and trainers are saved.
#pragma once

#include <string_view>

#include "weft/nn/module.hpp"

namespace weft::detail {

TensorDict snapshot(const nn::Named<Variable>& variables);

/// Takes out the entries whose names start so. They keep their names.
TensorDict extract_prefixed(TensorDict& state, const std::string& prefix);

/// Values of their Variables' types and devices, so that assigning them cannot fail.
using Assignments = std::vector<std::pair<Variable, Tensor>>;

/// What a strict `restore` would assign.
Assignments assignments_from(std::string_view function, const nn::Named<Variable>& variables,
                             const TensorDict& state);

/// Assigns each value to the Variable of its name, or raises and changes nothing. If `strict`, every name
/// must be known and every Variable must get a value, under one of its names at least.
nn::IncompatibleKeys restore(std::string_view function, const nn::Named<Variable>& variables,
                             const TensorDict& state, bool strict);

}  // namespace weft::detail
