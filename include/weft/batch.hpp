// A batch as the arguments of a loss, each of which is a tree. Nothing here is called directly.
#pragma once

#include <any>
#include <concepts>
#include <memory>
#include <typeinfo>

#include "weft/tree.hpp"

namespace weft::detail {

/// All that a batch holds besides its tensors.
struct BatchForm {
  std::vector<int64_t> words;       // equal only for forms that trace alike
  std::vector<std::any> arguments;  // without their tensors
};
/// Null where each argument is a tensor.
using FormPointer = std::shared_ptr<const BatchForm>;

struct Batch {
  Tensors tensors;
  FormPointer form;
};

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

template <class T>
concept BatchArgument =
    std::convertible_to<T, Tensor> || std::is_arithmetic_v<T> || TupleLike<T> ||
    std::is_convertible_v<T, std::string_view> || std::is_same_v<T, std::nullopt_t> ||
    is_instance<T, std::optional> || is_instance<T, std::vector> || is_instance<T, std::map>;

/// Arguments of which some are more than a tensor.
template <class... Args>
concept Trees = (BatchArgument<Args> && ...) && !(std::convertible_to<Args, Tensor> && ...) &&
                !std::is_same_v<std::tuple<Args...>, std::tuple<Tensors>>;

template <class T>
auto as_argument(const T& value) {
  if constexpr (std::is_same_v<T, std::nullopt_t>) {
    return std::optional<Tensor>();
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<int64_t>(value);
  } else {
    return as_tree(value);
  }
}

template <class... Args>
Batch batch_of(const Args&... args) {
  const std::tuple trees{std::tuple<>(), as_argument(args)...};
  if constexpr ((std::convertible_to<Args, Tensor> && ...)) return {leaves_of(trees)};
  BatchForm form{{reinterpret_cast<intptr_t>(&typeid(trees))}};
  Tensors tensors = leaves_of(trees, &form.words);
  form.arguments = {std::any(with_leaves(as_argument(args), Tensors(tensors.size())))...};
  return {std::move(tensors), std::make_shared<const BatchForm>(std::move(form))};
}

/// A tuple holds the arguments, as a list of tensors does. Anything else is one argument.
template <class Item>
Batch batch_from_item(const Item& item) {
  if constexpr (std::is_same_v<Item, Tensors>) {
    return {item};
  } else if constexpr (TupleLike<Item>) {
    return std::apply([](const auto&... args) { return batch_of(args...); }, item);
  } else {
    return batch_of(item);
  }
}

void check_batch_arity(size_t given, size_t expected);
[[noreturn]] void fail_batch_argument(size_t position);

/// Gives a loss its arguments, one after another.
class ArgumentReader {
 public:
  explicit ArgumentReader(const Batch& batch)
      : tensors_(batch.tensors),
        arguments_(batch.form ? batch.form->arguments : std::vector<std::any>(tensors_.size(), Tensor())) {}

  template <class... Args>
  std::tuple<Args...> read() {
    check_batch_arity(arguments_.size(), sizeof...(Args));
    return std::tuple<Args...>{next<Args>()...};
  }

 private:
  template <class T>
  T next() {
    using Held = std::conditional_t<std::is_integral_v<T>, int64_t, T>;
    if (const auto* form = std::any_cast<Held>(&arguments_[position_])) {
      ++position_;
      const size_t first = std::exchange(used_, used_ + leaves_of(*form).size());
      return static_cast<T>(with_leaves(*form, tensors_, first));
    }
    if constexpr (is_instance<T, std::optional>) {
      return next<typename T::value_type>();
    } else {
      fail_batch_argument(position_);
    }
  }

  const Tensors& tensors_;
  std::vector<std::any> arguments_;
  size_t position_ = 0, used_ = 0;
};

template <class Result, class... Args>
  requires Trees<std::remove_cvref_t<Args>...>
std::tuple<std::remove_cvref_t<Args>...> tree_arguments(const std::function<Result(Args...)>& function);

template <size_t>
using TensorArgument = const Tensor&;

/// Calls `function` with as many tensors as it takes, or else with the list itself.
template <class Function, size_t... Positions>
auto call_on_tensors(Function& function, const Tensors& batch, std::index_sequence<Positions...> /*tried*/) {
  constexpr size_t count = sizeof...(Positions);
  if constexpr (std::is_invocable_v<Function&, TensorArgument<Positions>...>) {
    check_batch_arity(batch.size(), count);
    return function(batch[Positions]...);
  } else if constexpr (count < 12) {
    return call_on_tensors(function, batch, std::make_index_sequence<count + 1>());
  } else {
    return function(batch);
  }
}

template <class Function, class... Args>
auto call_on_trees(Function& function, const Batch& batch, const std::tuple<Args...>* /*types*/) {
  return std::apply(function, ArgumentReader(batch).read<Args...>());
}

/// A function whose parameters are trees gets those, and any other gets the tensors.
template <class Function>
auto call_on_batch(Function& function, const Batch& batch) {
  if constexpr (requires { tree_arguments(std::function(function)); }) {
    using Arguments = decltype(tree_arguments(std::function(function)));
    return call_on_trees(function, batch, static_cast<const Arguments*>(nullptr));
  } else {
    return call_on_tensors(function, batch.tensors, std::index_sequence<>());
  }
}

}  // namespace weft::detail
