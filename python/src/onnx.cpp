// ONNX files, on lists of tensors. The package puts trees and a module around them.
#include "weft/onnx.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include "bind.hpp"
#include "path.hpp"

namespace weft::python {
namespace {

using Texts = std::vector<std::string>;
using NamedVariables = nn::Named<Variable>;

struct OnnxGraph {
  std::shared_ptr<const onnx::Program> program;
};

/// Names in a file need not be UTF-8.
nb::object lenient_text(const std::string& bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

nb::list port_list(const std::vector<OnnxPort>& ports) {
  nb::list list;
  for (const auto& [name, dtype, shape] : ports)
    list.append(nb::make_tuple(lenient_text(name), dtype, shape));
  return list;
}

nb::tuple read_onnx(Raw<Path> path, Raw<OptionalDevice> device) {
  const Path file = path.get();
  const FromOnnxOptions options{device.get()};
  const OnnxModule module = unlocked([&] { return from_onnx(file.bytes, options); });
  nb::dict weights, metadata;
  for (const std::string& name : detail::weight_names(*module.program())) weights[name.c_str()] = nb::none();
  for (const auto& [name, parameter] : module.named_parameters()) weights[name.c_str()] = parameter;
  for (const auto& [name, buffer] : module.named_buffers()) weights[name.c_str()] = buffer;
  for (const auto& [key, value] : module.metadata()) metadata[lenient_text(key)] = lenient_text(value);
  return nb::make_tuple(OnnxGraph{module.program()}, weights, port_list(module.inputs()),
                        port_list(module.outputs()), metadata);
}

/// `function` gives a list of tensors, or the text of an error, which may only mean that it refuses a size.
void write_onnx(Raw<Path> path, nb::handle function, Raw<Tensors> examples, std::vector<size_t> counts,
                NamedVariables trained, NamedVariables fixed, std::map<int64_t, Shape> varying,
                Texts input_names, nb::handle output_names, std::optional<bool> external_data,
                std::map<std::string, std::string> metadata, Shape telling_sizes) {
  const auto call = [function](const Tensors& inputs) {
    const Locked scope;
    const nb::object result = call_back(function, nb::make_tuple(Tensors(inputs)));
    if (nb::isinstance<nb::str>(result)) throw ValueError(from<std::string>(result));
    return from<Tensors>(result);
  };
  const auto name_outputs = [output_names] {
    const Locked scope;
    return nb::cast<Texts>(call_back(output_names, nb::tuple()));
  };
  const Path file = path.get();
  const detail::Exported exported{
      call,         examples.get(),          std::move(counts), std::move(trained), std::move(fixed),
      name_outputs, std::move(telling_sizes)};
  const ExportOptions options{
      std::move(varying), std::move(input_names), {}, external_data, std::move(metadata)};
  unlocked([&] { detail::export_onnx(exported, file.bytes, options); });
}

}  // namespace

void bind_onnx(nb::module_& core) {
  nb::class_<OnnxGraph>(core, "OnnxGraph")
      .def("__call__",
           [](const OnnxGraph& self, Raw<Tensors> raw_inputs, Raw<Tensors> raw_weights) {
             const Tensors inputs = raw_inputs.get(), weights = raw_weights.get();
             return unlocked([&] { return detail::run_onnx(*self.program, inputs, weights); });
           })
      .def("__deepcopy__", [](const OnnxGraph& self, nb::handle /*memo*/) { return self; });
  core.def("read_onnx", read_onnx, "path"_a, "device"_a.none());
  core.def("write_onnx", write_onnx, "path"_a, "function"_a, "examples"_a, "counts"_a, "trained"_a, "fixed"_a,
           "varying"_a, "input_names"_a, "output_names"_a, "external_data"_a.none(), "metadata"_a,
           "telling_sizes"_a);
}

}  // namespace weft::python
