#include "ops/standard.hpp"

#include <utility>

#include "core/check.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"

namespace weft::detail {
namespace {

thread_local StandardFunctions* marking = nullptr;

}  // namespace

StandardFunctions::StandardFunctions() : outer_(std::exchange(marking, this)) {}
StandardFunctions::~StandardFunctions() { marking = outer_; }

bool StandardFunctions::are_marked() { return marking != nullptr && is_tracing(); }

Tensor StandardFunctions::mark(StandardFunction function, const Tensors& inputs,
                               const std::function<Tensor(const Tensors&)>& define) {
  Tensors given;
  for (const Tensor& input : inputs) {
    function.is_given.push_back(input.defined());
    if (input.defined()) given.push_back(input);
  }
  Traced traced = trace("export", stand_ins_for(given), [&](const Tensors& stand_ins) {
    Tensors all;
    auto next = stand_ins.begin();
    for (const bool is_given : function.is_given) all.push_back(is_given ? *next++ : Tensor());
    const StandardFunctions restores;
    marking = nullptr;
    return Tensors{define(all)};
  });
  expect(traced.captures.empty() && traced.reads.empty(), "a standard function uses only its arguments");
  const auto definition = std::make_shared<const ir::Graph>(std::move(traced.graph));
  marking->by_definition_.emplace(definition, std::move(function));
  return apply_call({ir::calls::Labelled{"standard"}, definition}, given,
                    common_placement("export", given))[0];
}

const StandardFunction* StandardFunctions::find(const ir::Call& call) const {
  const auto found = by_definition_.find(call.definition);
  return found == by_definition_.end() ? nullptr : &found->second;
}

}  // namespace weft::detail
