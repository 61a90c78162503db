#include "tensor/shared_program.hpp"

#include <algorithm>

#include "core/number.hpp"
#include "tensor/lifting.hpp"
#include "tensor/stages.hpp"

namespace weft::detail {
namespace {

bool same_form(const ProgramSource& a, const ProgramSource& b) {
  return a.fixed == b.fixed && a.device == b.device && a.options.updates == b.options.updates &&
         a.options.numerics == b.options.numerics && same_but_for_constants(a.graph, b.graph);
}

/// Too much else is 0 or 1, and gains from being known.
bool is_among(const ir::Instruction& constant, std::span<const double> numbers) {
  return is_floating(constant.dtype) && std::ranges::any_of(numbers, [&](double number) {
           return number != 0 && number != 1 &&
                  convert(real_number(number), float64, constant.dtype).real == constant.number().real;
         });
}

}  // namespace

SharedProgram::Pointer SharedProgram::serving(const ProgramSource& source, std::span<const Pointer> known,
                                              std::span<const double> new_numbers) {
  const std::vector<ir::Instruction> constants = liftable_constants(source.graph);
  std::vector<bool> lifted;
  lifted.reserve(constants.size());
  for (const ir::Instruction& constant : constants) lifted.push_back(is_among(constant, new_numbers));
  for (const Pointer& program : known) {
    if (!same_form(program->source_, source)) continue;
    const std::vector<ir::Instruction> earlier = liftable_constants(program->source_.graph);
    bool serves = true;
    for (size_t i = 0; i < constants.size(); ++i) {
      const bool differs = constants[i] != earlier[i];
      if (differs && !program->lifted_[i]) serves = false;
      if (differs || program->lifted_[i]) lifted[i] = true;
    }
    if (serves) return program;
  }
  return std::make_shared<SharedProgram>(source, std::move(lifted));
}

SharedProgram::SharedProgram(ProgramSource source, std::vector<bool> lifted)
    : source_(std::move(source)), lifted_(std::move(lifted)) {
  // It may outlive its trace, and must not keep that trace's objects alive.
  for (ir::Node& node : source_.graph.nodes) node.operation = without_rules(node.operation);
}

Tensors SharedProgram::tables_for(const ir::Graph& graph) const {
  return std::ranges::count(lifted_, true) == 0 ? Tensors()
                                                : constant_tables(liftable_constants(graph), lifted_);
}

bool SharedProgram::build() {
  if (built_) return false;
  const std::lock_guard lock(building_);
  if (built_) return false;
  runner_.emplace(lift_constants(source_.graph, lifted_), source_.device, source_.options);
  built_ = true;
  return true;
}

std::string SharedProgram::explain(const ir::Graph& traced, std::string_view stage) const {
  const ir::Graph graph = lift_constants(traced, lifted_);
  const auto fresh = [&] { return Runner(graph, source_.device, source_.options); };
  const std::optional<std::string> text =
      stage_text(graph, source_.device, source_.options, stage, [&](bool has_bids) {
        return built_ ? runner_->choices() : has_bids ? fresh().choices() : "";
      });
  return text ? *text : built_ ? runner_->source() : fresh().source();
}

}  // namespace weft::detail
