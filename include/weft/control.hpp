// Branches and loops that depend on the values in tensors, and so can be compiled.
#pragma once

#include <functional>
#include <optional>
#include <tuple>

#include "weft/tree.hpp"

namespace weft {

struct WhileOptions {
  /// Running past it is an error. A gradient needs it.
  std::optional<int64_t> max_steps;
};

namespace detail {

Tensors cond(const Tensor& predicate, const FlatFunction& if_true, const FlatFunction& if_false,
             const Tensors& operands);
Tensors while_loop(const std::function<Tensor(const Tensors&)>& keep_going, const FlatFunction& body,
                   const Tensors& carry, const WhileOptions& options);

/// A long loop calls it between its steps, a few times a second, and stops if it throws.
void set_interruption_check(void (*check)());

}  // namespace detail

/// `predicate ? if_true(operands...) : if_false(operands...)`, for a bool tensor with one element. Both
/// functions are traced and must give trees of the same form, shapes and types. Only the chosen one runs.
template <class IfTrue, class IfFalse, class... Operands>
auto cond(const Tensor& predicate, const IfTrue& if_true, const IfFalse& if_false,
          const Operands&... operands) {
  const std::tuple arguments = std::make_tuple(detail::as_tree(operands)...);
  detail::TreeCall first(if_true, arguments);
  detail::TreeCall second(if_false, arguments);
  static_assert(std::is_same_v<decltype(first.output({})), decltype(second.output({}))>,
                "cond's functions return the same type");
  return first.output(detail::cond(predicate, std::ref(first), std::ref(second), first.inputs()));
}

/// `while (keep_going(carry)) carry = body(carry);`, which gives the last carry. That is a tree, and keeps
/// its shapes and types.
template <class KeepGoing, class Body, class Carry>
auto while_loop(const KeepGoing& keep_going, const Body& body, const Carry& carry,
                const WhileOptions& options = {}) {
  const auto first = detail::as_tree(carry);
  const auto holds = [&](const Tensors& leaves) -> Tensor {
    return keep_going(detail::with_leaves(first, leaves));
  };
  const auto step = [&](const Tensors& leaves) {
    return detail::leaves_of(detail::as_tree(body(detail::with_leaves(first, leaves))));
  };
  return detail::with_leaves(first, detail::while_loop(holds, step, detail::leaves_of(first), options));
}

}  // namespace weft
