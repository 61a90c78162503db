#include "compiler/program/program.hpp"

#include <utility>

#include "core/check.hpp"
#include "core/overloaded.hpp"
#include "ir/analysis.hpp"
#include "ir/print.hpp"

namespace weft::compiler {
namespace {

std::string operand_name(const Program& program, const Launch& launch, int operand) {
  const Place& place = launch.places[operand];
  if (place.slot < 0) return fmt::format("local{}", operand);
  if (place.slot == program.arena_slot()) return fmt::format("at{}", place.offset);
  const auto inputs = std::ssize(program.inputs);
  return place.slot < inputs ? fmt::format("in{}", place.slot) : fmt::format("out{}", place.slot - inputs);
}

std::string kernel_text(const Program& program, const Launch& launch) {
  const auto names = [&](const std::vector<int>& operands) {
    std::vector<std::string> found;
    for (const int operand : operands) found.push_back(operand_name(program, launch, operand));
    return found;
  };
  const Fusion& fusion = program.fusions[launch.fusion];
  std::string text;
  for (const Task& task : fusion.tasks) {
    text += std::visit(
        Overloaded{
            [&](const Task::Single&) { return std::string(fusion.tasks.size() > 1 ? "  task:\n" : ""); },
            [](const Task::RowChain& chain) {
              return fmt::format("  each block takes some of {} rows through:\n", chain.rows);
            },
            [](const Task::RowReduction& rows) {
              return fmt::format("  a row reduction takes each of {} rows of {} through:\n",
                                 rows.shape.rows(), rows.shape.width);
            },
            [](const Task::Persistent&) { return std::string(); }},
        task.kind);
    for (const Stage& stage : task.stages) {
      text += ir::to_string(*stage.operation, names(stage.inputs), names(stage.outputs), "    ");
    }
  }
  return text;
}

}  // namespace

int64_t operand_bytes(const Fusion& fusion) {
  int64_t total = 0;
  for (const Operand& operand : fusion.operands)
    total += operand.local ? 0 : operand.size * itemsize(operand.dtype);
  return total;
}

double work_of(const Task& task) {
  double total = 0;
  for (const Stage& stage : task.stages) total += ir::work(*stage.operation);
  return total;
}

double work_of(const Fusion& fusion) {
  double total = 0;
  for (const Task& task : fusion.tasks) total += work_of(task);
  return total;
}

std::string to_string(const Program& program) {
  std::string text =
      fmt::format("{} launches of {} kernels, with an arena of {} bytes (atN lies N bytes into it)\n",
                  program.launches.size(), program.fusions.size(), program.arena_bytes);
  if (!program.reason.empty()) text += program.reason + "\n";
  std::vector<int64_t> counts(program.fusions.size());
  for (const Launch& launch : program.launches) ++counts[launch.fusion];
  for (const Launch& launch : program.launches) {
    const int64_t count = std::exchange(counts[launch.fusion], 0);
    if (count == 0) continue;
    text += fmt::format(
        "kernel {}{}{}\n", launch.fusion, count > 1 ? fmt::format(", {} times", count) : "",
        program.fusions[launch.fusion].tasks.size() > 1 ? ", independent tasks side by side" : "");
    text += kernel_text(program, launch);
  }
  return text;
}

}  // namespace weft::compiler
