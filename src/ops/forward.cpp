#include "ops/forward.hpp"

#include <algorithm>

#include "ir/composite.hpp"
#include "ir/merge_rule.hpp"
#include "ir/tangent.hpp"
#include "ops/backward.hpp"
#include "ops/closure.hpp"
#include "ops/loop.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "tensor/trace.hpp"

namespace weft::detail {
namespace {

std::vector<bool> which_are_defined(const Tensors& tensors) {
  std::vector<bool> flags;
  for (const Tensor& tensor : tensors) flags.push_back(tensor.defined());
  return flags;
}

Tensors marked(Tensors tangents, ir::Zeros zeros) {
  for (const Tensor& tangent : tangents) {
    if (tangent.defined()) tangent.state().zeros = std::max(tangent.state().zeros, zeros);
  }
  return tangents;
}

// For tangents whose making was not followed.
Duals with_any_zeros(Duals duals) {
  return {std::move(duals.values), marked(duals.tangents, ir::Zeros::any)};
}

// An eager loop meets the same operations at every step.
std::shared_ptr<const ir::TangentGraph> tangent_of(const ir::OperationPtr& operation, const Duals& inputs) {
  ir::GivenTangents given;
  const auto address = [](const Tensor& value) { return &value.state(); };
  for (size_t i = 0; i < inputs.values.size(); ++i) {
    const Tensor& tangent = inputs.tangents[i];
    const auto first = std::ranges::find(inputs.values, address(inputs.values[i]), address);
    given.push_back({tangent.defined(), tangent.defined() ? tangent.state().zeros : ir::Zeros::left_out,
                     static_cast<int>(first - inputs.values.begin())});
  }
  struct Known {
    ir::OperationPtr operation;
    ir::GivenTangents given;
    std::shared_ptr<const ir::TangentGraph> graph;
  };
  constexpr size_t most_kept = 4096;
  thread_local std::unordered_multimap<uint64_t, Known> known;
  for (auto [found, end] = known.equal_range(operation->hash); found != end; ++found) {
    if (found->second.given == given && ir::same_operation(*found->second.operation, *operation))
      return found->second.graph;
  }
  if (known.size() >= most_kept) known.clear();
  auto graph =
      std::make_shared<const ir::TangentGraph>(ir::tangent_graph(*with_stored_types(operation), given));
  return known.emplace(operation->hash, Known{operation, given, std::move(graph)})->second.graph;
}

Duals push_graph(const ir::Graph& graph, const Duals& inputs, Placement placement) {
  return pushed_through([&](const Tensors& values) { return replay(graph, values, placement); }, inputs);
}

Tensors nest_tangents(const ir::OperationPtr& operation, const Duals& inputs, const Tensors& outputs,
                      Placement placement) {
  if (has_rule(*operation)) return push_graph(with_plain_reductions(operation), inputs, placement).tangents;
  if (!is_floating(outputs[0].dtype()) || outputs[0].size() == 0) return Tensors(1);
  if (ir::is_reshape(*operation))
    return marked(detail::apply(operation, inputs.tangents, placement), inputs.tangents[0].state().zeros);
  Tensors arguments = joined(inputs.values, outputs);
  std::ranges::copy_if(inputs.tangents, std::back_inserter(arguments), &Tensor::defined);
  const auto tangent = tangent_of(operation, inputs);
  return marked(replay(tangent->graph, arguments, placement), tangent->zeros);
}

/// The values of some places, each group followed by the tangents of those that have one.
struct Interleaving {
  std::vector<size_t> ends;  // of the groups
  std::vector<bool> has_tangent;

  template <class Visit>
  void for_each(const Visit& visit) const {
    size_t first = 0;
    for (const size_t end : ends) {
      for (size_t i = first; i < end; ++i) visit(i, false);
      for (; first < end; ++first) {
        if (has_tangent[first]) visit(first, true);
      }
    }
  }
  Tensors flat(const Duals& duals) const {
    Tensors all;
    for_each([&](size_t i, bool is_tangent) {
      all.push_back(!is_tangent                   ? duals.values[i]
                    : duals.tangents[i].defined() ? duals.tangents[i]
                                                  : zeros_for(duals.values[i]));
    });
    return all;
  }
  Duals split(const Tensors& all) const {
    Duals duals{Tensors(has_tangent.size()), Tensors(has_tangent.size())};
    size_t next = 0;
    for_each(
        [&](size_t i, bool is_tangent) { (is_tangent ? duals.tangents : duals.values)[i] = all[next++]; });
    return duals;
  }
};

// One loop carries the values and their tangents. A carry may get its first tangent in some later step.
Duals push_loop(ir::Loop loop, const Duals& inputs, Placement placement) {
  const ir::Graph& body = *loop.body;
  const size_t carries = loop.carries, varying = carries + loop.sliced_inputs;
  Interleaving in{{carries, varying, body.inputs.size()}, which_are_defined(inputs.tangents)};
  Interleaving out{{carries, body.outputs.size()}};
  Traced step;
  for (bool has_grown = true; has_grown;) {
    std::vector<TensorState> arguments;
    in.for_each([&](size_t i, bool /*is_tangent*/) { arguments.push_back({body.values[body.inputs[i]]}); });
    step = trace("jvp", arguments, [&](const Tensors& given) {
      const Duals results = push_graph(body, with_any_zeros(in.split(given)), {});
      out.has_tangent = which_are_defined(results.tangents);
      has_grown = false;
      for (size_t i = 0; i < carries; ++i) {
        has_grown = has_grown || (out.has_tangent[i] && !in.has_tangent[i]);
        in.has_tangent[i] = out.has_tangent[i] = in.has_tangent[i] || out.has_tangent[i];
      }
      return out.flat(results);
    });
  }
  const auto flags = in.has_tangent.begin();
  loop.sliced_inputs +=
      static_cast<int>(std::count(flags + loop.carries, flags + loop.carries + loop.sliced_inputs, true));
  loop.carries += static_cast<int>(std::count(flags, flags + loop.carries, true));
  loop.body = std::make_shared<const ir::Graph>(std::move(step.graph));
  return with_any_zeros(
      out.split(apply_loop(std::move(loop), closed_inputs(step, in.flat(inputs)), placement)));
}

// For whatever has only a gradient. That is linear in the cotangents, and its transpose is the forward
// derivative. Compiling removes the pass on zeros, which only serves to be recorded.
Duals push_by_transposing(const ir::OperationPtr& operation, const Duals& inputs, Placement placement,
                          bool weak) {
  Tape forward, backward_pass;
  Tensors values = inputs.values, watched, outputs, zeros, gradients;
  Cotangents tangents, unreached;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!inputs.tangents[i].defined()) continue;
    values[i] = watched.emplace_back(forward.watch(values[i]));
    const Tensor& tangent = inputs.tangents[i];
    tangents.push_back(tangent.state().zeros == ir::Zeros::any ? Cotangent{tangent} : by_its_zeros(tangent));
  }
  forward.record([&] { outputs = detail::apply(operation, values, placement, weak); });
  for (const Tensor& output : outputs) {
    zeros.push_back(is_floating(output.dtype()) ? backward_pass.watch(zeros_for(output)) : output);
    // These zeros stand for any cotangent, so they must not make NaN of an infinite slope.
    unreached.push_back(by_its_zeros(zeros.back()));
  }
  backward_pass.record([&] { gradients = backward(forward, outputs, unreached, watched); });
  return with_any_zeros({outputs, transposed(backward_pass, gradients, tangents, zeros)});
}

