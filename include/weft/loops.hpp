// Applying a function to each slice of some tensors: to all at once, or to one after another.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <tuple>
#include <vector>

#include "weft/tree.hpp"

namespace weft {

/// The axis that `vmap` maps over, or `std::nullopt` for a value that all elements share.
using MappedAxis = std::optional<int64_t>;

/// One axis for everything, or a list with one for each item.
class MappedAxes {
 public:
  MappedAxes(int64_t axis) : list_{axis} {}
  MappedAxes(std::nullopt_t none) : list_{none} {}
  MappedAxes(std::initializer_list<MappedAxis> list) : list_(list) {}

  /// For weft's own use: an axis for each tensor, given how many tensors each item holds.
  std::vector<MappedAxis> spread(const char* option, const std::vector<size_t>& counts) const;

 private:
  std::vector<MappedAxis> list_;
};

struct VmapOptions {
  /// The items are the arguments.
  MappedAxes in_axes = 0;
  /// The items are those of a result that is a tuple.
  MappedAxes out_axes = 0;
};

struct ScanOptions {
  /// The number of steps; needed only when there is nothing to slice.
  std::optional<int64_t> length;
  /// Starts at the last slice. The stacked results still line up with the slices.
  bool reverse = false;
};

struct AssociativeScanOptions {
  int64_t axis = 0;
  /// Starts at the last element, so the function's first argument stands for the later ones.
  bool reverse = false;
};

namespace detail {

struct Mapped {
  Tensors tensors;
  std::vector<MappedAxis> axes;  // one for each tensor
};
Tensors vmap(const std::function<Mapped(const Tensors&)>& function, const Mapped& inputs);

struct Scanned {
  Tensors carry;
  Tensors slices;  // of one step for the body, and stacked for `scan` itself
};
/// `body` is traced once, or twice if a carry is a plain float, whose type the body decides.
Scanned scan(const std::function<Scanned(const Scanned&)>& body, const Scanned& inputs,
             const ScanOptions& options);

using Combine = std::function<Tensors(const Tensors&, const Tensors&)>;
Tensors associative_scan(const Combine& combine, Tensors xs, const AssociativeScanOptions& options);

/// How many tensors each item of a tuple holds; any other tree is one item.
template <class Tree>
std::vector<size_t> item_sizes(const Tree& tree) {
  if constexpr (requires { std::tuple_size<Tree>::value; }) {
    return std::apply([](const auto&... items) { return std::vector<size_t>{leaves_of(items).size()...}; },
                      tree);
  } else {
    return {leaves_of(tree).size()};
  }
}

}  // namespace detail

/// The function that applies `f` to every slice of its arguments at once, and stacks the results.
template <class Function>
auto vmap(Function f, VmapOptions options = {}) {
  return [f = std::move(f), options = std::move(options)](const auto&... args) {
    detail::TreeCall call(f, std::make_tuple(detail::as_tree(args)...));
    const auto flat = [&](const Tensors& inputs) -> detail::Mapped {
      const Tensors outputs = call(inputs);
      return {outputs, options.out_axes.spread("out_axes", detail::item_sizes(call.output(outputs)))};
    };
    return call.output(detail::vmap(
        flat, {call.inputs(), options.in_axes.spread("in_axes", detail::item_sizes(call.arguments()))}));
  };
}

/// Runs `(carry, y) = f(carry, x)` for each slice x along the first axis of the tree `xs`, and gives
/// `(the last carry, the stacked y)`. Pass or return `std::tuple<>()` where there is no x or y.
template <class Function, class Carry, class Slices>
auto scan(const Function& f, const Carry& carry, const Slices& xs, const ScanOptions& options = {}) {
  const auto first = detail::as_tree(carry);
  const auto sliced = detail::as_tree(xs);
  constexpr bool suits = requires { requires std::tuple_size<decltype(f(first, sliced))>::value == 2; };
  static_assert(suits,
                "weft: the function that scan is given must take (carry, x), with each Tensor or float "
                "as a const Tensor&, and return a tuple of (carry, y).");
  if constexpr (!suits) {
    return std::make_tuple(first, Tensor());
  } else {
    std::optional<decltype(detail::as_tree(std::get<1>(f(first, sliced))))> y;
    const auto body = [&](const detail::Scanned& step) -> detail::Scanned {
      const auto both = f(detail::with_leaves(first, step.carry), detail::with_leaves(sliced, step.slices));
      return {detail::leaves_of(detail::as_tree(std::get<0>(both))),
              detail::leaves_of(y.emplace(detail::as_tree(std::get<1>(both))))};
    };
    const detail::Scanned result =
        detail::scan(body, {detail::leaves_of(first), detail::leaves_of(sliced)}, options);
    return std::make_tuple(detail::with_leaves(first, result.carry),
                           detail::with_leaves(std::move(y).value(), result.slices));
  }
}

/// Gives x0, combine(x0, x1), combine(combine(x0, x1), x2) and so on along an axis of the tree `xs`, in a
/// logarithmic number of rounds. `combine` must be associative, and gets many elements at once along that
/// axis.
template <class Function, class Slices>
auto associative_scan(const Function& combine, const Slices& xs, const AssociativeScanOptions& options = {}) {
  const auto tree = detail::as_tree(xs);
  const auto flat = [&](const Tensors& a, const Tensors& b) {
    return detail::leaves_of(
        detail::as_tree(combine(detail::with_leaves(tree, a), detail::with_leaves(tree, b))));
  };
  return detail::with_leaves(tree, detail::associative_scan(flat, detail::leaves_of(tree), options));
}

}  // namespace weft
