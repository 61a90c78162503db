// From a Model to a file.
#include <filesystem>
#include <protozero/pbf_writer.hpp>

#include "core/check.hpp"
#include "core/overloaded.hpp"
#include "io/file.hpp"
#include "onnx/format/fields.hpp"
#include "onnx/format/model.hpp"
#include "tensor/state.hpp"

namespace weft::onnx {
namespace {

using Writer = protozero::pbf_writer;

constexpr int64_t least_external_total = int64_t{1} << 30;
// Runtimes need small tensors, such as shapes, before they open other files.
constexpr int64_t least_external_tensor = 1024;
// A tensor that starts on a page can be mapped.
constexpr int64_t page = 4096;

int64_t required_code(DType dtype) {
  const std::optional<int64_t> code = code_of(dtype);
  if (!code) fail<TypeError>("export: ONNX has no operators for the type {}.", weft::to_string(dtype));
  return *code;
}

void write_entry(Writer writer, const std::string& key, const std::string& value) {
  writer.add_string(field::entry::key, key);
  writer.add_string(field::entry::value, value);
}

void write_port(Writer writer, const Port& port) {
  writer.add_string(field::port::name, port.name);
  if (!port.dtype) return;
  Writer type(writer, field::port::type);
  Writer tensor(type, field::type::tensor);
  tensor.add_int64(field::tensor_type::element, required_code(*port.dtype));
  if (!port.shape) return;
  // The library drops a nested message that stays empty, as the shape of a scalar does.
  std::string shape;
  for (const auto& [size, name] : *port.shape) {
    std::string dimension;
    if (size >= 0) Writer(dimension).add_int64(field::dimension::size, size);
    if (size < 0 && !name.empty()) Writer(dimension).add_string(field::dimension::name, name);
    Writer(shape).add_message(field::shape::dimension, dimension);
  }
  tensor.add_message(field::tensor_type::shape, shape);
}

class ModelWriter {
 public:
  ModelWriter(io::OutputFile* data, std::string location) : data_(data), location_(std::move(location)) {}

  void write_graph(Writer writer, const Graph& graph) {
    for (const Node& node : graph.nodes) write_node({writer, field::graph::node}, node);
    writer.add_string(field::graph::name, "graph");
    for (const Initializer& each : graph.initializers)
      write_tensor({writer, field::graph::initializer}, each);
    for (const Port& port : graph.inputs) write_port({writer, field::graph::input}, port);
    for (const Port& port : graph.outputs) write_port({writer, field::graph::output}, port);
  }

 private:
  void write_tensor(Writer writer, const Initializer& tensor) {
    const Type& type = detail::type_of(tensor.value);
    for (const int64_t size : type.shape) writer.add_int64(field::tensor::size, size);
    writer.add_int64(field::tensor::type, required_code(type.dtype));
    if (!tensor.name.empty()) writer.add_string(field::tensor::name, tensor.name);
    if (!tensor.note.empty()) writer.add_string(field::tensor::note, tensor.note);
    const HostArray array = detail::to_host(tensor.value);
    const std::string_view bytes = io::as_text(array.bytes);
    if (data_ == nullptr || type.bytes() < least_external_tensor)
      return writer.add_bytes(field::tensor::raw, bytes.data(), bytes.size());
    data_->write(std::string(round_up(data_->size(), page) - data_->size(), '\0'));
    write_entry({writer, field::tensor::external}, "location", location_);
    write_entry({writer, field::tensor::external}, "offset", std::to_string(data_->size()));
    write_entry({writer, field::tensor::external}, "length", std::to_string(bytes.size()));
    writer.add_int64(field::tensor::location, 1);
    data_->write(bytes);
  }

  void write_attribute(Writer writer, const std::string& name, const Attribute& attribute) {
    namespace tag = field::attribute;
    writer.add_string(tag::name, name);
    const auto holder = [&](uint32_t number) {
      writer.add_int64(tag::kind, number - tag::kind_offset);
      return number;
    };
    std::visit(
        Overloaded{[&](int64_t value) { writer.add_int64(holder(tag::integer), value); },
                   [&](double value) { writer.add_float(holder(tag::real), static_cast<float>(value)); },
                   [&](const std::string& text) { writer.add_string(holder(tag::text), text); },
                   [&](const Ints& list) {
                     holder(tag::integers);
                     for (const int64_t value : list) writer.add_int64(tag::integers, value);
                   },
                   [&](const Names& list) {
                     holder(tag::texts);
                     for (const std::string& text : list) writer.add_string(tag::texts, text);
                   },
                   [&](const Tensor& value) { write_tensor({writer, holder(tag::tensor)}, {"", value}); },
                   [&](const GraphPtr& body) { write_graph({writer, holder(tag::graph)}, *body); },
                   [](const auto& /*other*/) { internal_error("an exported attribute can be written"); }},
        attribute);
  }

  void write_node(Writer writer, const Node& node) {
    for (const std::string& name : node.inputs) writer.add_string(field::node::input, name);
    for (const std::string& name : node.outputs) writer.add_string(field::node::output, name);
    writer.add_string(field::node::name, fmt::format("{}_{}", node.op, nodes_++));
    writer.add_string(field::node::op, node.op);
    for (const auto& [name, value] : node.attributes)
      write_attribute({writer, field::node::attribute}, name, value);
    if (!node.note.empty()) writer.add_string(field::node::note, node.note);
  }

  io::OutputFile* data_;
  std::string location_;
  int64_t nodes_ = 0;
};

/// The oldest version of the format that has these operators.
int64_t ir_version_for(int64_t opset) { return opset < 19 ? 8 : opset < 21 ? 9 : opset < 23 ? 10 : 11; }

}  // namespace

void write_model(const std::string& path, const Model& model, std::optional<bool> external) {
  int64_t total = 0;
  for (const Initializer& each : model.graph.initializers) total += detail::type_of(each.value).bytes();
  const auto check_size = [&](int64_t bytes) {
    if (bytes > most_bytes)
      fail<ValueError>("export: \"{}\" would be over 2 GiB, which no ONNX file can be. Allow external data.",
                       path);
  };
  io::OutputFile file(path);
  std::optional<io::OutputFile> data;
  external.value_or(total >= least_external_total) ? static_cast<void>(data.emplace(path + ".data"))
                                                   : check_size(total);
  std::string bytes;
  Writer writer(bytes);
  writer.add_int64(field::model::ir_version, ir_version_for(model.opset));
  writer.add_string(field::model::producer, "weft");
  ModelWriter(data ? &*data : nullptr, std::filesystem::path(path + ".data").filename())
      .write_graph({writer, field::model::graph}, model.graph);
  Writer(writer, field::model::opset).add_int64(field::opset::version, model.opset);
  for (const auto& [key, value] : model.metadata) write_entry({writer, field::model::metadata}, key, value);
  check_size(std::ssize(bytes));
  file.write(bytes);
  if (data) data->commit();
  file.commit();
}

}  // namespace weft::onnx
