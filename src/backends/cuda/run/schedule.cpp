#include "backends/cuda/run/schedule.hpp"

#include <fmt/ranges.h>

#include <deque>
#include <limits>
#include <map>
#include <numeric>

#include "backends/gpu/dialects/cuda.hpp"
#include "backends/gpu/passes/pipeline.hpp"
#include "core/check.hpp"
#include "runtime/autotune.hpp"

namespace weft::cuda {
namespace {

using compiler::Place;

ir::Graph definition_of(const Job& job) {
  const ir::Call* call = job.operation->call();
  return call != nullptr ? *call->definition : ir::graph_of(job.operation);
}

// All that a choice depends on, beside the supplier's title.
std::string key_of(const Job& job, const Card& card) {
  std::string key =
      fmt::format("{}, {} multiprocessors, driver {}\nmode {}, tf32 {}, eager {}, aligned {}\n", card.name,
                  card.multiprocessors, card.driver_version, static_cast<int>(job.numerics.mode),
                  job.numerics.tf32, job.eager, job.alignments);
  for (const auto* types : {&job.operation->inputs, &job.operation->outputs}) {
    for (const Type& type : *types) key += to_string(type);
  }
  if (const ir::Call* call = job.operation->call()) {
    key += "\n" + call->key();
    for (const ir::Layout& layout : call->layouts)
      key += fmt::format("\n{} {} {}", layout.shape, layout.strides, layout.offset);
  }
  return key;
}

// Steps that come from a candidate's graph have been marked for their own jobs.
std::optional<Routine> marked(std::optional<Routine> routine, size_t candidate) {
  if (!routine) return routine;
  for (Step& step : routine->steps) {
    if (step.candidate == 0) step.candidate = candidate;
  }
  return routine;
}

// What a kernel touched last is still in the cache, so the next one starts at that end of its arrays.
void alternate_directions(std::vector<Step>& steps) {
  bool backwards = false;
  for (Step& step : steps) {
    if (step.library) {
      backwards = false;
    } else if (step.kernel->reversible) {
      step.backwards = backwards = !backwards;
    }
  }
}

// Turns a program into steps. Its kernels' routines have the kernels' operands as their slots.
class Planner {
 public:
  explicit Planner(Runtime& runtime) : runtime_(runtime) {}

  Routine plan(const compiler::Program& program, const compiler::Bidder& bidder) {
    const std::vector<Routine> routines = plan_kernels(program, bidder);
    Routine whole;
    for (const compiler::Launch& launch : unrolled(program.body)) {
      const Routine& routine = routines[launch.fusion];
      whole.workspace_bytes = std::max(whole.workspace_bytes, routine.workspace_bytes);
      for (Step step : routine.steps) {
        for (Place& place : step.places) {
          if (place.slot == workspace_slot) continue;
          const Place& operand = launch.places[place.slot];
          expect(operand.slot >= 0, "an operand that is passed to a kernel has a place");
          place = {operand.slot, operand.offset + place.offset};
        }
        step.repeats *= launch.repeats;
        whole.steps.push_back(std::move(step));
      }
      whole.launch_ends.push_back(whole.steps.size());
    }
    return whole;
  }

  // Readies the steps for a launch.
  std::vector<Step> completed(Routine routine) {
    std::vector<LoadedKernel> loaded = runtime_.kernels.load(unloaded_);
    for (size_t i = 0; i < loaded.size(); ++i) *awaited_[i] = std::move(loaded[i]);
    unloaded_.clear();
    awaited_.clear();
    const std::shared_ptr<Buffer> workspace = runtime_.workspace.at_least(routine.workspace_bytes);
    for (Step& step : routine.steps) step.workspace = workspace;
    return std::move(routine.steps);
  }

