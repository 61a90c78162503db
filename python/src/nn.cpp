// The library's side of modules, the layers, and nn.functional.
#include "weft/nn.hpp"

#include <nanobind/stl/pair.h>

#include <algorithm>

#include "layer.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "tensor/naming.hpp"

namespace weft::python {
namespace {

namespace F = nn::functional;
using detail::ModuleState;
using nn::Module;

ModuleState::Member to_member(nb::handle object) {
  using Member = ModuleState::Member;
  if (nb::isinstance<nn::Parameter>(object)) {
    return Member(std::in_place_type<nn::Parameter>, nb::cast<const nn::Parameter&>(object));
  }
  if (const Variable* buffer = if_variable(object)) return Member(std::in_place_type<Variable>, *buffer);
  return Member(std::in_place_type<Module>, nb::cast<const Module&>(object));
}

const void* identity(const ModuleState::Member& member) {
  return std::visit([](const auto& handle) -> const void* { return &handle.state(); }, member);
}

/// The caller has ruled out cycles. Unlike `add`, this takes dotted names, for what lists and dicts hold.
void set_members(const Module& module, const nb::typed<nb::dict, nb::str, nb::any>& given) {
  nn::Named<ModuleState::Member> members;
  for (const auto& [name, object] : given) members.emplace_back(from<std::string>(name), to_member(object));
  const auto same = [](const auto& a, const auto& b) {
    return a.first == b.first && identity(a.second) == identity(b.second);
  };
  if (std::ranges::equal(members, module.state().members, same)) return;
  module.state().members = std::move(members);
  module.state().revise();
}

nb::typed<nb::dict, nb::str, Variable> own_variables(const Module& module) {
  nb::dict variables;
  for (const auto& [name, member] : module.state().members) {
    if (const auto* parameter = std::get_if<nn::Parameter>(&member))
      variables[name.c_str()] = nn::Parameter(*parameter);
    if (const auto* buffer = std::get_if<Variable>(&member)) variables[name.c_str()] = Variable(*buffer);
  }
  return variables;
}

template <class Kind>
std::vector<std::string> names_of(const nn::Named<Kind>& named) {
  std::vector<std::string> names;
  for (const auto& item : named) names.push_back(item.first);
  return names;
}

void bind_module(nb::module_& core) {
  using Self = const Module&;
  nb::class_<Module>(core, "Module")
      .def(nb::init<>())
      .def("set_kind", [](Self self, const std::string& kind) { self.state().kind = kind; })
      .def("set_members", set_members)
      .def("own_variables", own_variables)
      .def("revise", [](Self self) { self.state().revise(); })
      .def("note_use",
           [](Self self) {
             self.state().revision.get();
             return detail::wants_names();
           })
      .def("call_by_name",
           [](Self self, const nb::callable& forward, const nb::tuple& arguments, const nb::dict& keywords) {
             const detail::InLayer layer_name(self);
             return call_back(forward, arguments, keywords);
           })
      .def("parameter_names", [](Self self) { return names_of(self.named_parameters()); })
      .def("buffer_names", [](Self self) { return names_of(self.named_buffers()); })
      .def("module_names", [](Self self) { return names_of(self.named_modules()); })
      .def("state_dict", [](Self self) { return to_dict(self.state_dict()); })
      .def("load_state_dict",
           [](Self self, Raw<TensorDict> state, bool strict) { self.load_state_dict(state.get(), {strict}); })
      .def("train", &Module::train)
      .def_prop_rw("training", &Module::training,
                   [](Self self, bool mode) { self.state().training.set(mode ? 1 : 0); })
      .def(
          "to",
          [](Self self, Raw<OptionalDevice> raw_device, Raw<OptionalType> raw_dtype) {
            const OptionalDevice device = raw_device.get();
            const OptionalType dtype = raw_dtype.get();
            const Unlocked scope;
            if (device) return self.to(*device, {dtype});
            if (dtype) self.to(*dtype);
          },
          "device"_a.none(), "dtype"_a.none())
      .def("with_state",
           [](Self self, Raw<TensorDict> state, const nb::callable& body) {
             detail::with_state(self, state.get(), [&] { call_back(body, nb::tuple()); });
           })
      .def("__str__", [](Self self) { return to_string(self); });
}

void bind_layers(nb::module_& core) {
  nb::class_<Layer, Module> layer(core, "Layer");
  layer.def("forward", [](const Layer& self, Raw<Tensor> input) {
    const Tensor x = input.get();
    return unlocked([&] { return self.forward(x); });
  });
  const auto maker = [&](const char* name, auto function, const auto&... extras) {
    layer.def_static(name, wrap(name, +function), extras...);
  };
  maker(
      "Linear",
      [](int64_t in, int64_t out, bool bias, OptionalDevice device, DType dtype) -> Layer {
        return nn::Linear(in, out, {bias, device, dtype});
      },
      "in_features"_a, "out_features"_a, "bias"_a, "device"_a.none(), "dtype"_a);
  maker(
      "LayerNorm",
      [](const Shape& shape, double eps, bool affine, bool bias, OptionalDevice device,
         DType dtype) -> Layer { return nn::LayerNorm(shape, {eps, affine, bias, device, dtype}); },
      "normalized_shape"_a, "eps"_a, "elementwise_affine"_a, "bias"_a, "device"_a.none(), "dtype"_a);
  maker("Dropout", [](double p) -> Layer { return nn::Dropout(p); }, "p"_a);
  maker(
      "Flatten", [](int64_t start, int64_t end) -> Layer { return nn::Flatten({start, end}); },
      "start_axis"_a, "end_axis"_a);
  maker("ReLU", []() -> Layer { return nn::ReLU(); });
  maker("Sigmoid", []() -> Layer { return nn::Sigmoid(); });
  maker("Tanh", []() -> Layer { return nn::Tanh(); });
  maker("GELU", [](const std::string& form) -> Layer { return nn::GELU({form}); }, "approximate"_a);
  maker("Softmax", [](const Axes& axis) -> Layer { return nn::Softmax({axis}); }, "axis"_a);
  maker("LogSoftmax", [](const Axes& axis) -> Layer { return nn::LogSoftmax({axis}); }, "axis"_a);
}

void bind_basic_activations(nb::module_& scope) {
  def(scope, "relu", F::relu, "input"_a, "max(input, 0).");
  def(scope, "sigmoid", F::sigmoid, "input"_a, "1 / (1 + exp(-input)).");
  def(
      scope, "gelu", [](const Tensor& x, const std::string& form) { return F::gelu(x, {form}); }, "input"_a,
      "approximate"_a = "none",
      "The input times its normal distribution function, or that function's 'tanh' form.");
  def(
      scope, "softplus", [](const Tensor& x, double beta) { return F::softplus(x, {beta}); }, "input"_a,
      "beta"_a = 1.0, "log(1 + exp(beta * input)) / beta, without overflow.");
  def(
      scope, "softmax", [](const Tensor& x, const Axes& axis) { return F::softmax(x, {axis}); }, "input"_a,
      "axis"_a = -1, "exp(input), scaled to add up to 1 over an axis, or over several together.");
  def(
      scope, "log_softmax", [](const Tensor& x, const Axes& axis) { return F::log_softmax(x, {axis}); },
      "input"_a, "axis"_a = -1, "The logarithm of softmax, without underflow.");
}

void bind_functions(nb::module_& scope) {
  def(
      scope, "linear",
      [](const Tensor& x, const Tensor& weight, const OptionalTensor& bias) {
        return F::linear(x, weight, or_none(bias));
      },
      "input"_a, "weight"_a, "bias"_a = nb::none(), "input @ weight.T + bias.");
  def(
      scope, "layer_norm",
      [](const Tensor& x, const Shape& shape, const OptionalTensor& weight, const OptionalTensor& bias,
         double eps) { return F::layer_norm(x, shape, {or_none(weight), or_none(bias), eps}); },
      "input"_a, "normalized_shape"_a, "weight"_a = nb::none(), "bias"_a = nb::none(), "eps"_a = 1e-5,
      "Gives the last axes mean 0 and variance 1, then scales and shifts them.");
  def(
      scope, "dropout", [](const Tensor& x, double p, bool training) { return F::dropout(x, {p, training}); },
      "input"_a, "p"_a = 0.5, "training"_a = true,
      "Zeroes each element with probability p, and divides the others by 1 - p.");
  def(
      scope, "mse_loss",
      [](const Tensor& x, const Tensor& target, const std::string& reduction) {
        return F::mse_loss(x, target, {reduction});
      },
      "input"_a, "target"_a, "reduction"_a = "mean", "The squared difference of two tensors of one shape.");
  def(
      scope, "cross_entropy",
      [](const Tensor& x, const Tensor& target, const OptionalTensor& weight, int64_t ignored,
         const std::string& reduction, double smoothing) {
        return F::cross_entropy(x, target, {or_none(weight), ignored, reduction, smoothing});
      },
      "input"_a, "target"_a, "weight"_a = nb::none(), nb::kw_only(), "ignore_index"_a = -100,
      "reduction"_a = "mean", "label_smoothing"_a = 0.0,
      "The loss of logits (C,), (N, C) or (N, C, ...) against integer labels or probabilities.");
}

}  // namespace

void bind_nn(nb::module_& core, nb::module_& functional) {
  bind_module(core);
  bind_layers(core);
  bind_basic_activations(functional);
  bind_functions(functional);
  bind_more_layers(core, functional);
  bind_spatial(core, functional);
}

}  // namespace weft::python
