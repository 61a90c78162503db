#include "backends/gpu/dialects/print.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft::gpu {
namespace {

// How tightly an operator binds, as in C.
enum Binding : uint8_t { loosest, conjunction, bits, equality, order, shift, sum, product, atom };

struct Text {
  std::string text;
  Binding binding = atom;
};

std::pair<std::string_view, Binding> infix(Arithmetic op) {
  constexpr auto symbols = std::to_array<std::pair<std::string_view, Binding>>({{"+", sum},
                                                                                {"-", sum},
                                                                                {"*", product},
                                                                                {"/", product},
                                                                                {"%", product},
                                                                                {">>", shift},
                                                                                {"&", bits},
                                                                                {"<", order},
                                                                                {"==", equality},
                                                                                {"!=", equality},
                                                                                {"&&", conjunction}});
  return symbols.at(static_cast<size_t>(op));
}

std::string integer_literal(int64_t value) {
  if (value == INT64_MIN) return "(-9223372036854775807L - 1)";
  const std::string digits = fmt::format("{}{}", value, std::abs(value) > INT32_MAX ? "L" : "");
  return value < 0 ? "(" + digits + ")" : digits;
}

class Printer {
 public:
  explicit Printer(const Dialect& dialect) : dialect_(dialect) {}

  std::string run(const Statements& statements) {
    for (const Statement& statement : statements) print(statement);
    return std::move(out_);
  }

 private:
  std::string text(const Value& value, Binding least = loosest) const {
    Text found = std::visit([&](const auto& kind) { return expression(kind, value); }, value->kind);
    return found.binding < least ? "(" + found.text + ")" : std::move(found.text);
  }

  std::vector<std::string> texts(const Values& values, Binding least = loosest) const {
    std::vector<std::string> found;
    for (const Value& value : values) found.push_back(text(value, least));
    return found;
  }

  Text expression(const Expression::Literal& kind, const Value& value) const {
    const Number number = kind.number;
    switch (value->type) {
      case Scalar::boolean: return {number.integer != 0 ? "true" : "false"};
      case Scalar::index: return {integer_literal(number.integer)};
      case Scalar::float64:
        if (std::isnormal(number.real) || number.real == 0) return {dialect_.double_literal(number.real)};
        return {fmt::format("as_double(Long({}))", integer_literal(std::bit_cast<int64_t>(number.real)))};
      case Scalar::float32: {
        const auto narrow = static_cast<float>(number.real);
        if (std::isnormal(narrow) || narrow == 0) return {fmt::format("({:.8e}f)", narrow)};
        return {fmt::format("as_float({:#x}u)", std::bit_cast<uint32_t>(narrow))};
      }
      default: return {fmt::format("{}({})", type_name(value->type), integer_literal(number.integer))};
    }
  }
  static Text expression(const Expression::Argument& kind, const Value& value) {
    if (value->type == Scalar::float32) return {fmt::format("as_float(uint(a{}))", kind.position)};
    return {fmt::format("{}(a{})", value->type == Scalar::float64 ? "as_double" : type_name(value->type),
                        kind.position)};
  }
  static Text expression(Builtin kind, const Value& /*value*/) {
    constexpr std::array names{"thread", "block_number", "repeats", "fault_raised()"};
    return {names.at(static_cast<size_t>(kind))};
  }
  static Text expression(const Expression::Variable& kind, const Value& /*value*/) {
    return {fmt::format("{}{}", kind.hint, kind.number)};
  }
  Text expression(Arithmetic op, const Value& value) const {
    const Values& operands = value->operands;
    switch (op) {
      case Arithmetic::logical_not: return {"!" + text(operands[0], atom)};
      case Arithmetic::both: return {fmt::format("both({})", fmt::join(texts(operands), ", "))};
      case Arithmetic::least: return {fmt::format("least({})", fmt::join(texts(operands), ", "))};
      case Arithmetic::choose: {
        const std::vector<std::string> parts = texts(operands, conjunction);
        return {fmt::format("{} ? {} : {}", parts[0], parts[1], parts[2]), loosest};
      }
      default: {
        const auto [symbol, binding] = infix(op);
        return {fmt::format("{} {} {}", text(operands[0], binding), symbol,
                            text(operands[1], Binding(binding + 1))),
                binding};
      }
    }
  }
  Text expression(const Expression::Primitive& kind, const Value& value) const {
    std::array<std::string, 3> arguments;
    std::ranges::move(texts(value->operands, atom), arguments.begin());
    return {dialect_.primitive(kind.op, kind.from, kind.to, arguments), loosest};
  }
  Text expression(Expression::Form form, const Value& value) const {
    return {dialect_.in_form(form, text(value->operands[0], atom))};
  }
  Text expression(Expression::Convert /*kind*/, const Value& value) const {
    return {fmt::format("{}({})", type_name(value->type), text(value->operands[0]))};
  }
  Text expression(const Expression::Shuffle& kind, const Value& value) const {
    return {dialect_.shuffle(kind.dtype, text(value->operands[0], atom), kind.distance)};
  }
  Text expression(const Expression::Load& kind, const Value& value) const {
    return {dialect_.load(kind.from, text(value->operands[0]), value->pack->width)};
  }
  Text expression(Expression::Pack /*kind*/, const Value& value) const {
    if (value->operands.empty()) return {dialect_.empty_pack()};
    return {dialect_.pack(value->pack->dtype, texts(value->operands, atom))};
  }
  Text expression(const Expression::Unpack& kind, const Value& value) const {
    const Value& pack = value->operands[0];
    return {dialect_.unpack(pack->pack->dtype, pack->pack->width, text(pack), kind.element)};
  }
  Text expression(const Expression::AddressOf& kind, const Value& value) const {
    return {fmt::format("&{}[{}]", kind.in.name, text(value->operands[0]))};
  }

