#include "ops/backward.hpp"

#include <algorithm>
#include <ranges>

#include "core/check.hpp"
#include "ir/differentiate.hpp"
#include "ops/closure.hpp"
#include "ops/loop.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "tensor/naming.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

// Eager training meets the same operations at every step.
std::shared_ptr<const ir::Graph> gradient_graph(const ir::OperationPtr& operation,
                                                const std::vector<bool>& wanted) {
  struct Known {
    ir::OperationPtr operation;
    std::vector<bool> wanted;
    std::shared_ptr<const ir::Graph> graph;
  };
  constexpr size_t most_kept = 4096;
  thread_local std::unordered_multimap<uint64_t, Known> known;
  for (auto [found, end] = known.equal_range(operation->hash); found != end; ++found) {
    const Known& entry = found->second;
    if (entry.wanted == wanted && ir::same_operation(*entry.operation, *operation)) return entry.graph;
  }
  if (known.size() >= most_kept) known.clear();
  auto graph = std::make_shared<const ir::Graph>(ir::differentiate(*operation, wanted));
  return known.emplace(operation->hash, Known{operation, wanted, std::move(graph)})->second.graph;
}

// The same values, but not before the cotangent is there. The link is a bool, so no gradient follows it.
Tensors delayed(Tensors inputs, const std::vector<bool>& which, const Tensors& cotangents,
                Placement placement) {
  const auto cotangent =
      std::ranges::find_if(cotangents, [](const Tensor& flow) { return flow.defined() && flow.size() > 0; });
  if (!is_tracing() || cotangent == cotangents.end()) return inputs;
  TensorNest first("recompute");
  const Tensor link = first.run({}, first.at(*cotangent, ir::Exprs(cotangent->ndim(), first.integer(0))) > 0,
                                {bool_, {}}, placement);
  for (size_t i = 0; i < which.size(); ++i) {
    if (!which[i]) continue;
    TensorNest nest("recompute");
    const ir::Exprs domain = nest.loops(inputs[i].shape());
    const ir::Expr value = ir::apply(ir::Op::after, nest.at(inputs[i], domain), nest.at(link, {}));
    inputs[i] = nest.run(domain, value, type_of(inputs[i]), placement);
  }
  return inputs;
}

Tensors through_call(const ir::Call& call, const Tape::Entry& entry, Tensors cotangents,
                     const std::vector<bool>& wanted) {
  if (call.rules == nullptr || !call.rules->vjp) {
    const Placement placement = placement_of(entry.outputs[0]);
    Tensors inputs = call.rules == nullptr
                         ? entry.inputs
                         : delayed(entry.inputs, call.rules->delayed, cotangents, placement);
    return through_graph(*call.definition, std::move(inputs), cotangents, wanted, placement);
  }
  for (size_t i = 0; i < cotangents.size() && !call.rules->skips_zeros; ++i) {
    const Tensor& output = entry.outputs[i];
    if (!cotangents[i].defined() && is_floating(output.dtype())) cotangents[i] = zeros_for(output);
  }
  Tensors inputs;
  for (size_t i = 0; i < entry.inputs.size(); ++i)
    inputs.push_back(with_shape(entry.inputs[i], entry.operation->inputs[i].shape));
  return call.rules->vjp(inputs, entry.outputs, cotangents, wanted);
}

Tensors through(const Tape::Entry& entry, const Tensors& cotangents, const std::vector<bool>& wanted) {
  if (entry.operation == nullptr) return {moved(cotangents[0], placement_of(entry.inputs[0]))};
  if (const ir::Call* call = entry.operation->call()) return through_call(*call, entry, cotangents, wanted);
  if (entry.operation->loop() != nullptr) return through_loop(entry, cotangents, wanted);
  Tensors arguments = entry.inputs;
  arguments.push_back(entry.outputs[0]);
  arguments.push_back(cotangents[0]);
  return replay(*gradient_graph(entry.operation, wanted), arguments, placement_of(entry.outputs[0]));
}

}  // namespace

