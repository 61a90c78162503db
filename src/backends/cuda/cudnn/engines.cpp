#include "backends/cuda/cudnn/engines.hpp"

#include <algorithm>
#include <sstream>

#include "core/check.hpp"
#include "runtime/disk_cache.hpp"

namespace weft::cuda::dnn {
namespace {

constexpr int64_t most_proposals = 128, most_knobs = 64;

bool breaks_numerics(NumericalNote note, const Job& job) {
  const DType dtype = job.operation->inputs[0].dtype;
  const MathMode mode = job.numerics.mode;
  switch (note) {
    case numerical_note_tensor_core: return dtype == float32 && !job.numerics.tf32;
    case numerical_note_down_convert_inputs: return true;
    case numerical_note_reduced_precision_reduction:
    case numerical_note_nondeterministic: return mode != MathMode::fast;
    case numerical_note_fft:
    case numerical_note_winograd:
      return mode == MathMode::pedantic || (is_half(dtype) && mode != MathMode::fast);
  }
  return false;
}

std::string name_of(const Descriptor& engine, const Descriptor& configuration) {
  std::string name = fmt::format("cudnn {}", engine.get<int64_t>(attr_engine_global_index));
  for (const Descriptor& knob :
       configuration.get_parts(attr_enginecfg_knob_choices, backend_knob_choice_descriptor, most_knobs)) {
    name += fmt::format(" {}={}", static_cast<int>(knob.get<Knob>(attr_knob_choice_knob_type)),
                        knob.get<int64_t>(attr_knob_choice_knob_value));
  }
  return name;
}

bool compiles_at_run_time(const Descriptor& engine) {
  return std::ranges::count(engine.get_all<Behavior>(attr_engine_behavior_note),
                            behavior_note_runtime_compilation) > 0;
}

// The engine and its configuration.
std::pair<Descriptor, Descriptor> configuration_named(const std::string& name, const Graph& graph) {
  const Session& session = graph.session();
  std::istringstream words(name.substr(name.find(' ') + 1));
  int64_t index = -1, value = 0;
  words >> index;
  Descriptor engine(session, backend_engine_descriptor);
  engine.set(attr_engine_operation_graph, graph.finalized()).set(attr_engine_global_index, index);
  std::vector<Descriptor> knobs;
  char equals = 0;
  for (int knob = 0; words >> knob >> equals >> value;) {
    knobs.push_back(Descriptor(session, backend_knob_choice_descriptor)
                        .set(attr_knob_choice_knob_type, static_cast<Knob>(knob))
                        .set(attr_knob_choice_knob_value, value)
                        .finalized());
  }
  Descriptor configuration(session, backend_enginecfg_descriptor);
  configuration.set(attr_enginecfg_engine, engine.finalized());
  if (!knobs.empty()) configuration.set(attr_enginecfg_knob_choices, knobs);
  return {engine, configuration.finalized()};
}

Descriptor plan_named(const std::string& name, const Graph& graph, const std::string& title) {
  const Session& session = graph.session();
  const auto plan_from = [&](Attribute attribute, const auto& source) {
    Descriptor plan(session, backend_execution_plan_descriptor);
    return plan.set(attr_execution_plan_handle, session.planning).set(attribute, source).finalized();
  };
  const auto [engine, configuration] = configuration_named(name, graph);
  if (!compiles_at_run_time(engine)) return plan_from(attr_execution_plan_engine_config, configuration);

  runtime::DiskCache cache(runtime::cache_folder());
  const std::string key =
      fmt::format("plan on {}\n{}: {}\n{}", session.card_name, name, title, graph.signature());
  if (const std::optional<std::string> kept = cache.find(key)) {
    const auto restored = unless_refused<std::optional<Descriptor>>([&] {
      return plan_from(attr_execution_plan_json_representation, std::vector(kept->begin(), kept->end()));
    });
    if (restored) return *restored;
  }
  Descriptor plan = plan_from(attr_execution_plan_engine_config, configuration);
  const auto text = unless_refused<std::vector<char>>(
      [&] { return plan.get_all<char>(attr_execution_plan_json_representation); });
  if (!text.empty()) cache.store(key, {text.data(), text.size()});
  return plan;
}

struct Proposals {
  std::vector<std::string> ready, to_compile;
};

void add_proposals(Proposals& proposals, const Descriptor& heuristics, const Job& job, size_t most) {
  for (const Descriptor& configuration :
       heuristics.get_parts(attr_engineheur_results, backend_enginecfg_descriptor, most_proposals)) {
    if (proposals.ready.size() >= most) return;
    const Descriptor engine =
        configuration.get_parts(attr_enginecfg_engine, backend_engine_descriptor, 1).at(0);
    const auto breaks = [&](NumericalNote note) { return breaks_numerics(note, job); };
    if (std::ranges::any_of(engine.get_all<NumericalNote>(attr_engine_numerical_note), breaks)) continue;
    std::vector<std::string>& names = compiles_at_run_time(engine) ? proposals.to_compile : proposals.ready;
    std::string name = name_of(engine, configuration);
    if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
}

// Its addresses are those of the graph's arrays on the device, then that of the engine's own workspace.
class Plan final : public LibraryKernel {
 public:
  Plan(const Graph& graph, Descriptor plan, std::string description)
      : session_(graph.session()),
        bindings_(graph.bindings()),
        plan_(std::move(plan)),
        description_(std::move(description)) {}

  void launch(cu::Stream stream, std::span<std::byte* const> addresses) const override {
    std::vector<int64_t> ids;
    std::vector<void*> pointers;
    auto address = addresses.begin();
    for (Graph::Binding& binding : bindings_) {
      ids.push_back(binding.id);
      pointers.push_back(binding.number ? static_cast<void*>(&*binding.number) : *address++);
    }
    Descriptor pack(session_, backend_variant_pack_descriptor);
    pack.set(attr_variant_pack_unique_ids, ids)
        .set(attr_variant_pack_data_pointers, pointers)
        .set(attr_variant_pack_workspace, static_cast<void*>(*address));
    session_.set_stream(session_.launching, stream);
    session_.execute(session_.launching, plan_.raw(), pack.finalized().raw());
  }

  std::string description() const override { return description_; }

 private:
  const Session& session_;
  mutable std::vector<Graph::Binding> bindings_;  // cuDNN takes no pointer to const
  Descriptor plan_;
  std::string description_;
};

}  // namespace

std::vector<std::string> engines_for(const Session& session, const Job& job, const Build& build,
                                     Shortlist shortlist) {
  const size_t most = shortlist.most;
  Proposals proposals;
  for (const Heuristics mode : {heur_mode_a, heur_mode_fallback}) {
    if (!proposals.ready.empty()) break;
    unless_refused<bool>([&] {
      Graph graph(session, job);
      build(graph);
      Descriptor heuristics(session, backend_engineheur_descriptor);
      heuristics.set(attr_engineheur_operation_graph, graph.finalized()).set(attr_engineheur_mode, mode);
      add_proposals(proposals, heuristics.finalized(), job, most);
      return true;
    });
  }
  if (!proposals.ready.empty() || !shortlist.may_compile) return proposals.ready;
  proposals.to_compile.resize(std::min(proposals.to_compile.size(), most));
  return proposals.to_compile;
}

std::optional<Routine> prepare_engine(const Session& session, const Job& job, const Build& build,
                                      const std::string& name, const std::string& title) {
  return unless_refused<std::optional<Routine>>([&] {
    Graph graph(session, job);
    build(graph);
    const Descriptor plan = plan_named(name, graph, title);
    Step step{.library = std::make_shared<Plan>(graph, plan, fmt::format("{}: {}", name, title))};
    for (const Graph::Binding& binding : graph.bindings()) {
      if (!binding.number) step.places.push_back(binding.place);
    }
    step.places.push_back({workspace_slot, graph.scratch_bytes()});
    return Routine{{std::move(step)},
                   graph.scratch_bytes() + plan.get<int64_t>(attr_execution_plan_workspace_size)};
  });
}

}  // namespace weft::cuda::dnn
