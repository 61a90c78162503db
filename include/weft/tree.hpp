// Trees of tensors: what transformations take and return.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/tensor.hpp"

namespace weft::detail {

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_instance<Template<Args...>, Template> = true;

template <class T>
consteval bool is_tree() {
  using Plain = std::remove_cvref_t<T>;
  if constexpr (is_instance<Plain, std::optional> || is_instance<Plain, std::vector> ||
                is_instance<Plain, std::map>) {
    return is_tree<typename Plain::value_type>();
  } else if constexpr (requires { std::tuple_size<Plain>::value; }) {
    return []<size_t... I>(std::index_sequence<I...>) {
      return (is_tree<std::tuple_element_t<I, Plain>>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<Plain>>());
  } else {
    return std::is_same_v<Plain, Tensor> || std::is_integral_v<Plain> || std::is_enum_v<Plain> ||
           std::is_convertible_v<Plain, std::string_view> || requires(Plain tree) { tree.leaves(); };
  }
}

/// Calls `leaf` on each tensor in order, and `fixed` on words that describe everything else.
template <class T, class Leaf, class Fixed>
void visit_tree(T& tree, Leaf& leaf, Fixed& fixed) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Tensor>) {
    leaf(tree);
  } else if constexpr (std::is_integral_v<Plain> || std::is_enum_v<Plain>) {
    fixed(static_cast<int64_t>(tree));
  } else if constexpr (std::is_convertible_v<Plain, std::string_view>) {
    const std::string_view text = tree;
    fixed(static_cast<int64_t>(text.size()));
    for (const char letter : text) fixed(letter);
  } else if constexpr (requires { tree.leaves(); }) {
    visit_tree(tree.leaves(), leaf, fixed);
  } else if constexpr (is_instance<Plain, std::optional>) {
    fixed(tree.has_value());
    if (tree) visit_tree(*tree, leaf, fixed);
  } else if constexpr (requires { std::tuple_size<Plain>::value; }) {
    std::apply([&](auto&... items) { (visit_tree(items, leaf, fixed), ...); }, tree);
  } else if constexpr (is_instance<Plain, std::vector> || is_instance<Plain, std::map>) {
    fixed(static_cast<int64_t>(tree.size()));
    for (auto& item : tree) visit_tree(item, leaf, fixed);
  }
}

template <class T>
Tensors leaves_of(const T& tree, std::vector<int64_t>* structure = nullptr) {
  Tensors leaves;
  auto leaf = [&](const Tensor& tensor) { leaves.push_back(tensor); };
  auto fixed = [&](int64_t word) {
    if (structure != nullptr) structure->push_back(word);
  };
  visit_tree(tree, leaf, fixed);
  return leaves;
}

/// A tree like `tree`, with tensors taken from `leaves`, starting at `first`.
template <class T>
T with_leaves(T tree, const Tensors& leaves, size_t first = 0) {
  auto leaf = [&](Tensor& tensor) { tensor = leaves.at(first++); };
  auto fixed = [](int64_t) {};
  visit_tree(tree, leaf, fixed);
  return tree;
}

Tensor weak_scalar(double value);

/// An argument or result as a tree: a Variable gives its value, and a float becomes a tensor.
template <class T>
auto as_tree(const T& value) {
  if constexpr (std::is_base_of_v<Variable, T>) {
    return value.value();
  } else if constexpr (std::is_floating_point_v<T>) {
    return weak_scalar(value);
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return std::string(value);
  } else {
    static_assert(
        is_tree<T>(),
        "weft: the arguments and results of a transformed function are trees, which are made of "
        "Tensor, std::tuple, std::vector, TensorDict, integers and strings. Capture anything else.");
    return value;
  }
}

template <class Function, class Arguments>
inline constexpr bool accepts = false;
template <class Function, class... Arguments>
inline constexpr bool accepts<Function, std::tuple<Arguments...>> =
    std::is_invocable_v<Function&, const Arguments&...>;

/// Calls `function` on a tuple of arguments; returning nothing counts as the empty tuple.
template <class Function, class Arguments>
auto call_on_tree(Function& function, const Arguments& arguments) {
  static_assert(
      accepts<Function, Arguments>,
      "weft: the transformed function cannot be called with these arguments. It must take as many as "
      "it is given, and each Tensor, Variable or float as a const Tensor&.");
  // After a mistake, a result of the usual type keeps further errors away.
  if constexpr (!accepts<Function, Arguments>) {
    return Tensor();
  } else if constexpr (std::is_void_v<decltype(std::apply(function, arguments))>) {
    std::apply(function, arguments);
    return std::tuple<>();
  } else {
    return as_tree(std::apply(function, arguments));
  }
}

using FlatFunction = std::function<Tensors(const Tensors&)>;

/// One call of a function on trees, seen as a function on their tensors.
template <class Function, class Arguments>
class TreeCall {
 public:
  TreeCall(const Function& function, Arguments arguments)
      : function_(function), arguments_(std::move(arguments)) {}

  const Arguments& arguments() const { return arguments_; }
  Tensors inputs() const { return leaves_of(arguments_); }

  Tensors operator()(const Tensors& inputs) {
    return leaves_of(output_.emplace(call_on_tree(function_, with_leaves(arguments_, inputs))));
  }
  /// A tree like the one that the function returned.
  auto output(const Tensors& leaves) const { return with_leaves(output_.value(), leaves); }

  /// Keeps only the trees' forms.
  void drop_tensors() {
    auto leaf = [](Tensor& tensor) { tensor = {}; };
    auto fixed = [](int64_t) {};
    visit_tree(arguments_, leaf, fixed);
    visit_tree(output_, leaf, fixed);
  }

 private:
  const Function& function_;
  Arguments arguments_;
  std::optional<decltype(call_on_tree(function_, arguments_))> output_;
};

void check_same_form(const std::vector<int64_t>& first, const std::vector<int64_t>& other);

}  // namespace weft::detail

namespace weft {

/// A tree like the first, with `f` of the trees' tensors at each place.
template <class Function, class Tree, class... Others>
Tree tree_map(const Function& f, const Tree& tree, const Others&... others) {
  constexpr bool suits =
      (std::is_same_v<Tree, Others> && ...) && detail::is_tree<Tree>() &&
      std::is_invocable_r_v<Tensor, const Function&, Tensor, std::conditional_t<true, Tensor, Others>...>;
  static_assert(suits,
                "weft: tree_map takes trees of one type, and a function from a Tensor of each to a Tensor.");
  std::vector<int64_t> form;
  Tensors leaves = detail::leaves_of(tree, &form);
  if constexpr (suits) {
    [[maybe_unused]] const auto checked_leaves = [&](const Tree& other) {
      std::vector<int64_t> own;
      Tensors found = detail::leaves_of(other, &own);
      detail::check_same_form(form, own);
      return found;
    };
    [&](const auto&... lists) {
      for (size_t i = 0; i < leaves.size(); ++i) leaves[i] = f(Tensor(leaves[i]), Tensor(lists[i])...);
    }(checked_leaves(others)...);
  }
  return detail::with_leaves(tree, leaves);
}

}  // namespace weft