Tensors flow_back(const Tape& tape, const Tensors& results, const Tensors& cotangents,
                  const Tensors& watched) {
  const Autocast as_written(std::nullopt);
  std::unordered_map<const TensorState*, Tensor> flows;
  const auto add_flow = [&](const Tensor& to, const Tensor& flow) {
    if (!flow.defined() || !tape.takes_gradient(to)) return;
    expect(flow.dtype() == to.dtype() && flow.size() == to.size(),
           "a gradient has the type of what it is for");
    Tensor& total = flows[&to.state()];
    total = total.defined() ? total + with_shape(flow, to.shape()) : with_shape(flow, to.shape());
  };
  for (size_t i = 0; i < results.size(); ++i) add_flow(results[i], cotangents[i]);

  for (const Tape::Entry& entry : std::views::reverse(tape.entries())) {
    Tensors arrived;
    for (const Tensor& output : entry.outputs) {
      const auto flow = flows.extract(&output.state());
      arrived.push_back(flow.empty() ? Tensor() : flow.mapped());
    }
    if (std::ranges::none_of(arrived, &Tensor::defined)) continue;
    std::vector<bool> wanted;
    for (const Tensor& input : entry.inputs) wanted.push_back(tape.takes_gradient(input));
    const CommonName name(
        name_if_wanted({"gradient of ", entry.origin ? std::string_view(*entry.origin) : "an operation"}),
        false);
    const Tensors gradients = through(entry, arrived, wanted);
    for (size_t i = 0; i < entry.inputs.size(); ++i) add_flow(entry.inputs[i], gradients.at(i));
  }
  Tensors gradients;
  for (const Tensor& tensor : watched) gradients.push_back(flows[&tensor.state()]);
  return gradients;
}

Tensor no_gradient_for(const Tensor& tensor) {
  Tensor zeros = zeros_for(tensor);
  zeros.state().unreached = true;
  return zeros;
}

Tensors backward(const Tape& tape, const Tensors& results, const Tensors& cotangents,
                 const Tensors& watched) {
  Tensors gradients = flow_back(tape, results, cotangents, watched);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = no_gradient_for(watched[i]);
  }
  return gradients;
}

Tensors through_graph(const ir::Graph& graph, Tensors inputs, const Tensors& cotangents,
                      const std::vector<bool>& wanted, Placement placement) {
  Tape tape;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (wanted[i]) inputs[i] = tape.watch(inputs[i]);
  }
  Tensors outputs;
  tape.record([&] { outputs = replay(graph, inputs, placement); });
  return flow_back(tape, outputs, cotangents, inputs);
}

Tensors checked_flows(const FlowNames& names, Tensors flows, const Tensors& owners) {
  if (flows.size() != owners.size()) {
    fail<ValueError>("{}: there must be one {} for each {}, but there are {} for {}.", names.function,
                     names.flow, names.owner, flows.size(), owners.size());
  }
  for (size_t i = 0; i < flows.size(); ++i) {
    Tensor& flow = flows[i];
    const Tensor& owner = owners[i];
    if (!is_floating(owner.dtype())) flow = {};
    if (!flow.defined()) continue;
    if (flow.shape() != owner.shape()) {
      fail<ShapeError>("{}: {} {} has shape {}, but its {} has shape {}.", names.function, names.owner, i,
                       shape_text(owner.shape()), names.flow, shape_text(flow.shape()));
    }
    if (flow.state().weak || owner.state().weak) flow = astype(flow, owner.dtype());
    flow = autocast_to(flow, owner.dtype());
    if (flow.dtype() != owner.dtype()) {
      fail<TypeError>("{}: {} {} is {}, but its {} is {}. Convert it with astype().", names.function,
                      names.owner, i, to_string(owner.dtype()), names.flow, to_string(flow.dtype()));
    }
  }
  return flows;
}

}  // namespace weft::detail
