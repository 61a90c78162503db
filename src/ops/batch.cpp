#include "ops/batch.hpp"

#include <algorithm>

#include "ops/closure.hpp"
#include "ops/divergent_loop.hpp"
#include "ops/gathered.hpp"
#include "ops/loop.hpp"
#include "ops/sort_rows.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "weft/loops.hpp"
#include "weft/manipulation.hpp"
#include "weft/reduction.hpp"

namespace weft::detail {
namespace {

using Flags = std::vector<bool>;

Shape behind(int64_t size, Shape shape) {
  shape.insert(shape.begin(), size);
  return shape;
}
Type behind(int64_t size, const Type& type) { return {type.dtype, behind(size, type.shape)}; }

Tensors tensors_of(const Elements& elements) {
  Tensors tensors;
  for (const Element& element : elements) tensors.push_back(element.tensor);
  return tensors;
}

Flags flags_of(const Elements& elements) {
  Flags flags;
  for (const Element& element : elements) flags.push_back(element.batched);
  return flags;
}

Elements flagged(const Tensors& tensors, const Flags& flags) {
  Elements elements;
  for (size_t i = 0; i < tensors.size(); ++i) elements.push_back({tensors[i], flags[i]});
  return elements;
}

// The rule is mapped over the batch, and a shared input gets the sum of what the elements give it.
ir::CallRules batched_rules(const std::shared_ptr<const ir::CallRules>& rules, const Flags& in,
                            const Flags& out) {
  return {[=](const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents, const Flags& wanted) {
    Mapped all{joined(inputs, outputs)};
    for (const Flags& flags : {in, out}) {
      for (const bool batched : flags) all.axes.push_back(batched ? MappedAxis(0) : std::nullopt);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!cotangents[i].defined()) continue;
      all.tensors.push_back(cotangents[i]);
      all.axes.emplace_back(0);
    }
    std::vector<size_t> receivers;
    const auto one_element = [&](const Tensors& given) {
      Tensors flows = cotangents;
      size_t next = inputs.size() + outputs.size();
      for (Tensor& flow : flows) flow = flow.defined() ? given[next++] : flow;
      const Tensors gradients = rules->vjp(part(given, 0, inputs.size()),
                                           part(given, inputs.size(), outputs.size()), flows, wanted);
      Mapped results;
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!wanted[i] || !gradients[i].defined()) continue;
        receivers.push_back(i);
        results.tensors.push_back(gradients[i]);
        results.axes.emplace_back(0);
      }
      return results;
    };
    const Tensors stacked = vmap(one_element, all);
    Tensors gradients(inputs.size());
    for (size_t k = 0; k < receivers.size(); ++k) {
      gradients[receivers[k]] = in[receivers[k]] ? stacked[k] : sum(stacked[k], {.axis = 0});
    }
    return gradients;
  }};
}

class Batcher {
 public:
  Batcher(int64_t size, Placement placement) : size_(size), placement_(placement) {}

