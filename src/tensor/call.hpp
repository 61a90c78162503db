// Calls: functions that keep their identity in the graph.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ir/calls.hpp"
#include "tensor/state.hpp"

namespace weft::ir {

struct CallRules {
  /// One gradient for each input, in ordinary operations; an undefined Tensor stands for zero. Every
  /// floating output has a cotangent. Forward mode is derived from this, so it is linear in the cotangents.
  std::function<Tensors(const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents,
                        const std::vector<bool>& wanted)>
      vjp;
  /// Without a vjp the definition runs again in the backward pass, and these inputs wait for the cotangents,
  /// so that the compiler neither shares that run with the first nor starts it early.
  std::vector<bool> delayed;
  /// Whether the vjp takes an undefined Tensor, instead of zeros, for an output to which nothing flows.
  bool skips_zeros = false;
  /// Set for a user's rule, which need not agree with the definition. It gives the gradients of this many
  /// first inputs, and the definition gives the others.
  std::optional<size_t> arguments;
  /// Marks a mean for a Trainer, and changes nothing: see nn/loss_notes.hpp.
  bool states_count = false;
  /// Whether the vjp is all there is to know: it holds for complex numbers, and the definition is never
  /// differentiated, even for the reach. Any other vjp is dropped where an operand is complex.
  bool stands_alone = false;
  /// The outputs' tangents, given those of `arguments`. Without it, the vjp is transposed.
  std::function<Tensors(const Tensors& inputs, const Tensors& outputs, const Tensors& tangents)> jvp;
};

}  // namespace weft::ir

namespace weft::detail {

struct NamedFunction {
  using Define = std::function<Tensors(const Tensors&)>;

  NamedFunction(ir::CallKind kind, Define define, ir::CallRules rules = {})
      : kind(std::move(kind)), define(std::move(define)), rules(std::move(rules)) {}
  /// One that no back end has a kernel for.
  NamedFunction(std::string label, std::vector<int64_t> settings, Define define, ir::CallRules rules = {})
      : NamedFunction(ir::calls::Labelled{std::move(label), std::move(settings)}, std::move(define),
                      std::move(rules)) {}

  /// With the inputs' types, it determines `define` and `rules` entirely: each such combination is traced
  /// once.
  ir::CallKind kind;
  /// Uses nothing but its arguments: no Variable and no captured tensor.
  Define define;
  /// Without a vjp, the definition is differentiated.
  ir::CallRules rules;
};

/// In eager use the definition runs as one fused program.
Tensors call(const NamedFunction& function, const Tensors& inputs);

}  // namespace weft::detail
