// Compiled calls on the caller's own memory, for the inner loop of a simulation or a server.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "weft/creation.hpp"
#include "weft/tree.hpp"

namespace weft {

namespace detail {

class FrozenProgram;

/// The elements of an array, a vector or a span.
template <class Void>
struct Elements {
  template <class Values>
    requires requires(Values&& values) { static_cast<Void*>(std::span(values).data()); }
  Elements(Values&& values)  // NOLINT(bugprone-forwarding-reference-overload): an Elements is no range
      : data(std::span(values).data()),
        size(static_cast<int64_t>(std::span(values).size())),
        dtype(dtype_of<typename decltype(std::span(values))::value_type>()) {}

  Void* data;
  int64_t size;
  DType dtype;
};

}  // namespace detail

/// What `freeze` returns. Many threads may call it at once, and a copy shares its program.
///
/// On the CPU a call allocates nothing, but for a thread's first. The arrays are row-major and on the host.
/// They need no more than their type's alignment, and an output may be the memory of an input.
class Frozen {
 public:
  struct Array {
    DType dtype;
    Shape shape;
  };
  using Input = detail::Elements<const void>;
  using Output = detail::Elements<void>;

  /// For weft's own use.
  Frozen(const detail::FlatFunction& function, const Tensors& examples);

  /// `step({position, velocity}, {force})`. Types and sizes are checked.
  void operator()(std::initializer_list<Input> inputs, std::initializer_list<Output> outputs) const;
  /// The same with nothing but an address for each.
  void run(const void* const* inputs, void* const* outputs) const;

  /// The tensors of the arguments and of the result, in order.
  const std::vector<Array>& inputs() const;
  const std::vector<Array>& outputs() const;

 private:
  std::shared_ptr<const detail::FrozenProgram> program_;
};

/// Compiles a function, a module or a compiled function for the examples' shapes and types, with the values
/// that its Variables have now. It must assign no Variable and draw no random number.
template <class Function, class... Args>
Frozen freeze(const Function& function, const Args&... examples) {
  detail::TreeCall call(function, std::make_tuple(detail::as_tree(examples)...));
  return {std::ref(call), call.inputs()};
}

}  // namespace weft
