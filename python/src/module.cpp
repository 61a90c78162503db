// The extension module weft._core.
#include <cerrno>
#include <cstring>

#include "bind.hpp"
#include "watching.hpp"

namespace weft::python {
namespace {

PyObject* class_of(const IoError& error) {
  const auto reports = [&](int code) { return std::strstr(error.what(), std::strerror(code)) != nullptr; };
  if (reports(ENOENT)) return PyExc_FileNotFoundError;
  return reports(EACCES) ? PyExc_PermissionError : PyExc_OSError;
}

PyObject* class_of(const Error& error) {
  if (flat::is_about_an_axis(error)) {
    static PyObject* const both = nb::object(import_module("weft._types").attr("AxisError")).release().ptr();
    return both;
  }
  if (dynamic_cast<const ValueError*>(&error) != nullptr) return PyExc_ValueError;
  if (dynamic_cast<const TypeError*>(&error) != nullptr) return PyExc_TypeError;
  if (dynamic_cast<const IndexError*>(&error) != nullptr) return PyExc_IndexError;
  if (dynamic_cast<const MemoryError*>(&error) != nullptr) return PyExc_MemoryError;
  const auto* io_error = dynamic_cast<const IoError*>(&error);
  return io_error != nullptr ? class_of(*io_error) : PyExc_RuntimeError;
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    // Unlike PyErr_SetString, this survives a message that quotes bytes which are not UTF-8.
    PyErr_Format(class_of(error), "%s", error.what());
  }
}

void bind_devices(nb::module_& core) {
  def(
      core, "devices",
      [] {
        std::vector<std::string> names;
        for (const Device device : devices()) names.push_back(device.name());
        return names;
      },
      "The devices that can be used, the CPU first.");
  def(core, "default_device", [] { return default_device().name(); }, "Where new tensors go.");
  def(core, "set_default_device", set_default_device, "device"_a, "Sets where new tensors go.");
  def(core, "synchronize", synchronize, "Waits for all queued work, and raises any error that it met.");

  core.def(
      "add_library_folder",
      [](const nb::bytes& folder) { flat::add_library_folder({folder.c_str(), folder.size()}); }, "folder"_a);
  core.def(
      "offer_lapack", [](const nb::bytes& file) { flat::offer_lapack({file.c_str(), file.size()}); },
      "file"_a);
}

}  // namespace
}  // namespace weft::python

NB_MODULE(_core, core) {
  using namespace weft::python;
  // Objects that a daemon thread or a traceback holds at exit are no leak worth reporting.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  nb::module_ ops = core.def_submodule("ops");
  nb::module_ random = core.def_submodule("random");
  nb::module_ linalg = core.def_submodule("linalg");
  nb::module_ fft = core.def_submodule("fft");
  nb::module_ functional = core.def_submodule("functional");
  nb::module_ init = core.def_submodule("init");
  core.attr("version") = WEFT_VERSION;
  core.def(
      "extend_type",
      [](const nb::type_object& type, const nb::str& name, nb::handle value) {
        nb::steal<nb::dict>(PyObject_GenericGetDict(type.ptr(), nullptr))[name] = value;
        PyType_Modified(reinterpret_cast<PyTypeObject*>(type.ptr()));
      },
      "type"_a, "name"_a, "value"_a, "Sets an attribute of one of nanobind's types, which setattr refuses.");
  ArrayClass array = bind_tensor(core);
  bind_devices(core);
  bind_resources(core);
  bind_profile(core);
  bind_numerics(core);
  bind_methods(array);
  bind_interchange(core, array);
  bind_indexing(core, array);
  bind_elementwise(ops, array);
  bind_creation(ops, random);
  bind_types(ops);
  bind_manipulation(ops);
  bind_reduction(ops);
  bind_linalg(linalg);
  bind_fft(fft);
  bind_formula(core);
  bind_tree(core);
  bind_watching(core);
  bind_compile(core);
  bind_transforms(core);
  bind_module(core);
  bind_layers(core, functional);
  bind_activations(functional);
  bind_losses(functional);
  bind_init(init);
  bind_recurrent(core);
  bind_attention(core, functional);
  bind_spatial(core, functional);
  bind_optim(core);
  bind_loader(core);
  bind_trainer(core);
  bind_files(core);
  bind_onnx(core);
  bind_predictor(core);
  bind_command(core);
  for (const nb::handle scope :
       std::initializer_list<nb::handle>{ops, random, linalg, fft, functional, array})
    advise_on_keywords(scope);
}
