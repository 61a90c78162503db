#include <algorithm>

#include "backends/cuda/cudnn/recurrent_layer.hpp"
#include "backends/cuda/cudnn/suppliers.hpp"
#include "compiler/passes/passes.hpp"
#include "core/check.hpp"
#include "ir/builder.hpp"

namespace weft::cuda::dnn {
namespace {

constexpr double least_recurrent_multiplications = 1 << 24;
constexpr const char* standard_candidate = "cudnn standard";
constexpr const char* persistent_candidate = "cudnn persistent";
constexpr const char* mirrored_candidate = "cudnn between flips";

ir::ValueId add_flipped(ir::Graph& graph, ir::ValueId sequence) {
  const Type type = graph.values[sequence];
  ir::Builder builder;
  const ir::Exprs domain = builder.loops(type.shape);
  ir::Exprs place = domain;
  place[0] = builder.integer(type.shape[0] - 1) - domain[0];
  return graph.add(builder.finish(domain, {builder.read(sequence, type, place, {type.shape})}, {type}))[0];
}

// The layer that runs the other way in time.
ir::Graph between_flips(const ir::Graph& layer) {
  ir::Graph graph;
  for (const ir::ValueId input : layer.inputs) graph.add_input(layer.values[input]);
  ir::ValueIds arguments = graph.inputs;
  arguments[0] = add_flipped(graph, arguments[0]);
  graph.outputs = graph.splice(layer, arguments);
  graph.outputs[0] = add_flipped(graph, graph.outputs[0]);
  return graph;
}

class RecurrentSupplier final : public Supplier {
 public:
  RecurrentSupplier(std::shared_ptr<LazySession> session, Supplier& loops)
      : session_(std::move(session)), loops_(loops) {}

  bool bids(const ir::Operation& operation, const compiler::Numerics& numerics) override {
    const std::optional<RecurrentLayer> layer = as_recurrent_layer(operation);
    // cuDNN does not say how it sums, and it only earns its place by timing.
    if (!layer || numerics.mode == MathMode::pedantic) return false;
    const double multiplications =
        static_cast<double>(operation.inputs[2].size()) * layer->steps * layer->batch;
    return multiplications >= least_recurrent_multiplications && !is_held(operation, numerics) &&
           session_->get() != nullptr;
  }

  std::string title(const Job& job) override {
    const RecurrentLayer layer = layer_of(job);
    return fmt::format("{} {}{} of {} to {} units, {}", to_string(layer.dtype),
                       std::array{"", "reverse ", "mirrored "}.at(static_cast<size_t>(layer.direction)),
                       std::array{"relu RNN", "tanh RNN", "LSTM", "GRU"}.at(layer.cell),
                       shape_text(job.type_at(0).shape), layer.units, session_->get()->name);
  }

  std::vector<std::string> candidates(const Job& job) override {
    const RecurrentLayer::Direction direction = layer_of(job).direction;
    std::vector<std::string> names{standard_candidate, persistent_candidate};
    std::erase_if(names, [&](const std::string& name) { return !prepare(job, name); });
    if (direction == RecurrentLayer::Direction::reverse && !names.empty()) names = {mirrored_candidate};
    if (direction != RecurrentLayer::Direction::mirrored) names.insert(names.begin(), generated_candidate);
    return names;
  }

  std::optional<ir::Graph> restated(const Job& job, const std::string& name) override {
    if (name != mirrored_candidate) return std::nullopt;
    ir::Call call = *job.operation->call();
    std::get<ir::calls::Recurrence>(call.kind).direction = RecurrentLayer::Direction::mirrored;
    call.definition = std::make_shared<const ir::Graph>(between_flips(*call.definition));
    return between_flips(
        ir::graph_of(ir::make_operation(std::move(call), job.operation->inputs, job.operation->outputs)));
  }

  std::optional<Routine> prepare(const Job& job, const std::string& name) override {
    if (std::ranges::min(job.alignments) < 16) return std::nullopt;
    return prepare_recurrent_layer(*session_->get(), layer_of(job),
                                   name == persistent_candidate ? rnn_algo_persist_static : rnn_algo_standard,
                                   job.numerics.tf32, fmt::format("{}: {}", name, title(job)));
  }

 private:
  static RecurrentLayer layer_of(const Job& job) {
    return as_recurrent_layer(*job.operation).value_or(RecurrentLayer{});
  }

  bool is_held(const ir::Operation& layer, const compiler::Numerics& numerics) const {
    const ir::Graph graph = compiler::simplify(compiler::expand_calls(*layer.call()->definition, {}));
    return std::ranges::any_of(graph.nodes,
                               [&](const ir::Node& node) { return loops_.bids(*node.operation, numerics); });
  }

  std::shared_ptr<LazySession> session_;
  Supplier& loops_;
};

}  // namespace

std::unique_ptr<Supplier> make_recurrent_supplier(std::shared_ptr<LazySession> session, Supplier& loops) {
  return std::make_unique<RecurrentSupplier>(std::move(session), loops);
}

}  // namespace weft::cuda::dnn
