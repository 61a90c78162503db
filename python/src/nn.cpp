// The library's side of modules.
#include "layer.hpp"

namespace weft::python {
namespace {

using flat::Member;
using nn::Module;

Member to_member(nb::handle object) {
  if (nb::isinstance<nn::Parameter>(object)) {
    return Member(std::in_place_type<nn::Parameter>, nb::cast<const nn::Parameter&>(object));
  }
  if (const Variable* buffer = if_variable(object)) return Member(std::in_place_type<Variable>, *buffer);
  return Member(std::in_place_type<Module>, nb::cast<const Module&>(object));
}

void set_members(const Module& module, const nb::typed<nb::dict, nb::str, nb::any>& given) {
  nn::Named<Member> members;
  for (const auto& [name, object] : given) members.emplace_back(from<std::string>(name), to_member(object));
  flat::set_members(module, std::move(members));
}

nb::typed<nb::dict, nb::str, Variable> own_variables(const Module& module) {
  nb::dict variables;
  for (const auto& [name, member] : flat::members_of(module)) {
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
      .def("set_kind", flat::set_kind)
      .def("set_details", flat::set_details)
      .def("set_members", set_members)
      .def("own_variables", own_variables)
      .def("revise", flat::revise)
      .def("note_use", flat::note_use)
      .def("call_by_name",
           [](Self self, const nb::callable& forward, const nb::tuple& arguments, const nb::dict& keywords) {
             nb::object result;
             flat::in_layer(self, [&] { result = call_back(forward, arguments, keywords); });
             return result;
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
      .def_prop_rw("training", &Module::training, flat::set_training)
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
