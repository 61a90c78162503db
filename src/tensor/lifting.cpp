#include "tensor/lifting.hpp"

#include <algorithm>
#include <map>

#include "core/number.hpp"
#include "ir/builder.hpp"
#include "tensor/state.hpp"

namespace weft::detail {
namespace {

using ir::Op;

/// Other operations on integers, such as the check of an index, may count on a constant.
bool takes_any_integer(Op op) {
  return is_comparison(op) || op == Op::add || op == Op::sub || op == Op::mul || op == Op::floor_div ||
         op == Op::mod || op == Op::max || op == Op::min || op == Op::select;
}

std::vector<ir::ExprId> liftable_in(const ir::Nest& nest) {
  std::vector<bool> addresses(nest.code.size()), pinned(nest.code.size());
  std::vector<ir::ExprId> found;
  for (auto id = static_cast<ir::ExprId>(nest.code.size()); id-- > 0;) {
    const ir::Instruction& instruction = nest.code[id];
    ir::for_each_argument(nest, id, [&](ir::ExprId argument) {
      if (addresses[id] || instruction.op == Op::read) addresses[argument] = true;
      if (!is_floating(nest.code[argument].dtype) && !takes_any_integer(instruction.op))
        pinned[argument] = true;
    });
    if (instruction.op == Op::constant && !addresses[id] && !pinned[id]) found.push_back(id);
  }
  return found;
}

/// The body of a loop or the definition of a call, in a constant or a mutable operation; else null.
auto* inner_graph(auto& operation) {
  auto* loop = std::get_if<ir::Loop>(&operation.kind);
  auto* call = std::get_if<ir::Call>(&operation.kind);
  return loop != nullptr ? &loop->body : call != nullptr ? &call->definition : nullptr;
}

void gather_constants(const ir::Graph& graph, std::vector<ir::Instruction>& constants) {
  for (const ir::Node& node : graph.nodes) {
    if (const auto* inner = inner_graph(*node.operation)) gather_constants(**inner, constants);
    if (const ir::Nest* nest = node.operation->nest()) {
      for (const ir::ExprId id : liftable_in(*nest)) constants.push_back(nest->code[id]);
    }
  }
}

bool operations_match(const ir::Operation& a, const ir::Operation& b) {
  if (same_operation(a, b)) return true;
  if (a.kind.index() != b.kind.index() || a.inputs != b.inputs || a.outputs != b.outputs) return false;
  ir::Operation like_b = a;
  if (auto* inner = inner_graph(like_b)) {
    if (!same_but_for_constants(**inner, **inner_graph(b))) return false;
    *inner = *inner_graph(b);
  } else if (auto* nest = std::get_if<ir::Nest>(&like_b.kind);
             nest && nest->code.size() == b.nest()->code.size()) {
    for (const ir::ExprId id : liftable_in(*nest)) nest->code[id].payload = b.nest()->code[id].payload;
  }
  return like_b.kind == b.kind;
}

class Lifter {
 public:
  Lifter(const std::vector<ir::Instruction>& constants, const std::vector<bool>& lifted) : lifted_(lifted) {
    for (size_t i = 0; i < constants.size(); ++i)
      places_.push_back(lifted[i] ? sizes_[constants[i].dtype]++ : 0);
  }

  ir::Graph lift(ir::Graph graph) {
    Tables tables;
    for (const auto& [dtype, size] : sizes_) tables[dtype] = graph.add_input({dtype, {size}});
    for (ir::Node& node : graph.nodes)
      node.operation->nest() ? lift_nest(node, tables) : lift_inner(node, tables);
    return graph;
  }

 private:
  using Tables = std::map<DType, ir::ValueId>;

  void lift_nest(ir::Node& node, const Tables& tables) {
    const ir::Nest& nest = *node.operation->nest();
    std::map<ir::ExprId, int64_t> places;
    for (const ir::ExprId id : liftable_in(nest)) {
      if (lifted_[next_]) places[id] = places_[next_];
      ++next_;
    }
    if (places.empty()) return;
    ir::Builder builder;
    const auto from_table = [&](ir::ExprId id) {
      if (!places.contains(id)) return ir::Expr{};
      const DType dtype = nest.code[id].dtype;
      return builder.read(tables.at(dtype), {dtype, {sizes_.at(dtype)}}, {builder.integer(places.at(id))});
    };
    const ir::Exprs domain = builder.loops(nest.domain());
    ir::Copier copier(builder, nest, domain, same_reads(builder, node), from_table);
    ir::Node changed = builder.finish(domain, copier.results(), node.operation->outputs);
    changed.outputs = node.outputs;
    node = std::move(changed);
  }

  // A loop's last inputs are its invariants, so both kinds take the tables at the end.
  void lift_inner(ir::Node& node, const Tables& tables) {
    ir::Operation operation = *node.operation;
    auto* inner = inner_graph(operation);
    if (inner == nullptr) return;
    const auto first = lifted_.begin() + static_cast<ptrdiff_t>(next_);
    ir::Graph changed = lift(**inner);
    if (std::count(first, lifted_.begin() + static_cast<ptrdiff_t>(next_), true) == 0) return;
    *inner = std::make_shared<const ir::Graph>(std::move(changed));
    for (const auto& [dtype, size] : sizes_) {
      operation.inputs.push_back({dtype, {size}});
      node.inputs.push_back(tables.at(dtype));
    }
    node.operation = ir::make_operation(operation.kind, operation.inputs, operation.outputs);
  }

  const std::vector<bool>& lifted_;
  std::vector<int64_t> places_;  // of each constant, in its table
  std::map<DType, int64_t> sizes_;
  size_t next_ = 0;
};

}  // namespace

std::vector<ir::Instruction> liftable_constants(const ir::Graph& graph) {
  std::vector<ir::Instruction> constants;
  gather_constants(graph, constants);
  return constants;
}

bool same_but_for_constants(const ir::Graph& a, const ir::Graph& b) {
  const auto nodes_match = [](const ir::Node& x, const ir::Node& y) {
    return x.inputs == y.inputs && x.outputs == y.outputs && operations_match(*x.operation, *y.operation);
  };
  return a.inputs == b.inputs && a.outputs == b.outputs && a.values == b.values &&
         std::ranges::equal(a.nodes, b.nodes, nodes_match);
}

Tensors constant_tables(const std::vector<ir::Instruction>& constants, const std::vector<bool>& lifted) {
  std::map<DType, std::vector<Number>> numbers;
  for (size_t i = 0; i < constants.size(); ++i) {
    if (lifted[i]) numbers[constants[i].dtype].push_back(constants[i].number());
  }
  Tensors tables;
  for (const auto& [dtype, values] : numbers) {
    HostArray table = HostArray::zeros({dtype, {std::ssize(values)}});
    convert_elements(values.data(), is_floating(dtype) ? float64 : int64, table.bytes.data(), dtype,
                     std::ssize(values));
    tables.push_back(from_host(table.bytes.data(), table.type, {}));
  }
  return tables;
}

ir::Graph lift_constants(const ir::Graph& graph, const std::vector<bool>& lifted) {
  return std::ranges::count(lifted, true) == 0 ? graph
                                               : Lifter(liftable_constants(graph), lifted).lift(graph);
}

}  // namespace weft::detail