 private:
  std::vector<Routine> plan_kernels(const compiler::Program& program, const compiler::Bidder& bidder) {
    const gpu::KernelOptions options{
        .sizes_as_arguments = program.eager,
        .dependent_launch = !program.eager && !program.is_persistent() && runtime_.dependent_launch(),
        .may_reverse = true};
    std::vector<Routine> routines;
    std::deque<gpu::Piece> pieces;
    std::vector<const compiler::Fusion*> fusions;
    std::vector<size_t> generated;
    const gpu::Target target = runtime_.target();
    for (const compiler::Fusion& fusion : program.fusions) {
      routines.push_back(fusion.is_for_library() ? supply(fusion, program, bidder) : Routine());
      if (fusion.is_for_library()) continue;
      for (gpu::Piece& piece : gpu::pieces_of(fusion, target)) {
        generated.push_back(routines.size() - 1);
        fusions.push_back(&pieces.emplace_back(std::move(piece)).fusion);
      }
    }
    std::vector<gpu::Source> sources = gpu::generate_all(
        fusions, [&](size_t i) { return gpu::generate(*fusions[i], target, options, gpu::cuda_dialect()); });
    for (size_t i = 0; i < sources.size(); ++i) {
      Step& step = routines[generated[i]].steps.emplace_back();
      step.kernel = awaited_.emplace_back(std::make_shared<LoadedKernel>());
      step.starts_early = options.dependent_launch;
      for (const int operand : sources[i].operands) step.places.push_back({.slot = pieces[i].operands[operand]});
      unloaded_.push_back(std::move(sources[i]));
    }
    return routines;
  }

  Routine supply(const compiler::Fusion& fusion, const compiler::Program& program,
                 const compiler::Bidder& bidder) {
    const compiler::Stage& stage = fusion.tasks[0].stages[0];
    Supplier* supplier = runtime_.supplier_for(*stage.operation, program.numerics);
    expect(supplier != nullptr, "a supplier takes what it bid for");

    std::vector<int> operands = stage.inputs;
    operands.insert(operands.end(), stage.outputs.begin(), stage.outputs.end());
    Job job{.operation = stage.operation,
            .numerics = program.numerics,
            .eager = program.eager,
            .sizes_vary = fusion.sizes_vary};
    for (const int operand : operands) {
      expect(!fusion.operands[operand].variable,
             "a supplier, which cannot see an IndexFault, writes no Variable");
      job.alignments.push_back(fusion.operands[operand].alignment);
    }
    Routine routine = choose(*supplier, job, bidder);
    for (Step& step : routine.steps) {
      for (Place& place : step.places) {
        if (place.slot != workspace_slot) place.slot = operands[place.slot];
      }
    }
    return routine;
  }

  Routine choose(Supplier& supplier, const Job& job, const compiler::Bidder& bidder) {
    const std::string title = supplier.title(job), key = key_of(job, runtime_.context.card());
    if (const auto found = chosen_.find(title + key); found != chosen_.end()) return found->second;

    std::map<std::string, std::optional<Routine>> prepared;
    const Routine* last = nullptr;
    std::optional<Stopwatch> stopwatch;
    runtime::Autotuning tuning{
        .title = title, .key = key, .mode = job.numerics.mode, .worth_timing = supplier.worth_timing(job)};
    tuning.candidates = [&] { return supplier.candidates(job); };
    tuning.prepare = [&](const std::string& name) -> std::optional<int64_t> {
      const size_t candidate = std::hash<std::string>()(title + key + name);
      if (runtime_.refused.contains(candidate)) return std::nullopt;
      if (!prepared.contains(name)) prepared[name] = marked(prepare(supplier, job, name, bidder), candidate);
      const std::optional<Routine>& routine = prepared[name];
      if (!routine) return std::nullopt;
      runtime_.workspace.at_least(routine->workspace_bytes);
      last = &*routine;
      return routine->workspace_bytes;
    };
    tuning.time = [&] {
      if (!stopwatch) stopwatch.emplace(runtime_.queue, runtime_.pool, job);
      const std::vector<Step> steps = completed(*last);
      try {
        return stopwatch->seconds(steps);
      } catch (const DeviceError&) {
        // Some engines only refuse at their launch. A failure of the card lasts, and is raised here.
        runtime_.context.wait();
        return std::numeric_limits<double>::infinity();
      }
    };
    Routine routine = runtime::autotune(tuning) ? *last : generate(definition_of(job), job, bidder);
    return chosen_[title + key] = std::move(routine);
  }

