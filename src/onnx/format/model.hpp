// An ONNX model in memory: as much of the format as weft reads and writes.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "weft/tensor.hpp"

namespace weft::onnx {

/// The versions of the standard operators that weft knows.
inline constexpr int64_t oldest_opset = 1, newest_opset = 29;
/// Limits on a file. The first is that of protobuf.
inline constexpr int64_t most_bytes = INT32_MAX, most_nodes = 1 << 20, deepest_nesting = 32, most_axes = 32;

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;
using Names = std::vector<std::string>;

struct Graph;
using GraphPtr = std::shared_ptr<Graph>;

/// In a function's body: the caller's attribute of that name.
struct Reference {
  std::string name;
};

using Attribute = std::variant<int64_t, double, std::string, Ints, Reals, Names, Tensor, GraphPtr, Reference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// weft writes these as descriptions, for what the format cannot say about training.
inline constexpr std::string_view trained_note = "weft: a parameter", fixed_note = "weft: not trained",
                                  constant_note = "weft: a constant", stop_note = "weft: stops the gradient";

struct Node {
  std::string op;         // after its domain and a dot, unless that is the standard one
  Names inputs, outputs;  // an empty name leaves one out
  Attributes attributes;
  std::string name, note;
};

struct Initializer {
  std::string name;
  Tensor value;
  std::string note;
};

struct Dimension {
  int64_t size = -1;  // if it varies
  std::string name;
};

/// An input or an output.
struct Port {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
};

struct Graph {
  std::vector<Port> inputs, outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;
};

struct Function {
  Names inputs, outputs;
  Attributes defaults;
  std::vector<Node> nodes;
};

struct Model {
  Graph graph;
  int64_t opset = 0;
  std::map<std::string, Function> functions;
  std::map<std::string, std::string> metadata;
  /// What the file uses and weft lacks, such as "the type string". Such parts were left out.
  std::set<std::string> lacking;
};

/// The format numbers its element types. These are empty for a type that the other side lacks.
std::optional<DType> dtype_of(int64_t code);
std::optional<int64_t> code_of(DType dtype);
std::string type_name(int64_t code);

/// Such as "float32(batch, 3)".
std::string to_string(const Port& port);

/// Calls `visit` on each graph that the node holds.
template <class Visit>
void for_each_body(const Node& node, const Visit& visit) {
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<GraphPtr>(&attribute)) visit(**body);
  }
}

/// Calls `visit` on each name that the node or a graph within it reads.
template <class Visit>
void for_each_use(const Node& node, const Visit& visit) {
  for (const std::string& name : node.inputs) visit(name);
  for_each_body(node, [&](const Graph& body) {
    for (const Node& inner : body.nodes) for_each_use(inner, visit);
    for (const Port& output : body.outputs) visit(output.name);
  });
}

/// Tensors are put on the CPU, unplaced. A ValueError that names the file if it is damaged or past a limit.
Model read_model(const std::string& path);

/// Weights go into `path` + ".data" if `external`, which by default holds from 1 GiB on.
void write_model(const std::string& path, const Model& model, std::optional<bool> external = std::nullopt);

}  // namespace weft::onnx