Duals push_call(const ir::OperationPtr& operation, const Duals& inputs, Placement placement, bool weak) {
  const ir::Call& call = *operation->call();
  if (call.rules == nullptr || !call.rules->vjp) {
    Duals results = push_graph(*call.definition, inputs, placement);
    for (Tensor& value : results.values) {
      value = Context::rename(value, placement);
      if (weak || value.state().weak) value = weak ? weakened(value) : converted(value, value.dtype());
    }
    return results;
  }
  const size_t count = call.rules->arguments.value_or(inputs.values.size());
  if (!call.rules->jvp || std::ranges::any_of(std::span(inputs.tangents).subspan(count), &Tensor::defined))
    return push_by_transposing(operation, inputs, placement, weak);
  const Tensors outputs = detail::apply(operation, inputs.values, placement, weak);
  const Tensors all = Interleaving{{count}, std::vector(count, true)}.flat(inputs);
  return with_any_zeros({outputs, call.rules->jvp(part(all, 0, count), outputs, part(all, count, count))});
}

Duals push_operation(const ir::OperationPtr& operation, const Duals& inputs, Placement placement, bool weak) {
  const auto has_derivative = [](const Type& type) { return is_floating(type.dtype); };
  if (std::ranges::none_of(inputs.tangents, &Tensor::defined) ||
      std::ranges::none_of(operation->outputs, has_derivative))
    return {detail::apply(operation, inputs.values, placement, weak), Tensors(operation->outputs.size())};
  if (const ir::Loop* loop = operation->loop()) return push_loop(*loop, inputs, placement);
  if (operation->call() != nullptr) return push_call(operation, inputs, placement, weak);
  if (operation->nest() == nullptr && operation->scatter() == nullptr)
    return push_by_transposing(operation, inputs, placement, weak);
  const Tensors outputs = detail::apply(operation, inputs.values, placement, weak);
  if (operation->nest() != nullptr) return {outputs, nest_tangents(operation, inputs, outputs, placement)};
  const Tensor& updates = inputs.tangents[1];
  return {outputs, marked(detail::apply(operation, Tensors{inputs.values[0], updates}, placement),
                          updates.state().zeros)};
}

Duals push(const ir::OperationPtr& operation, const Duals& inputs, Placement placement, bool weak) {
  if (operation == nullptr) {
    const Tensor& tangent = inputs.tangents[0];
    return {{Context::rename(inputs.values[0], placement)},
            tangent.defined() ? marked({moved(tangent, placement)}, tangent.state().zeros) : Tensors(1)};
  }
  const Autocast as_written(std::nullopt);
  Duals results = push_operation(operation, inputs, placement, weak);
  for (size_t i = 0; i < results.values.size(); ++i) {
    Tensor& tangent = results.tangents[i];
    results.values[i] = reinterpreted(results.values[i], operation->outputs[i]);
    tangent = tangent.defined() && is_floating(operation->outputs[i].dtype)
                  ? marked({reinterpreted(tangent, operation->outputs[i])}, tangent.state().zeros)[0]
                  : Tensor();
    // A tensor that held itself would never be freed.
    if (tangent.defined() && &tangent.state() == &results.values[i].state())
      results.values[i] = Context::rename(tangent, placement);
  }
  return results;
}

}  // namespace

Duals pushed_through(const FlatFunction& function, const Duals& inputs) {
  Tape tape(push);
  Tensors values = inputs.values;
  for (size_t i = 0; i < values.size(); ++i) {
    if (inputs.tangents[i].defined()) values[i] = tape.watch(values[i], inputs.tangents[i]);
  }
  Duals results;
  tape.record([&] { results.values = function(values); });
  for (Tensor& value : results.values) {
    results.tangents.push_back(tape.tangent_of(value));
    // Under a new name, the value no longer keeps its tangent alive.
    if (tape.depends(value)) value = Context::rename(value, placement_of(value));
  }
  return results;
}

}  // namespace weft::detail
