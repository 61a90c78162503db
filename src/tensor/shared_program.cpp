#include "tensor/shared_program.hpp"

#include <algorithm>
#include <utility>

#include "core/number.hpp"
#include "tensor/lifting.hpp"
#include "tensor/stages.hpp"

namespace weft::detail {
namespace {

bool same_form(const ProgramSource& a, const ProgramSource& b) {
  return a.shapes == b.shapes && a.fixed == b.fixed && a.device == b.device &&
         a.options.updates == b.options.updates && a.options.numerics == b.options.numerics &&
         same_but_for_constants(a.graph, b.graph);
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
    : source_(std::move(source)),
      lifted_(std::move(lifted)),
      sizes_vary_(source_.family->admit(source_.shapes)) {
  // It may outlive its trace, and must not keep that trace's objects alive.
  for (ir::Node& node : source_.graph.nodes) node.operation = without_rules(node.operation);
}

Tensors SharedProgram::tables_for(const ir::Graph& graph) const {
  return std::ranges::count(lifted_, true) == 0 ? Tensors()
                                                : constant_tables(liftable_constants(graph), lifted_);
}

compiler::Options SharedProgram::options(bool varying) const {
  compiler::Options options = source_.options;
  options.sizes_vary = [family = source_.family, varying](const compiler::Fusion& fusion) {
    return family->varies(fusion, varying);
  };
  return options;
}

bool SharedProgram::build() {
  if (runner_ != nullptr) return false;
  const std::lock_guard lock(building_);
  if (runner_ != nullptr) return false;
  family_runs_ = source_.family->runs;
  runner_ = &first_.emplace(lift_constants(source_.graph, lifted_), source_.device, options(sizes_vary_),
                            source_.family->memory);
  return true;
}

Runner& SharedProgram::runner(int64_t runs) {
  // Few sizes at a time can have such a share, so those that earn their kernels stay few.
  constexpr int64_t enough_runs = 256, least_share = 8;
  Runner* current = runner_;
  if (!sizes_vary_ || source_.device.kind() == Device::Kind::cpu) return *current;
  const int64_t all = source_.family->runs += runs;
  if (current != &*first_ || recent_runs_.fetch_add(runs) + runs < enough_runs) return *current;
  const std::lock_guard lock(building_);
  if (recent_runs_.exchange(0) * least_share >= all - std::exchange(family_runs_, all) && !exact_) {
    runner_ = &exact_.emplace(lift_constants(source_.graph, lifted_), source_.device, options(false),
                              source_.family->memory);
  }
  return *runner_;
}

std::string SharedProgram::explain(const ir::Graph& traced, std::string_view stage) const {
  const ir::Graph graph = lift_constants(traced, lifted_);
  const Runner* built = runner_;
  const compiler::Options own = options(sizes_vary_);
  const auto fresh = [&] { return Runner(graph, source_.device, own); };
  const std::optional<std::string> text = stage_text(graph, source_.device, own, stage, [&](bool has_bids) {
    return built != nullptr ? built->choices() : has_bids ? fresh().choices() : "";
  });
  return text ? *text : built != nullptr ? built->source() : fresh().source();
}

}  // namespace weft::detail
