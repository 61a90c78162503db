#include "compiler/program/program.hpp"

#include <map>
#include <set>
#include <utility>

#include "core/check.hpp"
#include "core/hash.hpp"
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
            [](const Task::Persistent&) { return std::string(); },
            [](const Task::Library&) { return std::string(); }},
        task.kind);
    for (const Stage& stage : task.stages) {
      text += ir::to_string(*stage.operation, names(stage.inputs), names(stage.outputs), "    ");
    }
  }
  return text;
}

void unroll_into(std::vector<Launch>& launches, const Statements& body, std::map<int, int64_t>& scalars) {
  for (const Statement& statement : body) {
    std::visit(Overloaded{[&](const Launch& launch) {
                            for (Place& place : launches.emplace_back(launch).places) {
                              for (const auto& [scalar, stride] : std::exchange(place.terms, {}))
                                place.offset += scalars[scalar] * stride;
                            }
                          },
                          [&](const Repeat& repeat) {
                            for (int64_t& step = scalars[repeat.scalar] = 0; step < repeat.listed_steps();
                                 ++step)
                              unroll_into(launches, repeat.body, scalars);
                          }},
               statement.kind);
  }
}

void find_driven(const Statements& body, std::set<int>& fusions) {
  for (const Statement& statement : body) {
    const Repeat* repeat = std::get_if<Repeat>(&statement.kind);
    if (repeat == nullptr) continue;
    if (!repeat->position)
      find_driven(repeat->body, fusions);
    else
      for_each_launch(repeat->body, [&](const Launch& launch, int64_t) { fusions.insert(launch.fusion); });
  }
}

}  // namespace

bool Stage::operator==(const Stage& other) const {
  return inputs == other.inputs && outputs == other.outputs && whole == other.whole &&
         row_loop == other.row_loop && same_operation(*operation, *other.operation);
}

uint64_t hash_of(const Fusion& fusion) {
  Hasher hasher;
  for (const Task& task : fusion.tasks) {
    hasher.add(task.kind.index());
    for (const Stage& stage : task.stages) hasher.add(stage.operation->hash);
  }
  return hasher.value();
}

bool can_raise(const Fusion& fusion) {
  return std::ranges::any_of(fusion.tasks, [](const Task& task) {
    return std::ranges::any_of(task.stages,
                               [](const Stage& stage) { return ir::has_checks(*stage.operation); });
  });
}

int64_t strides_spanned(const Fusion& fusion, const Launch& launch) {
  const auto* persistent = fusion.tasks[0].as<Task::Persistent>();
  return (persistent != nullptr && persistent->position ? persistent->length : launch.repeats) - 1;
}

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

std::vector<Launch> unrolled(const Statements& body) {
  std::vector<Launch> launches;
  std::map<int, int64_t> scalars;
  unroll_into(launches, body, scalars);
  return launches;
}

int64_t Program::launch_count() const {
  int64_t count = 0;
  for_each_launch(body, [&](const Launch&, int64_t times) { count += times; });
  return count;
}

bool Program::is_persistent() const {
  const Launch* only = body.size() == 1 ? std::get_if<Launch>(&body[0].kind) : nullptr;
  return only != nullptr && only->repeats == 1 && fusions[only->fusion].is_persistent();
}

Program part_of(const Program& whole, std::span<const Statement> body) {
  Program part = whole;
  part.fusions.clear();
  part.body.assign(body.begin(), body.end());
  std::map<int, int> renumbered;
  for_each_launch(part.body, [&](Launch& launch, int64_t) {
    const auto [entry, is_new] = renumbered.try_emplace(launch.fusion, static_cast<int>(part.fusions.size()));
    if (is_new) part.fusions.push_back(whole.fusions[launch.fusion]);
    launch.fusion = entry->second;
  });
  return part;
}

std::string to_string(const Program& program) {
  std::string text =
      fmt::format("{} launches of {} kernels, with an arena of {} bytes (atN lies N bytes into it)\n",
                  program.launch_count(), program.fusions.size(), program.arena_bytes);
  if (!program.reason.empty()) text += program.reason + "\n";
  std::vector<int64_t> counts(program.fusions.size());
  for_each_launch(program.body, [&](const Launch& launch, int64_t times) { counts[launch.fusion] += times; });
  std::set<int> driven;
  find_driven(program.body, driven);
  for_each_launch(program.body, [&](const Launch& launch, int64_t) {
    const int64_t count = std::exchange(counts[launch.fusion], 0);
    if (count == 0) return;
    const auto* persistent = program.fusions[launch.fusion].tasks[0].as<Task::Persistent>();
    const char* bound = persistent != nullptr && persistent->position ? "up to " : "";
    text += fmt::format(
        "kernel {}{}{}{}{}\n", launch.fusion, count > 1 ? fmt::format(", {} times", count) : "",
        launch.repeats > 1 || *bound != 0
            ? fmt::format(", persistent through {}{} steps", bound, launch.repeats)
            : "",
        driven.contains(launch.fusion) ? ", in a loop that the host drives" : "",
        program.fusions[launch.fusion].tasks.size() > 1 ? ", independent tasks side by side" : "");
    text += kernel_text(program, launch);
  });
  return text;
}

}  // namespace weft::compiler
