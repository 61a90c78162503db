#include "ir/reference.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ir/analysis.hpp"
#include "ir/composite.hpp"
#include "ir/merge_rule.hpp"

namespace weft::ir {
namespace {

using Arrays = std::vector<HostArray>;

class NestEvaluator {
 public:
  NestEvaluator(const Nest& nest, const Arrays& inputs)
      : nest_(nest),
        inputs_(inputs),
        free_(free_loops(nest)),
        indices_(nest.extents.size()),
        values_(nest.code.size()),
        known_(nest.code.size()) {}

  void run(Arrays& outputs) {
    int64_t position = 0;
    for_each_point(domain_loops(nest_), [&] {
      for (size_t i = 0; i < outputs.size(); ++i) {
        store(outputs[i].bytes.data(), outputs[i].type.dtype, position, value(nest_.results[i]));
      }
      ++position;
    });
  }

 private:
  template <class Visit>
  void for_each_point(LoopSet loops, const Visit& visit) {
    if (loops == 0) return visit();
    const int loop = std::countr_zero(loops);
    for (indices_[loop] = 0; indices_[loop] < nest_.extents[loop]; ++indices_[loop]) {
      for (size_t id = 0; id < known_.size(); ++id) {
        if ((free_[id] & only_loop(loop)) != 0) known_[id] = 0;
      }
      for_each_point(loops & (loops - 1), visit);
    }
  }

  Number value(ExprId id) {
    if (id == no_expr) return {};
    if (known_[id] == 0) values_[id] = compute(id);
    known_[id] = 1;
    return values_[id];
  }

  Number compute(ExprId id) {
    const auto& [op, dtype, args, payload] = nest_.code[id];
    switch (op) {
      case Op::constant: return nest_.code[id].number();
      case Op::index: return integer_number(indices_[payload]);
      case Op::read: return read(nest_.read_at(id), dtype);
      case Op::reduce:
        return nest_.reduction_at(id).rule ? reduce_by_rule(id)
                                           : reduce(nest_.reduction_at(id), dtype, args[0]);
      case Op::total: value(args[0]); return totals_[payload];
      default: break;
    }
    return primitive(nest_, nest_.code[id], {value(args[0]), value(args[1]), value(args[2])});
  }

  static Number primitive(const Nest& nest, const Instruction& step, const std::array<Number, 3>& given) {
    if (step.op == Op::constant) return step.number();
    const DType from = nest.code[step.args[0]].dtype;
    // A value must equal its own stored copy, so both sides are rounded.
    if (is_comparison(step.op))
      return evaluate(step.op, from, step.dtype, convert(given[0], from, from),
                      convert(given[1], from, from));
    return evaluate(step.op, from, step.dtype, given[0], given[1], given[2]);
  }

  Number reduce_by_rule(ExprId id) {
    const MergeRule& rule = *nest_.reduction_at(id).rule;
    totals_ = rule.identities;
    for_each_point(loops_of(nest_.reduction_at(id)), [&] {
      std::vector<Number> terms;
      for_each_argument(nest_, id, [&](ExprId term) { terms.push_back(value(term)); });
      totals_ = run_rule(rule, totals_, terms, [&](const Instruction& step, const auto& given) {
        return primitive(rule.nest(), step, given);
      });
    });
    return totals_[0];
  }

  Number reduce(const Reduction& reduction, DType dtype, ExprId body) {
    Number total = identity(reduction.combine, dtype);
    for_each_point(loops_of(reduction),
                   [&] { total = evaluate(reduction.combine, dtype, dtype, total, value(body)); });
    return total;
  }

  Number read(const Read& read, DType dtype) {
    int64_t position = 0;
    for (size_t axis = 0; axis < read.view.size(); ++axis) {
      int64_t subscript = read.subscripts[axis].constant;
      for (const auto& [expr, coefficient] : read.subscripts[axis].terms)
        subscript += coefficient * value(expr).integer;
      if (subscript < 0 || subscript >= read.view[axis]) {
        expect(read.padded, "an unpadded read stays inside its view");
        return identity(Op::add, dtype);
      }
      position = position * read.view[axis] + subscript;
    }
    return load(inputs_[read.input].bytes.data(), inputs_[read.input].type.dtype, position);
  }

