#include "onnx/export/general.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/overloaded.hpp"
#include "onnx/export/formulas.hpp"
#include "tensor/state.hpp"

namespace weft::onnx {
namespace {

const Ints& numbers_of(const Node& constant) { return std::get<Ints>(constant.attributes.at("numbers")); }

/// weft divides by a power of two as it multiplies, so a divisor is compared as its reciprocal.
class FormWriter {
 public:
  FormWriter(const Draft& draft, Sample& sample) : draft_(draft), sample_(sample) {}

  void declare(const std::string& name) {
    const Type& type = draft_.types.at(name);
    places_.emplace(name, places_.size());
    add("{}{}:", weft::to_string(type.dtype), type.shape.size());
    sample_.numbers.insert(sample_.numbers.end(), type.shape.begin(), type.shape.end());
  }

  void write(const Graph& graph) {
    for (const Port& input : graph.inputs) declare(input.name);
    for (const Node& node : graph.nodes) write(node);
    for (const Port& output : graph.outputs) add(">{}", places_.at(output.name));
  }

  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text), format, std::forward<Args>(args)...);
  }

  std::string text;

 private:
  void write(const Node& node) {
    add("\n{}", node.op == "Div" && divisors_.contains(node.inputs[1]) ? "Mul" : node.op);
    for (const std::string& name : node.inputs) add(" {}", name.empty() ? SIZE_MAX : places_.at(name));
    if (node.op == "Constant") {
      Ints numbers = numbers_of(node);
      if (node.note == divisor_role) {
        numbers[0] = std::bit_cast<int64_t>(1 / std::bit_cast<double>(numbers[0]));
        divisors_.insert(node.outputs[0]);
      }
      add("[{}]", numbers.size());
      sample_.numbers.insert(sample_.numbers.end(), numbers.begin(), numbers.end());
    } else {
      for (const auto& [name, value] : node.attributes) {
        add(" {}=", name);
        std::visit(Overloaded{[&](const GraphPtr& body) { write(*body); },
                              [&](const Ints& list) { add("{}", fmt::join(list, ",")); },
                              [&](const Names& list) { add("{}", fmt::join(list, ",")); },
                              [&](const auto& other) {
                                if constexpr (std::is_arithmetic_v<std::decay_t<decltype(other)>> ||
                                              std::is_same_v<decltype(other), const std::string&>)
                                  add("{}", other);
                              }},
                   value);
      }
    }
    for (const std::string& name : node.outputs) declare(name);
  }

  const Draft& draft_;
  Sample& sample_;
  std::unordered_map<std::string, size_t> places_;
  std::set<std::string> divisors_;
};

bool is_steady(const Ints& values) { return std::ranges::count(values, values[0]) == std::ssize(values); }

/// Goes through the graph in the same order as FormWriter, and so meets each number in turn.
class Generalizer {
 public:
  Generalizer(Draft& draft, const std::vector<Sample>& samples) : d_(draft), samples_(samples) {}

  void declare(const std::string& name, SizeFormulas& formulas) {
    const Type& type = d_.types.at(name);
    for (int64_t axis = 0; axis < std::ssize(type.shape); ++axis)
      formulas.offer({name, type.dtype, type.shape}, axis, shapes[name].emplace_back(next()));
  }

  /// Rewrites the graph of the draft. What it learns of sizes stays within it.
  void rewrite(SizeFormulas formulas) {
    for (const Port& input : d_.graph.inputs) declare(input.name, formulas);
    for (Node& node : std::exchange(d_.graph.nodes, {})) {
      for (auto& [name, value] : node.attributes) {
        auto* body = std::get_if<GraphPtr>(&value);
        if (body == nullptr) continue;
        Graph outer = std::exchange(d_.graph, **body);
        rewrite(formulas);
        *body = std::make_shared<Graph>(std::exchange(d_.graph, std::move(outer)));
      }
      const Names outputs = node.outputs;
      if (node.op == "Reshape" && may_be_zero_.contains(node.inputs[1]))
        node.attributes["allowzero"] = int64_t{1};
      node.op == "Constant" ? rewrite_constant(std::move(node), formulas)
                            : d_.graph.nodes.push_back(std::move(node));
      for (const std::string& name : outputs) declare(name, formulas);
    }
  }

  std::unordered_map<std::string, std::vector<Ints>> shapes;
  std::string obstacle;

 private:
  Ints next() {
    Ints values;
    for (const Sample& sample : samples_) values.push_back(sample.numbers[cursor_]);
    ++cursor_;
    return values;
  }

  Array element(const Ints& bits, DType dtype, bool is_divisor, SizeFormulas& formulas) {
    Reals reals;
    for (const int64_t each : bits)
      reals.push_back(is_divisor ? 1 / std::bit_cast<double>(each) : std::bit_cast<double>(each));
    const DType wide = is_floating(dtype) ? float64 : int64;
    if (is_steady(bits)) return d_.constant({std::bit_cast<Number>(bits[0])}, {wide, {1}});
    if (const auto found = is_floating(dtype) ? formulas.real(reals, dtype) : formulas.integer(bits))
      return *found;
    Names cases;
    std::set<int64_t> shown;
    for (size_t i = 0; i < bits.size() && cases.size() < 4; ++i) {
      if (!shown.insert(bits[i]).second) continue;
      cases.push_back(fmt::format(
          "{} at {}", is_floating(dtype) ? fmt::format("{:g}", reals[i]) : std::to_string(bits[i]),
          fmt::join(samples_[i].sizes, " by ")));
    }
    if (obstacle.empty()) obstacle = fmt::format("{}", fmt::join(cases, ", "));
    return d_.constant({Number{}}, {wide, {1}});
  }

