// The library's side of modules.
#include <algorithm>

#include "layer.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "tensor/naming.hpp"

namespace weft::python {
namespace {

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
  module.state().typed.clear();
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

}  // namespace

void bind_module(nb::module_& core) {
  using Self = const Module&;
  nb::class_<Module>(core, "Module")
      .def(nb::init<>())
      .def("set_kind", [](Self self, const std::string& kind) { self.state().kind = kind; })
      .def("set_details", [](Self self, const std::string& text) { self.state().details = text; })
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
           [](Self self, Raw<TensorDict> state, bool strict) {
             const auto [missing, unexpected] = self.load_state_dict(state.get(), {strict});
             return std::pair(missing, unexpected);
           })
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

}  // namespace weft::python
