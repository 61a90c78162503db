#include "backends/cuda/run/schedule.hpp"

#include <fmt/ranges.h>

#include <limits>
#include <list>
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

// Of a library's one stage: its inputs, and then its outputs.
std::vector<int> operands_of(const compiler::Fusion& fusion) {
  const compiler::Stage& stage = fusion.tasks[0].stages[0];
  std::vector<int> operands = stage.inputs;
  operands.insert(operands.end(), stage.outputs.begin(), stage.outputs.end());
  return operands;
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
    if (std::ranges::any_of(routine.steps,
                            [](const Step& step) { return step.kernel && !step.kernel->text; })) {
      std::vector<LoadedKernel> loaded = runtime_.kernels.load(unloaded_);
      for (size_t i = 0; i < loaded.size(); ++i) *awaited_[i] = std::move(loaded[i]);
      unloaded_.clear();
      awaited_.clear();
    }
    const std::shared_ptr<Buffer> workspace = runtime_.workspace.at_least(routine.workspace_bytes);
    for (Step& step : routine.steps) step.workspace = workspace;
    return std::move(routine.steps);
  }

 private:
  // The choice of a routine for one job.
  struct Contest {
    Supplier& supplier;
    Job job;
    runtime::Autotuning tuning;
    std::optional<std::vector<std::string>> names;
    std::map<std::string, std::optional<Routine>> prepared;
    std::optional<Routine> winner;

    const std::vector<std::string>& candidates() {
      return names ? *names : names.emplace(supplier.candidates(job));
    }
    size_t hash_of(const std::string& name) const {
      return std::hash<std::string>()(tuning.title + tuning.key + name);
    }
  };

  std::vector<Routine> plan_kernels(const compiler::Program& program, const compiler::Bidder& bidder) {
    std::vector<Routine> routines = generate_kernels(program);
    std::vector<Contest*> contests;
    for (const compiler::Fusion& fusion : program.fusions)
      contests.push_back(fusion.is_for_library() ? &enter(fusion, program, bidder) : nullptr);
    for (size_t i = 0; i < contests.size(); ++i) {
      if (contests[i] == nullptr) continue;
      const std::vector<int> operands = operands_of(program.fusions[i]);
      routines[i] = choose(*contests[i], bidder);
      for (Step& step : routines[i].steps) {
        for (Place& place : step.places) {
          if (place.slot != workspace_slot) place.slot = operands[place.slot];
        }
      }
    }
    return routines;
  }

  // Those that libraries take are left empty.
  std::vector<Routine> generate_kernels(const compiler::Program& program) {
    const gpu::KernelOptions options{
        .sizes_as_arguments = program.eager,
        .dependent_launch = !program.eager && !program.is_persistent() && runtime_.dependent_launch(),
        .may_reverse = true};
    std::vector<Routine> routines(program.fusions.size());
    const gpu::Target target = runtime_.target();
    std::vector<std::vector<gpu::Piece>> pieces(routines.size());
    std::vector<const compiler::Fusion*> fusions;
    for (size_t i = 0; i < routines.size(); ++i) {
      if (!program.fusions[i].is_for_library()) pieces[i] = gpu::pieces_of(program.fusions[i]);
      for (const gpu::Piece& piece : pieces[i]) fusions.push_back(&piece.fusion);
    }
    std::vector<gpu::Source> sources = gpu::generate_all(
        fusions, [&](size_t i) { return gpu::generate(*fusions[i], target, options, gpu::cuda_dialect()); });
    auto source = sources.begin();
    for (size_t i = 0; i < routines.size(); ++i) {
      for (const gpu::Piece& piece : pieces[i]) {
        Step& step = routines[i].steps.emplace_back();
        step.kernel = awaited_.emplace_back(std::make_shared<LoadedKernel>());
        step.starts_early = options.dependent_launch;
        for (const int operand : source->operands) step.places.push_back({.slot = piece.operands[operand]});
        unloaded_.push_back(std::move(*source++));
      }
    }
    return routines;
  }

  // Candidates that will be timed get their source now, so that those of all the jobs compile side by side.
  Contest& enter(const compiler::Fusion& fusion, const compiler::Program& program,
                 const compiler::Bidder& bidder) {
    Job job{.operation = fusion.tasks[0].stages[0].operation,
            .numerics = program.numerics,
            .eager = program.eager,
            .sizes_vary = fusion.sizes_vary};
    for (const int operand : operands_of(fusion)) {
      expect(!fusion.operands[operand].variable,
             "a supplier, which cannot see an IndexFault, writes no Variable");
      job.alignments.push_back(fusion.operands[operand].alignment);
    }
    for (Contest& known : contests_) {
      if (known.job.alignments == job.alignments && known.job.eager == job.eager &&
          same_operation(*known.job.operation, *job.operation))
        return known;
    }
    Supplier* supplier = runtime_.supplier_for(*job.operation, program.numerics);
    expect(supplier != nullptr, "a supplier takes what it bid for");
    Contest& contest =
        contests_.emplace_back(*supplier, job,
                               runtime::Autotuning{.title = supplier->title(job),
                                                   .key = key_of(job, runtime_.context.card()),
                                                   .mode = job.numerics.mode,
                                                   .worth_timing = supplier->worth_timing(job)});
    if (!runtime::needs_timing(contest.tuning)) return contest;
    try {
      for (const std::string& name : contest.candidates()) {
        if (std::optional<ir::Graph> graph = graph_for(contest, name))
          contest.prepared[name] = marked(generate(std::move(*graph), job, bidder), contest.hash_of(name));
      }
    } catch (const MemoryError&) {  // NOLINT(bugprone-empty-catch): the autotuning meets it again
    }
    return contest;
  }

  static std::optional<ir::Graph> graph_for(Contest& contest, const std::string& name) {
    return name == generated_candidate ? definition_of(contest.job)
                                       : contest.supplier.restated(contest.job, name);
  }

  const Routine& choose(Contest& contest, const compiler::Bidder& bidder) {
    if (contest.winner) return *contest.winner;
    const Job& job = contest.job;
    const Routine* last = nullptr;
    std::optional<Stopwatch> stopwatch;
    runtime::Autotuning tuning = contest.tuning;
    tuning.candidates = [&] { return contest.candidates(); };
    tuning.prepare = [&](const std::string& name) -> std::optional<int64_t> {
      if (runtime_.refused.contains(contest.hash_of(name))) return std::nullopt;
      if (!contest.prepared.contains(name)) {
        std::optional<ir::Graph> graph = graph_for(contest, name);
        contest.prepared[name] =
            marked(graph ? generate(std::move(*graph), job, bidder) : contest.supplier.prepare(job, name),
                   contest.hash_of(name));
      }
      const std::optional<Routine>& routine = contest.prepared[name];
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
    contest.winner = runtime::autotune(tuning) ? *last : generate(definition_of(job), job, bidder);
    contest.prepared.clear();
    return *contest.winner;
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
  std::list<Contest> contests_;  // a network repeats its layers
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
