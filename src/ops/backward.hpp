// Reverse mode: walks a tape from its results back to what it watched.
#pragma once

#include "ops/cotangent.hpp"
#include "tensor/context.hpp"

namespace weft::detail {

/// The gradient of each of `watched`, given cotangents for `results`; zeros where nothing flows.
/// An undefined cotangent is zero. It is made of ordinary operations, so it can be transformed again.
Tensors backward(const Tape& tape, const Tensors& results, const Cotangents& cotangents,
                 const Tensors& watched);

/// The same for a tape that holds a backward pass, which gives the forward derivative.
Tensors transposed(const Tape& tape, const Tensors& gradients, const Cotangents& tangents,
                   const Tensors& watched);

/// Those zeros, which an optimiser tells from a gradient that happens to be zero.
Tensor no_gradient_for(const Tensor& tensor);

/// Like `backward`, with an undefined Tensor where nothing flows.
Tensors flow_back(const Tape& tape, const Tensors& results, const Cotangents& cotangents,
                  const Tensors& watched);

/// Where `owners[i]` is a plain number, gives `derivatives[i]` the widest type that such numbers met on the
/// tape, and at least float32. If they met none, it is a plain number too.
Tensors as_wide_as_met(const Tape& tape, Tensors derivatives, const Tensors& owners);

/// Which gradients of an operation's inputs are wanted, and which of those need their reach.
struct Wanted {
  std::vector<bool> gradients;
  std::vector<bool> reach;  // may be empty
};

/// The gradients of the wanted inputs of a graph, which is run again for this.
Cotangents through_graph(const ir::Graph& graph, Tensors inputs, const Cotangents& cotangents,
                         const Wanted& wanted, Placement placement);

struct FlowNames {
  std::string_view function;
  std::string_view flow;   // such as "cotangent"
  std::string_view owner;  // such as "result"
};
/// A user's tangents, cotangents or gradients, one for each of `owners` and of its type, or else an error.
/// Those for tensors that are not floating become undefined.
Tensors checked_flows(const FlowNames& names, Tensors flows, const Tensors& owners);

/// The same values, but in a program the chosen ones wait for a cotangent, and so does what follows from
/// them.
Tensors delayed(Tensors inputs, const std::vector<bool>& which, const Tensors& cotangents,
                Placement placement);

}  // namespace weft::detail
