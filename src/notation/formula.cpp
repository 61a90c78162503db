#include "weft/formula.hpp"

#include <algorithm>
#include <bit>
#include <mutex>

#include "core/counters.hpp"
#include "notation/explain.hpp"
#include "tensor/apply.hpp"
#include "tensor/context.hpp"
#include "tensor/naming.hpp"
#include "tensor/narrowing.hpp"
#include "weft/creation.hpp"
#include "weft/tree.hpp"

namespace weft {
namespace {

// Values by key, for many threads. When it is full it starts afresh.
template <class Value, size_t most_kept>
class Remembered {
 public:
  template <class Make>
  Value get(std::string_view key, const Make& make) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = known_.find(key); found != known_.end()) return found->second;
    }
    Value value = make();
    const std::lock_guard lock(mutex_);
    if (known_.size() >= most_kept) known_.clear();
    return known_.try_emplace(std::string(key), std::move(value)).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Value, std::less<>> known_;
};

// The operands as a formula's graph sees them. An integer is part of the graph, since it may set a range. A
// float is an input, so that a new value compiles nothing, unless the caller's own trace makes it a constant.
class Arguments {
 public:
  Arguments(const NamedOperands& operands, bool floats_are_constant) {
    for (const auto& [name, operand] : operands) {
      notation::Symbol& symbol = symbols.emplace_back(name, notation::Symbol{}).second;
      if (operand.is_scalar() && (floats_are_constant || !is_floating(operand.scalar().dtype()))) {
        symbol.number = operand.scalar();
        continue;
      }
      if (!operand.is_scalar() && !operand.tensor().defined()) {
        fail<ValueError>("formula: the operand {} is an undefined tensor.", name);
      }
      const Tensor& tensor = tensors.emplace_back(!operand.is_scalar() ? operand.tensor()
                                                  : is_complex(operand.scalar().dtype())
                                                      ? asarray(operand.scalar())
                                                      : detail::weak_scalar(operand.scalar().real()));
      symbol.weak = tensor.state().weak;
      if (!symbol.weak) strong_.push_back(tensor);
    }
    is_plain = strong_.empty() &&
               std::ranges::any_of(operands, [](const auto& each) { return !each.second.is_scalar(); });
    detail::narrow_batch(tensors);
    const Tensor* next = tensors.data();
    for (auto& [name, symbol] : symbols) {
      if (!symbol.number) symbol.type = detail::type_of(*next++);
      symbol.weak &= !is_plain;
    }
  }

  /// Everything about them that shapes the graph.
  std::string key() const {
    std::string bytes;
    const auto add = [&](int64_t word) { bytes.append(reinterpret_cast<const char*>(&word), sizeof word); };
    add(static_cast<int64_t>(default_dtype()));
    for (const auto& [name, symbol] : symbols) {
      add(std::ssize(name));
      bytes += name;
      add(symbol.number ? -1 : std::ssize(symbol.type.shape) * 2 + (symbol.weak ? 1 : 0));
      add(static_cast<int64_t>(symbol.number ? symbol.number->dtype() : symbol.type.dtype));
      for (const int64_t size : symbol.type.shape) add(size);
      if (!symbol.number) continue;
      add(symbol.number->integer());
      add(std::bit_cast<int64_t>(symbol.number->real()));
      add(std::bit_cast<int64_t>(symbol.number->imag()));
    }
    return bytes;
  }

  detail::Placement placement() const { return detail::common_placement("formula", strong_); }

  std::vector<std::pair<std::string, notation::Symbol>> symbols;
  Tensors tensors;
  /// Whether there are tensors, and all are plain numbers. Then the formula works in float64, and gives one
  /// too.
  bool is_plain = false;

 private:
  Tensors strong_;
};

}  // namespace

struct Formula::State {
  explicit State(std::string_view source) : statements(notation::parse(source)), text(source) {}

  std::vector<notation::Statement> statements;
  std::string text;
  Remembered<std::shared_ptr<const ir::Graph>, 64> graphs;
};

Formula::Formula(std::string_view text) : state_(std::make_shared<State>(text)) {
  ++counters().formulas_parsed;
}

const std::string& Formula::text() const { return state_->text; }

Tensor Formula::operator()(const NamedOperands& operands) const { return (*this)(operands, {}); }

Tensor Formula::operator()(const NamedOperands& operands, const NamedFunctions& functions) const {
  const Arguments arguments(operands, detail::is_tracing());
  const auto lowered = [&] {
    return std::make_shared<const ir::Graph>(
        notation::lower(text(), state_->statements, arguments.symbols, functions).graph);
  };
  // A function may do something else at the next call.
  const auto graph = functions.empty() ? state_->graphs.get(arguments.key(), lowered) : lowered();
  const detail::CommonName name(detail::name_if_wanted({text()}));
  const Tensor result = detail::replay(*graph, arguments.tensors, arguments.placement())[0];
  return arguments.is_plain && real_type(result.dtype()) == float64 ? detail::weakened(result) : result;
}

std::string Formula::explain(const NamedOperands& operands) const { return explain(operands, {}); }

std::string Formula::explain(const NamedOperands& operands, const NamedFunctions& functions) const {
  const Arguments arguments(operands, false);
  return notation::explain(text(), notation::lower(text(), state_->statements, arguments.symbols, functions),
                           arguments.placement().device);
}

Tensor formula(std::string_view text, const NamedOperands& operands) { return formula(text, operands, {}); }

Tensor formula(std::string_view text, const NamedOperands& operands, const NamedFunctions& functions) {
  static auto& parsed = *new Remembered<Formula, 1024>;
  return parsed.get(text, [&] { return Formula(text); })(operands, functions);
}

}  // namespace weft