  const Nest& nest_;
  const Arrays& inputs_;
  std::vector<LoopSet> free_;
  Shape indices_;
  std::vector<Number> values_;
  std::vector<uint8_t> known_;
  std::vector<Number> totals_;  // of the reduction with a rule
};

void scatter_add(const Arrays& inputs, HostArray& output) {
  const DType dtype = output.type.dtype;
  const int64_t width = output.type.shape[1];
  std::vector<Number> sums(output.type.size(), identity(Op::add, dtype));
  for (int64_t i = 0; i < inputs[0].type.size(); ++i) {
    const int64_t row = load(inputs[0].bytes.data(), int64, i).integer;
    for (int64_t j = 0; j < width; ++j) {
      Number& sum = sums.at(row * width + j);
      sum = evaluate(Op::add, dtype, dtype, sum, load(inputs[1].bytes.data(), dtype, i * width + j));
    }
  }
  for (size_t i = 0; i < sums.size(); ++i) store(output.bytes.data(), dtype, i, sums[i]);
}

void run_loop(const Loop& loop, const Arrays& inputs, Arrays& outputs) {
  Arrays arguments = inputs;
  for (int64_t count = 0; count < loop.length; ++count) {
    const int64_t fixed = loop.reverse ? loop.length - 1 - count : count;
    const int64_t step = loop.is_dynamic ? load(arguments[0].bytes.data(), int64, 0).integer : fixed;
    if (step < 0) break;
    for (int i = loop.carries; i < loop.carries + loop.sliced_inputs; ++i) {
      const Type& type = loop.body->values[loop.body->inputs[i]];
      const auto first = inputs[i].bytes.begin() + step * type.bytes();
      arguments[i] = {type, {first, first + type.bytes()}};
    }
    const Arrays results = evaluate(*loop.body, arguments);
    std::copy_n(results.begin(), loop.carries, arguments.begin());
    for (size_t i = loop.carries; i < results.size(); ++i) {
      std::ranges::copy(results[i].bytes, outputs[i].bytes.begin() + step * results[i].type.bytes());
    }
  }
  for (int i = 0; i < loop.carries; ++i) outputs[i].bytes = arguments[i].bytes;
}

Arrays run(const Operation& operation, Arrays inputs) {
  if (const Call* call = operation.call()) return evaluate(*call->definition, std::move(inputs));
  Arrays outputs;
  for (const Type& type : operation.outputs) outputs.push_back(HostArray::zeros(type));
  if (const Nest* nest = operation.nest()) NestEvaluator(*nest, inputs).run(outputs);
  if (operation.scatter() != nullptr) scatter_add(inputs, outputs[0]);
  if (const Loop* loop = operation.loop()) run_loop(*loop, inputs, outputs);
  return outputs;
}

}  // namespace

std::vector<HostArray> evaluate(const Graph& graph, std::vector<HostArray> inputs) {
  expect(inputs.size() == graph.inputs.size(), "a graph is given one array for each input");
  if (has_composite_types(graph)) {
    Arrays outputs = evaluate(with_stored_types(graph), std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].type = graph.values[graph.outputs[i]];
    return outputs;
  }
  Arrays values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = std::move(inputs[i]);
  const auto collect = [&](const ValueIds& ids) {
    Arrays arrays;
    for (const ValueId id : ids) arrays.push_back({graph.values[id], values[id].bytes});
    return arrays;
  };
  for (const Node& node : graph.nodes) {
    Arrays results = run(*node.operation, collect(node.inputs));
    for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = std::move(results[i]);
  }
  return collect(graph.outputs);
}

}  // namespace weft::ir
