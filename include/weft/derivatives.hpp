// Derivatives beyond `grad`: products with a Jacobian, and control over the backward pass.
#pragma once

#include <functional>
#include <memory>
#include <tuple>

#include "weft/grad.hpp"
#include "weft/tree.hpp"

namespace weft {
namespace detail {

struct Linearised {
  Tensors outputs;
  /// From one cotangent for each output (an undefined one is zero) to one gradient for each primal.
  FlatFunction pull_back;
};
Linearised vjp(const FlatFunction& function, const Tensors& primals);

struct Tangents {
  Tensors outputs;
  Tensors tangents;  // zeros for an output that is not floating
};
Tangents jvp(const FlatFunction& function, const Tensors& primals, const Tensors& tangents);

/// For each output in turn, its derivative by each primal.
Tensors jacobian(const FlatFunction& function, const Tensors& primals);

Tensors recompute(const FlatFunction& function, const Tensors& inputs);

/// Gives one gradient for each input; an undefined Tensor is zero.
using FlatBackward =
    std::function<Tensors(const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents)>;
/// `function` is called once, now. `backward` is kept, and may be called or destroyed later on any thread.
Tensors custom_gradient(const FlatFunction& function, const FlatBackward& backward, const Tensors& inputs);

/// From (inputs, outputs, the inputs' tangents) to the outputs' tangents. It is kept as `backward` is.
using FlatForward = FlatBackward;
Tensors custom_jvp(const FlatFunction& function, const FlatForward& forward, const Tensors& inputs);

// In a namespace of its own, or a call such as `vjp(custom, x)` would find the flat functions by its
// argument.
namespace ruled {

/// The function of some arguments that `flat` gives, with a rule between their tensors.
template <auto flat, bool IsForward, class Function, class Rule>
auto with_rule(Function f, Rule rule) {
  return [f = std::move(f), rule = std::move(rule)](const auto&... args) {
    using Arguments = decltype(std::make_tuple(as_tree(args)...));
    const auto call = std::make_shared<TreeCall<Function, Arguments>>(f, std::make_tuple(as_tree(args)...));
    using Output = decltype(call->output({}));
    constexpr bool suits =
        std::is_invocable_v<const Rule&, Arguments, Output, std::conditional_t<IsForward, Arguments, Output>>;
    static_assert(suits || !accepts<const Function, Arguments>,
                  "weft: a rule takes a tuple of the arguments, the result, and then the result's cotangent "
                  "(custom_gradient) or a tuple of the arguments' tangents (custom_jvp).");
    const auto flat_rule = [call, rule](const Tensors& inputs, const Tensors& outputs, const Tensors& flows) {
      if constexpr (!suits) {
        return flows;
      } else if constexpr (IsForward) {
        return leaves_of(as_tree(rule(with_leaves(call->arguments(), inputs), call->output(outputs),
                                      with_leaves(call->arguments(), flows))));
      } else {
        return leaves_of(as_tree(
            rule(with_leaves(call->arguments(), inputs), call->output(outputs), call->output(flows))));
      }
    };
    auto output = call->output(flat(std::ref(*call), flat_rule, call->inputs()));
    call->drop_tensors();
    return output;
  };
}

}  // namespace ruled
}  // namespace detail

/// Gives `(f(primals...), pull_back)`. `pull_back(cotangent)` takes a tree like the result, and gives a tuple
/// with one gradient for each primal. It may be called many times.
template <class Function, class... Primals>
auto vjp(const Function& f, const Primals&... primals) {
  detail::TreeCall call(f, std::make_tuple(detail::as_tree(primals)...));
  detail::Linearised result = detail::vjp(std::ref(call), call.inputs());
  auto output = call.output(result.outputs);
  auto pull_back = [like = call.arguments(), flat = std::move(result.pull_back)](const auto& cotangent) {
    return detail::with_leaves(like, flat(detail::leaves_of(detail::as_tree(cotangent))));
  };
  return std::make_tuple(std::move(output), std::move(pull_back));
}

/// Gives `(f(primals...), its derivative along the tangents)`, in one pass that keeps no intermediate values.
template <class Function, class... Primals, class... Directions>
auto jvp(const Function& f, const std::tuple<Primals...>& primals,
         const std::tuple<Directions...>& tangents) {
  static_assert(sizeof...(Primals) == sizeof...(Directions), "jvp takes one tangent for each primal");
  const auto as_trees = [](const auto&... items) { return std::make_tuple(detail::as_tree(items)...); };
  detail::TreeCall call(f, std::apply(as_trees, primals));
  const detail::Tangents result =
      detail::jvp(std::ref(call), call.inputs(), detail::leaves_of(std::apply(as_trees, tangents)));
  return std::make_tuple(call.output(result.outputs), call.output(result.tangents));
}
template <class Function>
auto jvp(const Function& f, const Tensor& primal, const Tensor& tangent) {
  return jvp(f, std::tuple{primal}, std::tuple{tangent});
}

/// The function that gives the derivative of a tensor by one argument, with the result's axes and then the
/// argument's. For an argument that is a tree, it gives such a tree.
template <class Function, size_t Position = 0>
auto jacobian(Function f, Wrt<Position> /*by*/ = {}) {
  return [f = std::move(f)](const auto&... args) {
    using By = detail::ByPosition<Position>;
    const std::tuple arguments = std::make_tuple(detail::as_tree(args)...);
    constexpr bool suits =
        Position < sizeof...(args) && std::is_same_v<decltype(detail::call_on_tree(f, arguments)), Tensor>;
    static_assert(
        suits, "weft: jacobian takes a function that returns a Tensor, and one of its arguments' positions.");
    if constexpr (!suits) {
      return Tensor();
    } else {
      const auto flat = [&](const Tensors& leaves) {
        return Tensors{detail::call_on_tree(f, By::with(arguments, leaves))};
      };
      return By::pack(arguments, detail::jacobian(flat, detail::leaves_of(By::pick(arguments))));
    }
  };
}

/// The same for the second derivative by a tensor.
template <class Function, size_t Position = 0>
auto hessian(Function f, Wrt<Position> by = {}) {
  return jacobian(jacobian(std::move(f), by), by);
}

/// The same function, whose gradient runs it again instead of keeping its intermediate values.
template <class Function>
auto recompute(Function f) {
  return [f = std::move(f)](const auto&... args) {
    detail::TreeCall call(f, std::make_tuple(detail::as_tree(args)...));
    return call.output(detail::recompute(std::ref(call), call.inputs()));
  };
}

/// The same function with a gradient of your own. `backward(inputs, output, cotangent)` receives the
/// arguments as a tuple, and gives one gradient for each tensor among them; `Tensor()` stands for zero.
template <class Function, class Backward>
auto custom_gradient(Function f, Backward backward) {
  return detail::ruled::with_rule<detail::custom_gradient, false>(std::move(f), std::move(backward));
}

/// The same function with a forward derivative of your own, from which its gradient follows too.
/// `forward(inputs, output, tangents)` receives two tuples, and gives the output's tangent, linear in theirs.
template <class Function, class Forward>
auto custom_jvp(Function f, Forward forward) {
  return detail::ruled::with_rule<detail::custom_jvp, true>(std::move(f), std::move(forward));
}

}  // namespace weft
