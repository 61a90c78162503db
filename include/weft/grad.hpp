#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <tuple>
#include <vector>

#include "weft/tree.hpp"

namespace weft {

/// One gradient for each of some Variables, found by position or by the Variable.
class Gradients {
 public:
  Gradients() = default;
  Gradients(std::vector<Variable> variables, Tensors gradients);

  size_t size() const { return gradients_.size(); }
  const Tensor& operator[](size_t position) const;
  const Tensor& operator[](const Variable& variable) const;
  auto begin() const { return gradients_.begin(); }
  auto end() const { return gradients_.end(); }
  const std::vector<Variable>& variables() const { return variables_; }

  /// For weft's own use.
  Tensors& leaves() { return gradients_; }
  const Tensors& leaves() const { return gradients_; }

 private:
  std::vector<Variable> variables_;
  Tensors gradients_;
};

/// `grad(f, wrt<1>)` differentiates by the second argument; `wrt<0, 1>` gives a tuple.
template <size_t... Positions>
struct Wrt {};
template <size_t... Positions>
inline constexpr Wrt<Positions...> wrt{};

/// `grad(f, wrt<0>, has_aux)`: f returns a tuple of the loss and any tree, which is passed through.
struct HasAux {};
inline constexpr HasAux has_aux{};

namespace detail {

struct Differentiated {
  Tensor value;
  Tensors gradients;  // of the tensors, then of the Variables
};

/// Calls `loss` on stand-ins for `tensors`, and differentiates its scalar result.
Differentiated value_and_grad(const std::function<Tensor(const Tensors&)>& loss, const Tensors& tensors,
                              const std::vector<Variable>& variables);

/// What a gradient is taken by: positions among the arguments, or Variables.
template <size_t... Positions>
struct ByPosition {
  template <class Arguments>
  static constexpr bool suits = ((Positions < std::tuple_size_v<Arguments>) && ...);
  template <class Arguments>
  static auto pick(const Arguments& arguments) {
    return std::make_tuple(std::get<Positions>(arguments)...);
  }
  template <class Arguments>
  static Arguments with(Arguments arguments, const Tensors& leaves) {
    std::tie(std::get<Positions>(arguments)...) = with_leaves(pick(arguments), leaves);
    return arguments;
  }
  template <class Arguments>
  static auto pack(const Arguments& arguments, const Tensors& gradients) {
    auto trees = with_leaves(pick(arguments), gradients);
    if constexpr (sizeof...(Positions) == 1) {
      return std::get<0>(trees);
    } else {
      return trees;
    }
  }
  std::vector<Variable> variables;
};

struct ByVariable : ByPosition<> {
  template <class Arguments>
  Gradients pack(const Arguments& /*arguments*/, const Tensors& gradients) const {
    return {variables, gradients};
  }
};

template <size_t... Positions>
ByPosition<Positions...> selection(Wrt<Positions...> /*positions*/) {
  return {};
}
template <class Variables>
  requires std::is_base_of_v<Variable, typename Variables::value_type>
ByVariable selection(const Variables& variables) {
  return {{std::vector<Variable>(variables.begin(), variables.end())}};
}

template <class Output, bool Aux>
consteval bool holds_loss() {
  if constexpr (Aux && requires { std::tuple_size<Output>::value; }) {
    if constexpr (std::tuple_size_v<Output> == 2)
      return std::is_same_v<std::tuple_element_t<0, Output>, Tensor>;
  }
  return !Aux && std::is_same_v<Output, Tensor>;
}

template <bool Aux, class Function, class By>
auto differentiated(Function function, By by) {
  return [function = std::move(function), by = std::move(by)](const auto&... args) {
    const std::tuple arguments = std::make_tuple(as_tree(args)...);
    using Arguments = std::remove_const_t<decltype(arguments)>;
    using Output = decltype(call_on_tree(function, arguments));
    constexpr bool has_loss = holds_loss<Output, Aux>();
    static_assert(has_loss || !accepts<const Function, Arguments>,
                  "weft: the function that grad is given must return a Tensor, or with has_aux a tuple of a "
                  "Tensor and one more item.");
    static_assert(By::template suits<Arguments>,
                  "weft: wrt names a position beyond the function's arguments.");
    if constexpr (!has_loss || !By::template suits<Arguments>) {
      return std::tuple<std::conditional_t<Aux, std::tuple<Tensor, Tensor>, Tensor>, Tensor>();
    } else {
      std::optional<Output> output;
      const auto loss = [&](const Tensors& leaves) -> Tensor {
        const auto& value = output.emplace(call_on_tree(function, by.with(arguments, leaves)));
        if constexpr (Aux) {
          return std::get<0>(value);
        } else {
          return value;
        }
      };
      const Differentiated result = value_and_grad(loss, leaves_of(by.pick(arguments)), by.variables);
      return std::make_tuple(std::move(output).value(), by.pack(arguments, result.gradients));
    }
  };
}

}  // namespace detail

/// The function that gives `(f(args...), gradients)`, where f returns a floating scalar.
///
/// `by` is `wrt<positions...>`, giving gradients shaped like those arguments, or a list of Variables,
/// giving Gradients. With `has_aux` the result is `((loss, aux), gradients)`.
template <class Function, class By = Wrt<0>>
auto value_and_grad(Function f, const By& by = {}) {
  return detail::differentiated<false>(std::move(f), detail::selection(by));
}
template <class Function, class By>
auto value_and_grad(Function f, const By& by, HasAux /*tag*/) {
  return detail::differentiated<true>(std::move(f), detail::selection(by));
}

/// Like `value_and_grad`, but gives the gradients alone, or with `has_aux`, `(gradients, aux)`.
template <class Function, class By = Wrt<0>>
auto grad(Function f, const By& by = {}) {
  return
      [both = value_and_grad(std::move(f), by)](const auto&... args) { return std::get<1>(both(args...)); };
}
template <class Function, class By>
auto grad(Function f, const By& by, HasAux tag) {
  return [both = value_and_grad(std::move(f), by, tag)](const auto&... args) {
    auto [output, gradients] = both(args...);
    return std::make_tuple(std::move(gradients), std::get<1>(std::move(output)));
  };
}

/// The same values, with no gradient through them.
Tensor stop_gradient(const Tensor& x);

}  // namespace weft
