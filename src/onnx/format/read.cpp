// From a file to a Model.
#include <algorithm>

#include "io/file.hpp"
#include "io/formats.hpp"
#include "io/text.hpp"
#include "onnx/format/fields.hpp"
#include "onnx/format/tensors.hpp"

namespace weft::onnx {
namespace {

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string full_name(const std::string& domain, const std::string& name, const std::string& overload) {
  return (is_standard(domain) ? "" : domain + ".") + name + (overload.empty() ? "" : ":" + overload);
}

class ModelReader {
 public:
  explicit ModelReader(const std::string& path) : path_(path), tensors_(path, model_.lacking) {}

  /// Empty if the message has no graph.
  std::optional<Model> read(Message message) {
    bool has_graph = false;
    while (message.next()) {
      switch (message.tag()) {
        case field::model::graph:
          model_.graph = read_graph(message.message(), 0);
          has_graph = true;
          break;
        case field::model::opset: read_opset(message.message()); break;
        case field::model::metadata: model_.metadata.insert(read_entry(part(message))); break;
        case field::model::function: read_function(part(message)); break;
        default: break;
      }
    }
    return has_graph ? std::optional(std::move(model_)) : std::nullopt;
  }

 private:
  /// Two bytes of a file can stand for hundreds in memory, so its parts are counted.
  void count_part() {
    if (++parts_ > 8 * most_nodes)
      io::damaged(path_,
                  fmt::format("it has over {} names and attributes, which is the limit.", 8 * most_nodes));
  }
  Message part(Message& message) {
    count_part();
    return message.message();
  }
  void add_name(Message& message, Names& names) {
    count_part();
    names.push_back(message.text());
  }

  void read_opset(Message message) {
    std::string domain;
    int64_t version = 0;
    while (message.next()) {
      if (message.tag() == field::opset::domain) domain = message.text();
      if (message.tag() == field::opset::version) version = message.integer();
    }
    if (is_standard(domain)) model_.opset = std::max(model_.opset, version);
  }

  static Dimension read_dimension(Message message) {
    Dimension found;
    while (message.next()) {
      if (message.tag() == field::dimension::size) found.size = std::max<int64_t>(message.integer(), -1);
      if (message.tag() == field::dimension::name) found.name = message.text();
    }
    return found;
  }

  void read_tensor_type(Message message, Port& port) {
    while (message.next()) {
      if (message.tag() == field::tensor_type::element) {
        const int64_t code = message.integer();
        port.dtype = dtype_of(code);
        if (!port.dtype && code != 0) model_.lacking.insert("the type " + type_name(code));
      } else if (message.tag() == field::tensor_type::shape) {
        port.shape.emplace();
        for (Message shape = message.message(); shape.next();) {
          if (shape.tag() == field::shape::dimension) port.shape->push_back(read_dimension(part(shape)));
        }
      }
    }
  }

  Port read_port(Message message) {
    Port port;
    while (message.next()) {
      if (message.tag() == field::port::name) port.name = message.text();
      if (message.tag() != field::port::type) continue;
      for (Message type = message.message(); type.next();) {
        switch (type.tag()) {
          case field::type::tensor: read_tensor_type(type.message(), port); break;
          case field::type::sequence: model_.lacking.insert("sequences"); break;
          case field::type::map: model_.lacking.insert("maps"); break;
          case field::type::sparse: model_.lacking.insert("sparse tensors"); break;
          case field::type::optional: model_.lacking.insert("optional values"); break;
          default: break;
        }
      }
    }
    return port;
  }

  /// A number that is zero, and a list that is empty, may show only in the attribute's kind.
  void read_attribute(Message message, Attributes& attributes, int64_t depth) {
    namespace tag = field::attribute;
    std::string name, reference;
    std::optional<Attribute> single;
    Ints integers;
    std::vector<float> reals;
    Names texts;
    int64_t kind = 0;
    while (message.next()) {
      switch (message.tag()) {
        case tag::name: name = message.text(); break;
        case tag::real: single = double{message.real()}; break;
        case tag::integer: single = message.integer(); break;
        case tag::text: single = message.text(); break;
        case tag::tensor: single = tensors_.read(message.message()).value; break;
        case tag::graph: single = std::make_shared<Graph>(read_graph(message.message(), depth + 1)); break;
        case tag::reals: message.append(reals); break;
        case tag::integers: message.append(integers); break;
        case tag::texts: add_name(message, texts); break;
        case tag::kind: kind = message.integer(); break;
        case tag::reference: reference = message.text(); break;
        default: break;
      }
    }
    const auto is = [&](int64_t holder) { return kind == holder - tag::kind_offset; };
    if (!reference.empty()) {
      attributes[name] = Reference{reference};
    } else if (single) {
      attributes[name] = std::move(*single);
    } else if (is(tag::integers) || !integers.empty()) {
      attributes[name] = std::move(integers);
    } else if (is(tag::reals) || !reals.empty()) {
      attributes[name] = Reals(reals.begin(), reals.end());
    } else if (is(tag::texts) || !texts.empty()) {
      attributes[name] = std::move(texts);
    } else if (is(tag::real) || is(tag::integer) || is(tag::text)) {
      attributes[name] = is(tag::real)   ? Attribute(0.0)
                         : is(tag::text) ? Attribute("")
                                         : Attribute(int64_t{0});
    } else {
      model_.lacking.insert(fmt::format("the kind of value that the attribute {} has", io::quote(name)));
    }
  }

