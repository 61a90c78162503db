// An optimiser's options by name, so that any of them can be read and changed.
#pragma once

#include <map>
#include <string>

#include "weft/optim.hpp"

namespace weft::detail {

/// Every option but the rate.
using NamedOptions = std::map<std::string, optim::Option, std::less<>>;

/// Calls `visit(name, member)` for those options that this optimiser has.
void visit_options(auto& options, const auto& visit) {
#define WEFT_OPTION(name) \
  if constexpr (requires { options.name; }) visit(#name, options.name)
  WEFT_OPTION(weight_decay);
  WEFT_OPTION(momentum);
  WEFT_OPTION(dampening);
  WEFT_OPTION(nesterov);
  WEFT_OPTION(betas);
  WEFT_OPTION(eps);
  WEFT_OPTION(momentum_decay);
  WEFT_OPTION(decoupled_weight_decay);
  WEFT_OPTION(alpha);
  WEFT_OPTION(centered);
  WEFT_OPTION(lr_decay);
  WEFT_OPTION(initial_accumulator_value);
  WEFT_OPTION(rho);
  WEFT_OPTION(ns_coefficients);
  WEFT_OPTION(ns_steps);
  WEFT_OPTION(adjust_lr_fn);
  WEFT_OPTION(amsgrad);
  WEFT_OPTION(etas);
  WEFT_OPTION(step_sizes);
#undef WEFT_OPTION
}

template <class T>
concept SeveralNumbers = requires { std::tuple_size<T>::value; };

template <class Options>
NamedOptions named_options(const Options& options) {
  NamedOptions named;
  visit_options(options, [&]<class T>(const char* name, const T& member) {
    if constexpr (SeveralNumbers<T>) {
      named.emplace(name, std::apply([](auto... items) { return std::vector<double>{items...}; }, member));
    } else {
      named.emplace(name, member);
    }
  });
  return named;
}

/// The reverse. Each value must have the kind that `named_options` gives it.
template <class Options>
Options typed_options(const NamedOptions& named) {
  Options options;
  visit_options(options, [&]<class T>(const char* name, T& member) {
    if constexpr (SeveralNumbers<T>) {
      auto next = std::get<std::vector<double>>(named.at(name)).begin();
      std::apply([&](auto&... items) { ((items = *next++), ...); }, member);
    } else {
      member = std::get<T>(named.at(name));
    }
  });
  return options;
}

}  // namespace weft::detail