  void rewrite_constant(Node node, SizeFormulas& formulas) {
    const Type type = d_.types.at(node.outputs[0]);
    std::vector<Ints> elements(numbers_of(node).size());
    for (Ints& each : elements) each = next();
    const auto varying = std::ranges::count_if(elements, std::not_fn(is_steady));
    if (node.note == shape_role && varying == 1) {
      // Reshape works out one size by itself.
      std::get<Ints>(node.attributes.at(
          "numbers"))[std::ranges::find_if_not(elements, is_steady) - elements.begin()] = -1;
    }
    if (varying == 0 || (varying == 1 && node.note == shape_role))
      return d_.graph.nodes.push_back(std::move(node));
    Arrays parts;
    for (const Ints& each : elements)
      parts.push_back(element(each, type.dtype, node.note == divisor_role, formulas));
    const Array whole =
        d_.cast(d_.reshape(parts.size() == 1 ? parts[0] : d_.concat(parts, 0), type.shape), type.dtype);
    d_.graph.nodes.push_back({"Identity", {whole.name}, node.outputs});
    may_be_zero_.insert(node.outputs[0]);
  }

  Draft& d_;
  const std::vector<Sample>& samples_;
  size_t cursor_ = 0;
  std::set<std::string> may_be_zero_;
};

/// Constants become initializers, of which equal ones are shared. An Identity that only renames goes.
class Finisher {
 public:
  explicit Finisher(const Draft& draft) : draft_(draft) {}

  void finish(Graph& graph) {
    for (Node& node : std::exchange(graph.nodes, {})) {
      for_each_body(node, [&](Graph& body) { finish(body); });
      for (std::string& name : node.inputs) {
        if (const auto found = names_.find(name); found != names_.end()) name = found->second;
      }
      if (const auto axes = node.attributes.extract("axes"))
        node.inputs.push_back(
            shared(std::get<Ints>(axes.mapped()), {int64, {std::ssize(std::get<Ints>(axes.mapped()))}}));
      const bool is_output = std::ranges::count(graph.outputs, node.outputs[0], &Port::name) > 0;
      if (node.op == "Constant") {
        names_[node.outputs[0]] = shared(numbers_of(node), draft_.types.at(node.outputs[0]));
      } else if (node.op == "Identity" && node.note.empty() && !is_output) {
        names_[node.outputs[0]] = node.inputs[0];
      } else {
        graph.nodes.push_back(std::move(node));
      }
    }
  }

  std::vector<Initializer> constants;

 private:
  std::string shared(const Ints& bits, const Type& type) {
    const auto [place, is_new] =
        known_.try_emplace({weft::to_string(type), bits}, fmt::format("/constant_{}", known_.size()));
    if (!is_new) return place->second;
    const Tensor value = detail::allocate_tensor(type, {});
    for (int64_t i = 0; i < std::ssize(bits); ++i)
      store(value.state().buffer->data(), type.dtype, i, std::bit_cast<Number>(bits[i]));
    constants.push_back({place->second, value, std::string(constant_note)});
    return place->second;
  }

  const Draft& draft_;
  std::unordered_map<std::string, std::string> names_;
  std::map<std::pair<std::string, Ints>, std::string> known_;
};

/// Each output is an Identity. The node before it can take its name, unless another reads that value too.
void drop_last_copies(Graph& graph) {
  std::unordered_map<std::string, int64_t> uses;
  std::unordered_map<std::string, std::string*> made;
  for (const Node& node : graph.nodes) for_each_use(node, [&](const std::string& name) { ++uses[name]; });
  for (Node& node : graph.nodes) {
    if (node.op == "Identity" && node.note.empty() && uses[node.inputs[0]] == 1 &&
        made.contains(node.inputs[0])) {
      *made[node.inputs[0]] = std::exchange(node.outputs, {})[0];
    }
    for (std::string& name : node.outputs) made[name] = &name;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
}

}  // namespace

std::string form_of(const Draft& draft, const std::map<std::string, uint64_t>& identities, Sample& sample) {
  FormWriter writer(draft, sample);
  for (const Initializer& each : draft.graph.initializers) {
    writer.add("{} ", identities.at(each.name));
    writer.declare(each.name);
  }
  writer.write(draft.graph);
  return std::move(writer.text);
}

std::optional<Model> generalize(const Draft& draft, const std::vector<Sample>& samples,
                                const Names& axis_names, bool rounds_up, std::string& obstacle) {
  Draft general = draft;
  Generalizer generalizer(general, samples);
  SizeFormulas formulas(general, rounds_up);
  for (const Initializer& each : draft.graph.initializers) generalizer.declare(each.name, formulas);
  generalizer.rewrite(formulas);
  obstacle = generalizer.obstacle;
  if (!obstacle.empty()) return std::nullopt;

  std::map<Ints, std::string> names;
  for (size_t axis = 0; axis < axis_names.size(); ++axis) {
    Ints values;
    for (const Sample& sample : samples) values.push_back(sample.sizes[axis]);
    names.emplace(values, axis_names[axis]);
  }
  Graph& graph = general.graph;
  for (std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) {
      std::vector<Dimension>& shape = port.shape.emplace();
      for (const Ints& values : generalizer.shapes[port.name]) {
        const std::string own = fmt::format("{}_axis_{}", port.name, shape.size());
        shape.push_back(is_steady(values) ? Dimension{values[0]}
                                          : Dimension{-1, names.try_emplace(values, own).first->second});
      }
    }
  }
  Finisher finisher(general);
  finisher.finish(graph);
  drop_last_copies(graph);
  graph.initializers.insert(graph.initializers.end(), finisher.constants.begin(), finisher.constants.end());
  return Model{.graph = std::move(graph), .opset = general.opset};
}

}  // namespace weft::onnx
