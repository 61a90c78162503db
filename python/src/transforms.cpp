// The transformations, on lists of tensors. The package puts trees around them.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include "bind.hpp"
#include "weft/control.hpp"
#include "weft/derivatives.hpp"
#include "weft/grad.hpp"
#include "weft/loops.hpp"

namespace weft::python {
namespace {

using detail::FlatFunction;
using Two = std::pair<Tensors, Tensors>;
using MappedList = std::vector<MappedAxis>;

/// A Python function, which the library may keep and call without the GIL.
class Callback {
 public:
  explicit Callback(nb::handle function) : function_(share(nb::borrow(function))) {}

  /// Calls it with lists of tensors, and gives its result to `read` while the GIL is still held.
  template <class Read, class... Lists>
  auto call(const Read& read, const Lists&... lists) const {
    const Locked scope;
    return read(call_back(*function_, nb::make_tuple(Tensors(lists)...)));
  }

  /// For a function that returns a list, in which None stands for zero.
  template <class... Lists>
  Tensors operator()(const Lists&... lists) const {
    return call(optional_tensors, lists...);
  }

  static Tensors optional_tensors(nb::handle list) {
    Tensors tensors;
    for (const nb::handle item : list) tensors.push_back(item.is_none() ? Tensor() : to_tensor(item));
    return tensors;
  }

 private:
  std::shared_ptr<nb::object> function_;
};

Tensors gradients_of(const Callback& loss, const Tensors& tensors, const std::vector<Variable>& variables) {
  return detail::value_and_grad([&](const Tensors& inputs) { return loss(inputs).at(0); }, tensors, variables)
      .gradients;
}

Two forward_derivative(const Callback& function, const Tensors& primals, const Tensors& tangents) {
  detail::Tangents result = detail::jvp(function, primals, tangents);
  return {std::move(result.outputs), std::move(result.tangents)};
}

Tensors mapped(const nb::callable& function, Raw<Tensors> inputs, const MappedList& axes) {
  const Callback callback(function);
  const auto read = [](nb::handle both) -> detail::Mapped {
    return {from<Tensors>(both[0]), nb::cast<MappedList>(both[1])};
  };
  const detail::Mapped given{inputs.get(), axes};
  return unlocked(
      [&] { return detail::vmap([&](const Tensors& x) { return callback.call(read, x); }, given); });
}

Two scanned(const Callback& body, const Tensors& carry, const Tensors& slices, OptionalInt length,
            bool reverse) {
  const auto read = [](nb::handle both) -> detail::Scanned {
    return {from<Tensors>(both[0]), from<Tensors>(both[1])};
  };
  detail::Scanned result =
      detail::scan([&](const detail::Scanned& step) { return body.call(read, step.carry, step.slices); },
                   {carry, slices}, {length, reverse});
  return {std::move(result.carry), std::move(result.slices)};
}

Tensors repeated(const Callback& keep_going, const Callback& body, const Tensors& carry,
                 OptionalInt max_steps) {
  return detail::while_loop([&](const Tensors& state) { return keep_going(state).at(0); }, body, carry,
                            {max_steps});
}

void run_signal_handlers() {
  const Locked scope;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

template <>
struct Convert<Callback> {
  static constexpr auto name = nb::detail::const_name("collections.abc.Callable[..., object]");
  static Callback from(nb::handle object) { return Callback(object); }
};

void bind_transforms(nb::module_& core) {
  def(core, "gradients", gradients_of);
  nb::class_<detail::Linearised>(core, "Linearised")
      .def_prop_ro("outputs", [](const detail::Linearised& self) { return self.outputs; })
      .def("pull_back", [](const detail::Linearised& self, nb::handle cotangents) {
        const Tensors given = Callback::optional_tensors(cotangents);
        return unlocked([&] { return self.pull_back(given); });
      });
  def(core, "vjp",
      [](const Callback& function, const Tensors& primals) { return detail::vjp(function, primals); });
  def(core, "jvp", forward_derivative);
  def(core, "jacobian",
      [](const Callback& function, const Tensors& primals) { return detail::jacobian(function, primals); });
  def(core, "custom_jvp", [](const Callback& function, const Callback& forward, const Tensors& inputs) {
    return detail::custom_jvp(function, forward, inputs);
  });
  core.def("vmap", mapped);
  def(core, "scan", scanned, "body"_a, "carry"_a, "slices"_a, "length"_a.none(), "reverse"_a);
  def(
      core, "associative_scan",
      [](const Callback& combine, const Tensors& xs, int64_t axis, bool reverse) {
        return detail::associative_scan(combine, xs, {axis, reverse});
      },
      "combine"_a, "xs"_a, "axis"_a, "reverse"_a);
  def(core, "cond",
      [](const Tensor& predicate, const Callback& if_true, const Callback& if_false,
         const Tensors& operands) { return detail::cond(predicate, if_true, if_false, operands); });
  def(core, "while_loop", repeated, "keep_going"_a, "body"_a, "carry"_a, "max_steps"_a.none());
  detail::set_interruption_check(run_signal_handlers);
  def(core, "recompute",
      [](const Callback& function, const Tensors& inputs) { return detail::recompute(function, inputs); });
  def(core, "custom_gradient", [](const Callback& function, const Callback& backward, const Tensors& inputs) {
    return detail::custom_gradient(function, backward, inputs);
  });
}

}  // namespace weft::python
