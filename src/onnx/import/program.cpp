#include "onnx/import/program.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "io/text.hpp"
#include "onnx/import/checks.hpp"
#include "onnx/import/scope.hpp"
#include "tensor/apply.hpp"
#include "tensor/argument_values.hpp"
#include "tensor/context.hpp"

namespace weft::onnx {
namespace {

using NameSet = std::unordered_set<std::string_view>;

// A larger tensor is no list of sizes or other setting.
constexpr int64_t largest_setting = 2 * most_axes;

/// The values that serve as settings or statistics, directly or through a few plain operators.
void find_fixed(const Graph& graph, NameSet& fixed) {
  static const NameSet passing{"Cast", "Concat", "Div", "Identity", "Mul", "Reshape", "Squeeze", "Unsqueeze"};
  for (const Node& node : std::views::reverse(graph.nodes)) {
    for_each_body(node, [&](const Graph& body) { find_fixed(body, fixed); });
    const Operator* rule = find_operator(node.op);
    const bool passes = passing.contains(node.op) && fixed.contains(node.outputs[0]);
    for (size_t i = 0; rule != nullptr && i < node.inputs.size(); ++i) {
      if (passes || (i < 10 && rule->fixed.find(static_cast<char>('0' + i)) != std::string::npos))
        fixed.insert(node.inputs[i]);
    }
  }
}

/// Makes paths of members from names that may be any text. No path may also be the start of another.
class Paths {
 public:
  std::string operator()(const std::string& name) {
    std::string path = io::printable(name) == name && name.size() <= 1024 ? name : "weight";
    const bool nests =
        !path.empty() && std::ranges::count(path, '.') < deepest_nesting &&
        ('.' + path + '.').find("..") == std::string::npos &&
        std::ranges::none_of(owners(path), [&](const std::string& owner) { return leaves_.contains(owner); });
    if (!nests) std::ranges::replace(path, '.', '_');
    while (path.empty() || leaves_.contains(path) || modules_.contains(path))
      path += fmt::format("_{}", leaves_.size());
    for (const std::string& owner : owners(path)) modules_.insert(owner);
    return *leaves_.insert(path).first;
  }

 private:
  static Names owners(const std::string& path) {
    Names found;
    for (size_t dot = path.find('.'); dot != std::string::npos; dot = path.find('.', dot + 1))
      found.push_back(path.substr(0, dot));
    return found;
  }

  std::unordered_set<std::string> leaves_, modules_;
};

std::vector<Names> last_uses(const Graph& graph) {
  std::vector<Names> dying(graph.nodes.size());
  NameSet seen;
  for (const Port& output : graph.outputs) seen.insert(output.name);
  for (size_t i = dying.size(); i-- > 0;) {
    for_each_use(graph.nodes[i], [&](const std::string& name) {
      if (seen.insert(name).second) dying[i].push_back(name);
    });
  }
  return dying;
}

/// As an operand would, a number of another width takes the declared one.
Tensor checked_input(const Port& port, const Tensor& given, const Context& context) {
  const auto fits = [](const Dimension& wanted, int64_t size) {
    return wanted.size < 0 || wanted.size == size;
  };
  const auto complaint = [&] {
    return fmt::format("the model's input {} must be {}, but it is {}.", io::quote(port.name),
                       io::printable(to_string(port)), weft::to_string(detail::type_of(given)));
  };
  if (port.shape && !std::ranges::equal(*port.shape, given.shape(), fits)) throw ShapeError(complaint());
  const DType dtype = context.translated(port.dtype.value_or(given.dtype()));
  const bool converts = is_floating(dtype)
                            ? is_floating(given.dtype())
                            : dtype == given.dtype() || (dtype == int64 && !is_floating(given.dtype()));
  if (!converts) throw TypeError(complaint() + " Convert it with astype.");
  return detail::converted(given, dtype);
}

/// A short argument of a compiled function may be a setting.
Value input_value(const Port& port, const Tensor& given, const Context& context) {
  Value value{checked_input(port, given, context)};
  if (given.ndim() > 1 || given.size() > largest_setting || !detail::ArgumentValues::has(given)) return value;
  const auto compute = [given, dtype = value.tensor.dtype()] {
    const detail::EagerScope now;
    return detail::converted(detail::ArgumentValues::read(given), dtype);
  };
  value.recipe = std::make_shared<Recipe>(Recipe{.compute = compute, .uses_arguments = true});
  return value;
}

}  // namespace

Program::Program(Model model, const std::string& source, Tensors& values) : model_(std::move(model)) {
  inline_functions(model_, source);
  check_model(model_, source);
  Graph& graph = model_.graph;
  NameSet fixed;
  find_fixed(graph, fixed);
  const std::vector<Initializer> all = std::exchange(graph.initializers, {});
  NameSet given;
  Paths paths;
  for (const Initializer& each : all) {
    if (!given.insert(each.name).second) continue;
    const Tensor& value = each.value;
    const bool is_real = is_floating(value.dtype()), is_setting = fixed.contains(each.name);
    // Other exporters keep every number of a formula among the weights.
    const bool is_trained =
        is_real && (each.note == trained_note || (!each.note.starts_with("weft: ") && !is_setting &&
                                                  value.ndim() > 0 && value.size() > 0));
    const bool is_statistic = is_real && value.ndim() > 0 && each.note == fixed_note;
    if (is_trained || is_statistic || value.size() > largest_setting) {
      weights_.push_back({each.name, paths(each.name), value.dtype(), is_trained});
      values.push_back(value);
    } else {
      graph.initializers.push_back(each);
    }
  }
  // Old files list their weights among the inputs too.
  std::erase_if(graph.inputs, [&](const Port& input) { return given.contains(input.name); });
  dying_ = last_uses(graph);
}

Tensors Program::run(const Tensors& inputs, const Tensors& weights) const {
  const Graph& graph = model_.graph;
  if (inputs.size() != graph.inputs.size()) {
    Names names;
    for (const Port& input : graph.inputs) names.push_back(io::quote(input.name));
    fail<TypeError>("the model takes {} input(s), but was given {}. They are {}.", names.size(),
                    inputs.size(), fmt::join(names, ", "));
  }
  expect(weights.size() == weights_.size(), "a model gets each of its weights");
  Context context{model_.opset};
  if (const auto first = std::ranges::find_if(weights_, &Weight::is_trained); first != weights_.end()) {
    context.stored = first->dtype;
    context.current = weights[first - weights_.begin()].dtype();
  }
  Scope scope(context);
  scope.bind_constants(graph);
  for (size_t i = 0; i < weights.size(); ++i) scope.bind(weights_[i].name, {weights[i]});
  for (size_t i = 0; i < inputs.size(); ++i)
    scope.bind(graph.inputs[i].name, input_value(graph.inputs[i], inputs[i], context));
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    scope.run(graph.nodes[i]);
    for (const std::string& name : dying_[i]) scope.drop(name);
  }
  Tensors outputs;
  for (const Port& output : graph.outputs) outputs.push_back(scope[output.name].tensor);
  return outputs;
}

}  // namespace weft::onnx