  Node read_node(Message message, int64_t depth) {
    if (++nodes_ > most_nodes)
      io::damaged(path_, fmt::format("it has over {} nodes, which is the limit.", most_nodes));
    Node node;
    std::string domain, overload;
    while (message.next()) {
      switch (message.tag()) {
        case field::node::input: add_name(message, node.inputs); break;
        case field::node::output: add_name(message, node.outputs); break;
        case field::node::name: node.name = message.text(); break;
        case field::node::op: node.op = message.text(); break;
        case field::node::attribute: read_attribute(part(message), node.attributes, depth); break;
        case field::node::note: node.note = message.text(); break;
        case field::node::domain: domain = message.text(); break;
        case field::node::overload: overload = message.text(); break;
        default: break;
      }
    }
    node.op = full_name(domain, node.op, overload);
    return node;
  }

  Graph read_graph(Message message, int64_t depth) {
    if (depth > deepest_nesting)
      io::damaged(path_,
                  fmt::format("its graphs are nested over {} deep, which is the limit.", deepest_nesting));
    Graph graph;
    while (message.next()) {
      switch (message.tag()) {
        case field::graph::node: graph.nodes.push_back(read_node(message.message(), depth)); break;
        case field::graph::initializer: graph.initializers.push_back(tensors_.read(part(message))); break;
        case field::graph::input: graph.inputs.push_back(read_port(part(message))); break;
        case field::graph::output: graph.outputs.push_back(read_port(part(message))); break;
        case field::graph::sparse: model_.lacking.insert("sparse tensors"); break;
        default: break;
      }
    }
    return graph;
  }

  void read_function(Message message) {
    Function function;
    std::string domain, name, overload;
    while (message.next()) {
      switch (message.tag()) {
        case field::function::name: name = message.text(); break;
        case field::function::input: add_name(message, function.inputs); break;
        case field::function::output: add_name(message, function.outputs); break;
        case field::function::node: function.nodes.push_back(read_node(message.message(), 0)); break;
        case field::function::opset: read_opset(message.message()); break;
        case field::function::domain: domain = message.text(); break;
        case field::function::attribute: read_attribute(part(message), function.defaults, 0); break;
        case field::function::overload: overload = message.text(); break;
        default: break;
      }
    }
    model_.functions[full_name(domain, name, overload)] = std::move(function);
  }

  std::string path_;
  Model model_;
  TensorReader tensors_;
  int64_t nodes_ = 0, parts_ = 0;
};

[[noreturn]] void refuse_as_no_model(const std::string& path) {
  const std::string start = io::file_start(path);
  if (start.starts_with("version https://git-lfs"))
    io::damaged(path, "it is only a pointer of Git LFS. Fetch the model with `git lfs pull`.");
  if (io::starts_safetensors(start)) io::damaged(path, "it is safetensors, not ONNX. `load` reads it.");
  if (const io::Format* format = io::recognise(start); format != nullptr && !start.starts_with('\x08'))
    io::damaged(path, fmt::format("it is {}, not ONNX.", format->name));
  io::damaged(
      path, start.empty() ? "the file is empty." : "it is not an ONNX model, or it is damaged or cut short.");
}

}  // namespace

Model read_model(const std::string& path) {
  const io::InputFile file(path);
  if (file.size() > most_bytes)
    io::damaged(path,
                "it is over 2 GiB, which no ONNX file can be. A larger model keeps its weights beside it.");
  const std::string bytes = file.read_all(most_bytes);
  try {
    if (std::optional<Model> model = ModelReader(path).read(Message(bytes))) return std::move(*model);
  } catch (const protozero::exception&) {
    refuse_as_no_model(path);
  }
  refuse_as_no_model(path);
}

}  // namespace weft::onnx
