#include "backends/vulkan/tuning.hpp"

#include <chrono>
#include <list>

#include "backends/vulkan/executable.hpp"
#include "core/check.hpp"
#include "runtime/autotune.hpp"

namespace weft::vulkan {
namespace {

// In the units of ir::work. Less takes a GPU a few microseconds, which no tiling can much improve.
constexpr double least_tuned_work = 1 << 28;

struct Variant {
  std::string_view name;
  void (*change)(Recipe&);
};

constexpr auto variants = std::to_array<Variant>({
    {"as planned", [](Recipe&) {}},
    {"in fewer, larger blocks", [](Recipe& recipe) { recipe.options.spread = 1.0 / 8; }},
    {"in more, smaller blocks", [](Recipe& recipe) { recipe.options.spread = 16; }},
    {"without shared memory", [](Recipe& recipe) { recipe.options.reduces_in_shared = false; }},
    {"without unrolling", [](Recipe& recipe) { recipe.glsl.unrolls = false; }},
});

Recipe varied(Recipe recipe, std::string_view name) {
  const auto* const found = std::ranges::find(variants, name, &Variant::name);
  if (found != variants.end()) found->change(recipe);
  return recipe;
}

bool is_tunable(const compiler::Fusion& fusion) {
  const auto is_lone_reduction = [](const compiler::Task& task) {
    const ir::Nest* nest = task.stages[0].operation->nest();
    return task.stages.size() == 1 && nest != nullptr && !nest->reductions.empty();
  };
  return work_of(fusion) >= least_tuned_work && std::ranges::all_of(fusion.tasks, is_lone_reduction) &&
         !can_raise(fusion);
}

}  // namespace

double Tuner::seconds(const compiler::Fusion& fusion, const LoadedKernel& loaded) {
  compiler::Launch launch;
  std::list<Buffer> scratch;
  std::vector<std::byte*> slots;
  for (const compiler::Operand& operand : fusion.operands) {
    const int64_t bytes = operand.size * itemsize(operand.dtype);
    launch.places.push_back({static_cast<int>(slots.size())});
    slots.push_back(scratch.emplace_back(pool_, bytes).data());
    // It may hold subscripts that were checked earlier.
    if (is_integer(operand.dtype))
      queue_.upload(address_of(slots.back()), std::vector<std::byte>(bytes).data(), bytes);
  }
  const compiler::Program program{.fusions = {fusion}, .body = {{launch}}, .eager = true};
  const std::unique_ptr<runtime::Executable> executable = make_executable(queue_, program, {loaded});
  const auto time = [&](int runs) {
    queue_.drain();
    const auto start = std::chrono::steady_clock::now();
    executable->run(slots, runs);
    queue_.drain();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
  };
  const int runs = std::clamp(static_cast<int>(1e-3 / time(1)), 1, 16);
  return std::min(time(runs), time(runs));
}

Recipe Tuner::best(const compiler::Fusion& fusion, const Recipe& planned, MathMode mode) {
  if (!is_tunable(fusion)) return planned;
  std::string title = "the tiling of";
  for (const compiler::Task& task : fusion.tasks)
    title += " " + to_string(task.stages[0].operation->outputs[0]);
  compiler::Fusion exact = fusion;
  exact.sizes_vary = false;
  const gpu::Source first = planned.generate(exact);
  std::string chosen;
  runtime::Autotuning tuning{.title = title,
                             .key = fmt::format("{}\n{}", queue_.context().adapter.identity, first.text),
                             .mode = mode,
                             .worth_timing = !planned.glsl.is_software};
  tuning.candidates = [&] {
    std::vector<std::string> names;
    std::vector<gpu::Source> sources;
    for (const Variant& variant : variants) {
      gpu::Source source = varied(planned, variant.name).generate(exact);
      if (std::ranges::count(sources, source.text, &gpu::Source::text) > 0) continue;
      names.emplace_back(variant.name);
      sources.push_back(std::move(source));
    }
    if (tuning.worth_timing && mode != MathMode::pedantic && !fusion.sizes_vary)
      pipelines_.load(sources);  // side by side
    return names;
  };
  tuning.prepare = [&](const std::string& name) {
    chosen = name;
    return std::optional<int64_t>(0);
  };
  tuning.time = [&] {
    return seconds(fusion, pipelines_.load(std::array{varied(planned, chosen).generate(fusion)})[0]);
  };
  return runtime::autotune(tuning) ? varied(planned, chosen) : planned;
}

}  // namespace weft::vulkan