  Elements operator()(const ir::OperationPtr& operation, Elements inputs) const {
    if (std::ranges::none_of(inputs, &Element::batched)) {
      return flagged(detail::apply(operation, tensors_of(inputs), placement_),
                     Flags(operation->outputs.size()));
    }
    if (operation->nest() != nullptr) return nest(*operation, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i].tensor = with_shape(inputs[i].tensor, widened(operation->inputs[i], inputs[i].batched).shape);
    }
    if (operation->scatter() != nullptr) return {{scatter(*operation, inputs), true}};
    if (const auto* sort = operation->call_to<ir::calls::Sort>()) {
      const Tensor& keys = inputs[0].tensor;
      const Tensor rows = with_shape(keys, {size_ * keys.shape()[1], keys.shape()[2]});
      return {{with_shape(sort_rows(rows, *sort), keys.shape()), true}};
    }
    return operation->loop() != nullptr ? loop(*operation->loop(), inputs) : call(*operation->call(), inputs);
  }

 private:
  Type widened(const Type& type, bool batched) const { return batched ? behind(size_, type) : type; }

  Elements nest(const ir::Operation& operation, const Elements& inputs) const {
    const ir::Nest& nest = *operation.nest();
    ir::Builder builder;
    const ir::Expr element = builder.loop(size_);
    ir::Exprs domain = builder.loops(nest.domain());
    ir::Copier copy(builder, nest, domain, [&](const ir::Read& read, ir::Exprs subscripts) {
      const bool batched = inputs[read.input].batched;
      if (batched) subscripts.insert(subscripts.begin(), element);
      return builder.read(read.input, widened(operation.inputs[read.input], batched), subscripts,
                          {batched ? behind(size_, read.view) : read.view, read.padded});
    });
    const ir::Exprs results = copy.results();
    std::vector<Type> types;
    for (const Type& type : operation.outputs) types.push_back(behind(size_, type));
    domain.insert(domain.begin(), element);
    const ir::Node node = builder.finish(domain, results, std::move(types));
    Tensors used;
    for (const ir::ValueId input : node.inputs) used.push_back(inputs[input].tensor);
    const Tensors outputs = detail::apply(node.operation, used, placement_);
    note_gather(node.operation, used, outputs[0]);
    return flagged(outputs, Flags(results.size(), true));
  }

  // Each element adds into its own band of rows.
  Tensor scatter(const ir::Operation& operation, const Elements& inputs) const {
    const Type& table = operation.outputs[0];
    const int64_t count = operation.inputs[0].shape[0];
    TensorNest nest("vmap");
    const ir::Exprs domain = nest.loops(Shape{size_, count});
    const Tensor rows =
        nest.run(domain, nest.broadcast_at(inputs[0].tensor, domain) + domain[0] * table.shape[0],
                 {int64, {size_ * count}}, placement_);
    const Tensor updates = with_shape(with_batch_axis(inputs[1], size_), {size_ * count, table.shape[1]});
    const ir::OperationPtr tall =
        ir::make_operation(ir::ScatterAdd{}, {type_of(rows), type_of(updates)},
                           {{table.dtype, {size_ * table.shape[0], table.shape[1]}}});
    return with_shape(detail::apply(tall, Tensors{rows, updates}, placement_)[0], behind(size_, table.shape));
  }

  // `out` tells which outputs must be batched, and then which are.
  ir::Graph graph(const ir::Graph& original, const Flags& in, Flags& out) const {
    std::vector<TensorState> arguments;
    for (size_t i = 0; i < in.size(); ++i)
      arguments.push_back({widened(original.values[original.inputs[i]], in[i])});
    return trace("vmap", arguments,
                 [&](const Tensors& inputs) {
                   Elements outputs = replay_batched(original, flagged(inputs, in), size_, {});
                   for (size_t i = 0; i < out.size(); ++i) {
                     if (out[i]) outputs[i] = {with_batch_axis(outputs[i], size_), true};
                   }
                   out = flags_of(outputs);
                   return tensors_of(outputs);
                 })
        .graph;
  }

  // The steps stay the first axis of what the loop slices and stacks.
  Elements loop(ir::Loop loop, const Elements& inputs) const {
    const size_t carries = loop.carries;
    Flags in = flags_of(inputs);
    Flags out(in.begin(), in.begin() + loop.carries);
    ir::Graph body = graph(*loop.body, in, out);
    while (!std::equal(in.begin(), in.begin() + loop.carries, out.begin())) {
      std::copy_n(out.begin(), carries, in.begin());
      body = graph(*loop.body, in, out);
    }
    const bool diverges = loop.is_dynamic && in[0];
    if (diverges) {
      std::fill_n(in.begin(), carries, true);
      std::fill_n(out.begin(), carries, true);
      body = graph(*loop.body, in, out);
    }
    Tensors tensors = tensors_of(inputs);
    for (size_t i = 0; i < carries + loop.sliced_inputs; ++i) {
      if (in[i]) tensors[i] = i < carries ? with_batch_axis(inputs[i], size_) : moveaxis(tensors[i], 0, 1);
    }
    loop.body = std::make_shared<const ir::Graph>(std::move(body));
    tensors = diverges ? apply_divergent_loop(loop, tensors, in, placement_)
                       : apply_loop(std::move(loop), tensors, placement_);
    for (size_t i = carries; i < tensors.size(); ++i) {
      if (out[i]) tensors[i] = moveaxis(tensors[i], 0, 1);
    }
    return flagged(tensors, out);
  }

  // Most become labelled calls, so that no back end bids for shapes that it does not expect.
  Elements call(const ir::Call& call, Elements inputs) const {
    const bool keeps_kind = ir::takes_batch_axes(call.kind);
    // To one matrix that all elements share, their right-hand sides are further columns.
    const auto* solve = std::get_if<ir::calls::TriangularSolve>(&call.kind);
    const bool shares_matrix =
        solve != nullptr && !inputs[0].batched && inputs[0].tensor.ndim() == (solve->is_complex ? 3 : 2);
    for (size_t i = 0; i < inputs.size() && keeps_kind && !shares_matrix; ++i)
      inputs[i] = {with_batch_axis(inputs[i], size_), true};
    const Flags in = flags_of(inputs);
    const bool has_vjp = call.rules != nullptr && call.rules->vjp;
    // Even where the elements' results are equal, a rule may treat their cotangents differently.
    Flags out;
    for (const Type& type : call.definition->types_of(call.definition->outputs)) {
      out.push_back(keeps_kind || (has_vjp && is_floating(type.dtype)));
    }
    ir::Call batched{keeps_kind ? call.kind : ir::calls::Labelled{"vmap of " + call.name()},
                     std::make_shared<const ir::Graph>(graph(*call.definition, in, out)), call.rules};
    if (has_vjp) {
      ir::CallRules rules = batched_rules(call.rules, in, out);
      rules.arguments = call.rules->arguments;
      rules.stands_alone = call.rules->stands_alone;
      rules.skips_zeros = call.rules->skips_zeros;
      batched.rules = std::make_shared<const ir::CallRules>(std::move(rules));
    }
    return flagged(apply_call(std::move(batched), tensors_of(inputs), placement_), out);
  }

  int64_t size_;
  Placement placement_;
};

}  // namespace

Elements replay_batched(const ir::Graph& graph, const Elements& inputs, int64_t size, Placement placement) {
  return ir::interpret<Element>(graph, inputs, Batcher(size, placement));
}

Tensor with_batch_axis(const Element& element, int64_t size) {
  return element.batched ? element.tensor
                         : broadcast_to(element.tensor, behind(size, element.tensor.shape()));
}

}  // namespace weft::detail
