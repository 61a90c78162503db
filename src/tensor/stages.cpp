#include "tensor/stages.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "backends/gpu/fixed_targets.hpp"
#include "backends/registry.hpp"
#include "core/check.hpp"
#include "core/environment.hpp"
#include "ir/print.hpp"

namespace weft::detail {
namespace {

std::string text_after(std::string_view stage, const ir::Graph& graph, const compiler::Pipeline& pipeline,
                       size_t updates) {
  std::set<std::string_view> names;
  for (const compiler::Pass& pass : pipeline.passes) names.insert(pass.name);
  if (!names.contains(stage)) {
    fail<ValueError>(
        R"(explain: the stage is "graph", "plan", "kernel" or "source", not "{}". It may also be a pass: {}.)",
        stage, fmt::join(names, ", "));
  }
  std::string text;
  std::ignore = optimise(graph, pipeline, updates, [&](std::string_view pass, const ir::Graph& result) {
    if (pass == stage) text += fmt::format("after {}:\n{}", pass, to_string(result));
  });
  return text;
}

// A collective's task has no choice to explain, and loading it needs the other processes.
bool has_choices(const compiler::Fusion& fusion) {
  return fusion.is_for_library() &&
         fusion.tasks[0].stages[0].operation->call_to<ir::calls::Collective>() == nullptr;
}

}  // namespace

std::optional<std::string> stage_text(const ir::Graph& graph, Device device, const compiler::Options& options,
                                      std::string_view stage,
                                      const std::function<std::string(bool)>& choices) {
  if (stage == "graph") return to_string(graph);
  const std::string name = environment("WEFT_EXPLAIN_FOR");
  const auto fixed = name.empty() ? std::nullopt : std::optional(gpu::FixedTarget(name));
  if (stage == "source" && !fixed) return std::nullopt;
  const compiler::Pipeline pipeline =
      fixed ? fixed->pipeline(options.numerics) : backend_for(device).pipeline(options.numerics);
  if (stage != "plan" && stage != "kernel" && stage != "source")
    return text_after(stage, graph, pipeline, options.updates.size());
  const compiler::Program program = compiler::compile(graph, pipeline, options);
  if (stage == "source") return fixed->source(program);
  if (stage == "kernel")
    return fixed ? describe_kernels(program, fixed->target()) : backend_for(device).kernels(program);
  if (fixed) return fmt::format("on {}: {}", name, to_string(program));
  return fmt::format("on {}: {}{}", device.name(), to_string(program),
                     choices(std::ranges::any_of(program.fusions, has_choices)));
}

}  // namespace weft::detail