  std::optional<Routine> prepare(Supplier& supplier, const Job& job, const std::string& name,
                                 const compiler::Bidder& bidder) {
    if (name == generated_candidate) return generate(definition_of(job), job, bidder);
    if (std::optional<ir::Graph> graph = supplier.restated(job, name))
      return generate(std::move(*graph), job, bidder);
    return supplier.prepare(job, name);
  }

  // A graph that does the job as a program of its own, whose arena is part of the workspace.
  Routine generate(ir::Graph graph, const Job& job, compiler::Bidder bidder) {
    // The job must not come back, as a product or a loop would, or a call that was joined to its epilogue.
    const auto offers_again = [own = job.operation](const ir::Operation& operation) {
      const auto *tiles = operation.call_to<ir::calls::Tiles>(), *given = own->call_to<ir::calls::Tiles>();
      return tiles != nullptr && (given == nullptr || tiles->form >= given->form);
    };
    bidder.has_kernel = [offers_again, is_nest = job.operation->nest() != nullptr,
                         is_loop = job.operation->loop() != nullptr,
                         has_kernel = bidder.has_kernel](const ir::Operation& operation) {
      const bool is_joined =
          operation.call_to<ir::calls::WithEpilogue>() != nullptr || offers_again(operation);
      return !is_nest && !is_joined && !(is_loop && operation.loop() != nullptr) && has_kernel(operation);
    };
    compiler::Program program = compiler::compile(
        std::move(graph), gpu::pipeline(runtime_.target(), bidder),
        {.eager = job.eager, .sizes_vary = [&](const compiler::Fusion&) { return job.sizes_vary; }});
    for_each_launch(program.body, [&](const compiler::Launch& launch, int64_t) {
      for (size_t i = 0; i < launch.places.size(); ++i) {
        const int slot = launch.places[i].slot;
        int& alignment = program.fusions[launch.fusion].operands[i].alignment;
        if (slot >= 0 && slot < program.arena_slot()) alignment = std::gcd(alignment, job.alignments[slot]);
      }
    });
    Routine routine = plan(program, bidder);
    const int64_t arena_start = round_up(routine.workspace_bytes, 256);
    for (Step& step : routine.steps) {
      for (Place& place : step.places) {
        if (place.slot == program.arena_slot()) place = {workspace_slot, arena_start + place.offset};
      }
    }
    routine.workspace_bytes = arena_start + program.arena_bytes;
    return routine;
  }

  Runtime& runtime_;
  std::map<std::string, Routine> chosen_;  // a network repeats its layers
  // Kernels wait until something must run, so that those of all the jobs compile side by side.
  std::vector<gpu::Source> unloaded_;
  std::vector<std::shared_ptr<LoadedKernel>> awaited_;
};

}  // namespace

compiler::Bidder bidder_of(const Runtime& runtime, const compiler::Numerics& numerics) {
  return {numerics,
          [&runtime, numerics](const ir::Operation& operation) {
            return runtime.supplier_for(operation, numerics) != nullptr;
          },
          [&runtime, numerics](const ir::Operation& operation) {
            Supplier* supplier = runtime.supplier_for(operation, numerics);
            // One that has its layouts comes from a candidate's graph.
            return supplier != nullptr && operation.call()->layouts.empty()
                       ? supplier->layout_constraints(operation, numerics)
                       : std::vector<compiler::LayoutConstraint>{};
          }};
}

Schedule make_schedule(Runtime& runtime, const compiler::Program& program) {
  const Context::Scope scope(runtime.context);
  const std::lock_guard lock(runtime.planning);
  const int64_t reserved = runtime.pool.stats().reserved;
  Planner planner(runtime);
  Routine routine = planner.plan(program, bidder_of(runtime, program.numerics));
  std::vector<size_t> launch_ends = std::move(routine.launch_ends);
  std::vector<Step> steps = planner.completed(std::move(routine));
  alternate_directions(steps);
  // Scratch operands and outgrown workspaces have sizes that no tensor may ask for.
  if (runtime.pool.stats().reserved > reserved) runtime.pool.trim();

  return {.steps = std::move(steps),
          .eager = program.eager,
          .persistent = program.is_persistent(),
          .has_checks = program.has_checks,
          .launch_ends = std::move(launch_ends)};
}

}  // namespace weft::cuda