  // The first line may continue an `if`.
  void line(std::string_view words) {
    for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
      end = words.find('\n', start);
      if (out_.empty() || out_.ends_with('\n')) out_.append(2 * depth_, ' ');
      out_.append(words.substr(start, end - start)) += '\n';
    }
  }

  void braced(const std::string& head, const Statements& body) {
    line(head.empty() ? "{" : head + " {");
    ++depth_;
    for (const Statement& statement : body) print(statement);
    --depth_;
    line("}");
  }

  void print(const Statement& statement) {
    std::visit([&](const auto& kind) { print(kind); }, statement.kind);
  }
  void print(const Define& each) {
    const std::optional<PackType>& pack = each.variable->pack;
    const std::string type(pack ? dialect_.pack_type(pack->dtype, pack->width)
                                : type_name(each.variable->type));
    const std::string_view use =
        each.use == Define::constant ? "const " : (each.use == Define::exact ? dialect_.exact() : "");
    line(fmt::format("{}{} {} = {};", use, type, text(each.variable),
                     dialect_.converted(type, text(each.value))));
  }
  void print(const Assign& each) { line(fmt::format("{} = {};", text(each.variable), text(each.value))); }
  void print(const Allocate& each) { line(dialect_.allocate(each.pointer, text(each.offset))); }
  void print(const Store& each) {
    if (each.adds) return line(dialect_.atomic_add(each.to, text(each.address), text(each.pack)));
    line(dialect_.store(each.to, text(each.address), each.pack->pack->width, text(each.pack)));
  }
  void print(const For& each) {
    braced(dialect_.loop(type_name(each.index->type), text(each.index), text(each.count, shift), each.unroll),
           each.body);
  }
  void print(const While& each) { braced(fmt::format("while ({})", text(each.condition)), each.body); }
  void print(const If& each) {
    const std::string head = each.condition.known() == 1 ? "" : fmt::format("if ({})", text(each.condition));
    const auto* only = each.body.size() == 1 && each.otherwise.empty() ? &each.body[0].kind : nullptr;
    if (std::get_if<Assign>(only) != nullptr || std::get_if<Store>(only) != nullptr ||
        std::get_if<Message>(only) != nullptr) {
      out_.append(2 * depth_, ' ').append(head.empty() ? "" : head + " ");
      return print(each.body[0]);
    }
    braced(head, each.body);
    if (!each.otherwise.empty()) braced("else", each.otherwise);
  }
  void print(Return /*each*/) { line("return;"); }
  void print(Barrier each) {
    if (const std::string_view name = dialect_.barrier(each); !name.empty()) line(fmt::format("{}();", name));
  }
  void print(const Message& each) {
    line(fmt::format("{}({});", dialect_.message(each.kind), fmt::join(texts(each.operands), ", ")));
  }

  void print(const Intrinsic& each) {
    Values values = each.results;
    values.insert(values.end(), each.operands.begin(), each.operands.end());
    line(dialect_.intrinsic(each, texts(values)));
  }

  void print(const Copy& each) {
    for (const auto& [from, to, size] : each.arrays)
      line(fmt::format("copy {} elements from {} to {}", size, from.pointer.name, to.pointer.name));
  }
  void print(const Multiply& each) {
    line(fmt::format("multiply {}: [{}] += [{}] * [{}]", fmt::join(each.steps, " by "),
                     fmt::join(texts(each.totals.values), ", "), fmt::join(texts(each.a.values), ", "),
                     fmt::join(texts(each.b.values), ", ")));
  }
  void print(const Reduce& each) {
    line(fmt::format("{} [{}] over {} threads, {} apart{}", each.before.empty() ? "reduce" : "scan",
                     fmt::join(texts(each.totals.values), ", "), each.count, each.apart,
                     each.across_cluster ? ", and over the cluster" : ""));
  }

  const Dialect& dialect_;
  std::string out_;
  size_t depth_ = 1;
};

}  // namespace

std::string print(const Statements& statements, const Dialect& dialect) {
  return Printer(dialect).run(statements);
}

}  // namespace weft::gpu
