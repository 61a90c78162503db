// The parts of the extension module, and how a library function becomes a Python one.
#pragma once

#include <array>
#include <type_traits>

#include "convert.hpp"

namespace weft::python {

using namespace nb::literals;

/// Converts the arguments, and calls `function` without the GIL.
template <class Result, class... Args>
auto wrap(const char* name, Result (*function)(Args...)) {
  return [=](Raw<std::decay_t<Args>>... raw) {
    [[maybe_unused]] const std::array<nb::handle, sizeof...(Args)> all{raw.object...};
    return [function](const std::decay_t<Args>&... values) {
      const Unlocked scope;
      return function(values...);
    }(argument<std::decay_t<Args>>(name, raw.object, all)...);
  };
}

/// Defines a function or a method from a function pointer, or a lambda that captures nothing.
template <class Scope, class Function, class... Extras>
void def(Scope& scope, const char* name, Function function, const Extras&... extras) {
  scope.def(name, wrap(name, +function), extras...);
}

using OptionalInt = std::optional<int64_t>;
using OptionalType = std::optional<DType>;
using OptionalDevice = std::optional<Device>;
using OptionalTensor = std::optional<Tensor>;

inline nb::tuple to_tuple(Tensors tensors) { return nb::tuple(nb::cast(std::move(tensors))); }

/// The base of Tensor and Variable, which has what they share.
struct Array {};
using ArrayClass = nb::class_<Array>;

ArrayClass bind_tensor(nb::module_& core);
void bind_methods(ArrayClass& array);
void bind_interchange(nb::module_& core, ArrayClass& array);
void bind_indexing(nb::module_& core, ArrayClass& array);
void bind_elementwise(nb::module_& ops, ArrayClass& array);
void bind_creation(nb::module_& ops, nb::module_& random);
void bind_types(nb::module_& ops);
void bind_manipulation(nb::module_& ops);
void bind_reduction(nb::module_& ops);
void bind_linalg(nb::module_& scope);
void bind_fft(nb::module_& scope);
void bind_formula(nb::module_& core);
void bind_tree(nb::module_& core);
void bind_compile(nb::module_& core);
void bind_transforms(nb::module_& core);
void bind_module(nb::module_& core);
void bind_layers(nb::module_& core, nb::module_& functional);
void bind_composite(nb::module_& core);
void bind_activations(nb::module_& scope);
void bind_losses(nb::module_& scope);
void bind_init(nb::module_& scope);
void bind_recurrent(nb::module_& core);
void bind_attention(nb::module_& core, nb::module_& functional);
void bind_spatial(nb::module_& core, nb::module_& functional);
void bind_optim(nb::module_& core);
void bind_loader(nb::module_& core);
void bind_trainer(nb::module_& core);
void bind_profile(nb::module_& core);
void bind_resources(nb::module_& core);
void bind_numerics(nb::module_& core);
void bind_files(nb::module_& core);
void bind_onnx(nb::module_& core);
void bind_predictor(nb::module_& core);
void bind_command(nb::module_& core);

/// Makes the functions of a module or class that take `axis` say what to write for PyTorch's `dim` and
/// `keepdim`.
void advise_on_keywords(nb::handle scope);

}  // namespace weft::python
