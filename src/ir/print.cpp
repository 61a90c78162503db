#include "ir/print.hpp"

#include "core/check.hpp"
#include "ir/merge_rule.hpp"

namespace weft::ir {
namespace {

using Names = std::vector<std::string>;

std::string joined(const Names& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

std::string_view infix(Op op) {
  switch (op) {
    case Op::add: return "+";
    case Op::sub: return "-";
    case Op::mul: return "*";
    case Op::div: return "/";
    case Op::floor_div: return "//";
    case Op::mod: return "%";
    case Op::bit_and: return "&";
    case Op::bit_or: return "|";
    case Op::eq: return "==";
    case Op::ne: return "!=";
    case Op::lt: return "<";
    case Op::le: return "<=";
    default: return "";
  }
}

std::string loop_name(int64_t loop) {
  constexpr std::string_view letters = "ijklmnpqrs";
  return loop < std::ssize(letters) ? std::string(1, letters[loop]) : fmt::format("i{}", loop);
}

std::string loop_range(const Nest& nest, int loop) {
  return fmt::format("{}<{}", loop_name(loop), nest.extents[loop]);
}

std::string affine_text(const Affine& affine, const Names& texts) {
  std::string text;
  for (const auto& [expr, coefficient] : affine.terms) {
    text +=
        (text.empty() ? "" : " + ") + (coefficient == 1 ? "" : fmt::format("{}*", coefficient)) + texts[expr];
  }
  if (text.empty()) return std::to_string(affine.constant);
  return affine.constant == 0 ? text : fmt::format("{} + {}", text, affine.constant);
}

std::string expression_text(const Nest& nest, ExprId id, const Names& texts, const Names& inputs) {
  const auto& [op, dtype, args, payload] = nest.code[id];
  Names parts;
  if (op == Op::constant) {
    const Number number = nest.code[id].number();
    return is_floating(dtype) ? fmt::format("{:g}", number.real) : std::to_string(number.integer);
  }
  if (op == Op::index) return loop_name(payload);
  if (op == Op::read) {
    const Read& read = nest.read_at(id);
    for (const Affine& subscript : read.subscripts) parts.push_back(affine_text(subscript, texts));
    const std::string subscripts = read.padded ? "pad(" + joined(parts) + ")" : joined(parts);
    return inputs[read.input] + (parts.empty() ? "" : "[" + subscripts + "]");
  }
  if (op == Op::reduce) {
    const Reduction& reduction = nest.reduction_at(id);
    for (const int loop : reduction.loops) parts.push_back(loop_range(nest, loop));
    if (reduction.rule) {
      Names terms;
      for (const ExprId term : terms_of(nest, id)) terms.push_back(texts[term]);
      return fmt::format("{}({}: {})", reduction.rule->name, joined(parts), joined(terms));
    }
    const std::string_view combine = reduction.combine == Op::mul ? "prod" : name(reduction.combine);
    return fmt::format("{}({}: {})", reduction.combine == Op::add ? "sum" : combine, joined(parts),
                       texts[args[0]]);
  }
  if (op == Op::total) return fmt::format("total({}, {})", texts[args[0]], payload);
  if (!infix(op).empty()) return fmt::format("({} {} {})", texts[args[0]], infix(op), texts[args[1]]);
  for_each_argument(nest, id, [&](ExprId argument) { parts.push_back(texts[argument]); });
  return fmt::format("{}({})", op == Op::cast ? to_string(dtype) : name(op), joined(parts));
}

std::string nest_text(const Nest& nest, const Names& inputs, const Names& outputs,
                      const std::string& indent) {
  std::vector<int> uses(nest.code.size());
  for (size_t id = 0; id < uses.size(); ++id) for_each_argument(nest, id, [&](ExprId used) { ++uses[used]; });
  for (const ExprId result : nest.results) ++uses[result];

  Names texts;
  std::string shared;
  for (size_t id = 0; id < uses.size(); ++id) {
    texts.push_back(expression_text(nest, id, texts, inputs));
    if (uses[id] < 2 || arity(nest.code[id].op) == 0) continue;
    shared += fmt::format("{}    where t{} = {}\n", indent, id, texts.back());
    texts.back() = fmt::format("t{}", id);
  }
  Names ranges;
  for (int loop = 0; loop < nest.rank; ++loop) ranges.push_back(loop_range(nest, loop));
  const std::string domain = ranges.empty() ? "" : "[" + joined(ranges) + "]";
  std::string text;
  for (size_t i = 0; i < outputs.size(); ++i) {
    text += fmt::format("{}{}{} = {}\n", indent, outputs[i], domain, texts[nest.results[i]]);
  }
  return text + shared;
}

Names value_names(const ValueIds& ids) {
  Names names;
  for (const ValueId id : ids) names.push_back(id == no_value ? "none" : fmt::format("v{}", id));
  return names;
}

}  // namespace

std::string to_string(const Operation& operation, const Names& inputs, const Names& outputs,
                      const std::string& indent) {
  if (const Nest* nest = operation.nest()) return nest_text(*nest, inputs, outputs, indent);
  const auto line = [&](const std::string& function) {
    return fmt::format("{}{} = {}({})\n", indent, joined(outputs), function, joined(inputs));
  };
  if (const Loop* loop = operation.loop()) {
    const std::string length = loop->length == Loop::unlimited ? "" : std::to_string(loop->length);
    return line(fmt::format("{}<{}{}>", loop->is_dynamic ? "while" : "scan", length,
                            loop->reverse ? ", reverse" : "")) +
           to_string(*loop->body, indent + "  | ");
  }
  return line(operation.call() != nullptr ? operation.call()->name() : "scatter_add");
}

std::string to_string(const Graph& graph, const std::string& indent) {
  std::string text;
  for (const ValueId id : graph.inputs)
    text += fmt::format("{}input v{}: {}\n", indent, id, to_string(graph.values[id]));
  for (const Node& node : graph.nodes) {
    text += to_string(*node.operation, value_names(node.inputs), value_names(node.outputs), indent);
  }
  return text + fmt::format("{}return {}\n", indent, joined(value_names(graph.outputs)));
}

}  // namespace weft::ir
