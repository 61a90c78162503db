#include "compiler/program.hpp"

#include <utility>

#include "core/check.hpp"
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
  const Kernel& kernel = program.kernels[launch.kernel];
  std::string text;
  for (const Task& task : kernel.tasks) {
    if (task.frame) {
      text += fmt::format("  a sweep takes each of {} rows of {} through:\n", task.frame->rows(),
                          task.frame->width);
    } else if (task.rows > 0) {
      text += fmt::format("  each block takes some of {} rows through:\n", task.rows);
    } else if (kernel.tasks.size() > 1) {
      text += "  task:\n";
    }
    for (const Stage& stage : task.stages) {
      text += ir::to_string(*stage.operation, names(stage.inputs), names(stage.outputs), "    ");
    }
  }
  return text;
}

}  // namespace

int64_t operand_bytes(const Kernel& kernel) {
  int64_t total = 0;
  for (const KernelOperand& operand : kernel.operands)
    total += operand.local ? 0 : operand.size * itemsize(operand.dtype);
  return total;
}

std::string to_string(const Program& program) {
  std::string text =
      fmt::format("{} launches of {} kernels, with an arena of {} bytes (atN lies N bytes into it)\n",
                  program.launches.size(), program.kernels.size(), program.arena_bytes);
  if (!program.reason.empty()) text += program.reason + "\n";
  std::vector<int64_t> counts(program.kernels.size());
  for (const Launch& launch : program.launches) ++counts[launch.kernel];
  for (const Launch& launch : program.launches) {
    const int64_t count = std::exchange(counts[launch.kernel], 0);
    if (count == 0) continue;
    text += fmt::format(
        "kernel {}{}{}\n", launch.kernel, count > 1 ? fmt::format(", {} times", count) : "",
        program.kernels[launch.kernel].tasks.size() > 1 ? ", independent tasks side by side" : "");
    text += kernel_text(program, launch);
  }
  return text;
}

}  // namespace weft::compiler
