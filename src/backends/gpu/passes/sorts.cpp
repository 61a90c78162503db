#include "backends/gpu/passes/sorts.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/gpu/passes/tables.hpp"
#include "backends/gpu/strategies/radix.hpp"
#include "backends/gpu/strategies/running_sum.hpp"
#include "ir/sort.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using calls::RadixPass;

bool gains_from_radix(const Type& keys) {
  return keys.shape[1] > 32 && keys.size() > 512 && keys.size() < INT32_MAX;
}

Expr top_bit(Expr word) { return constant_like(word, word.dtype() == int32 ? INT32_MIN : INT64_MIN); }

// Integers whose bits from `low` up to `high`, as an unsigned number, are in the order of the keys.
struct Words {
  ValueId value;
  int low, high;
};

Words words_of(Graph& graph, ValueId keys, const Type& type, bool descending, std::optional<int64_t> limit) {
  TableBuilder b(graph, type.shape);
  Expr word = b.at(keys, b.i, {type.shape});
  if (itemsize(type.dtype) == 1) limit = 256;
  if (limit && *limit <= INT32_MAX) {
    word = cast(word, int32);
    return {b.store(descending ? (*limit - 1) - word : word), 0,
            std::max(1, static_cast<int>(std::bit_width(static_cast<uint64_t>(*limit - 1))))};
  }
  if (is_floating(type.dtype)) {
    const Expr x = word, bits = apply(Op::bits, x), top = top_bit(bits);
    const Expr ordered =
        select(bits == top, top, select(bits < 0, !bits, bits | top));  // the zeros are equal
    word = select(apply(Op::ne, x, x), constant_like(bits, -1), ordered);
  } else {
    word = apply(Op::bit_xor, word, top_bit(word));
  }
  const int unused = type.dtype == bfloat16 ? 16 : (type.dtype == float16 ? 12 : 0);
  return {b.store(descending ? !word : word), unused, static_cast<int>(8 * itemsize(word.dtype()))};
}

// In the order of those bits.
Expr digit_of(Expr word, const RadixPass& pass) {
  const int bits = pass.high - pass.low;
  if (bits == 8 * itemsize(word.dtype())) return apply(Op::bit_xor, word, top_bit(word));
  return apply(Op::shift_right, word, constant_like(word, pass.low)) &
         constant_like(word, (int64_t{1} << bits) - 1);
}

Graph counting(const RadixPass& pass, const Type& words) {
  Graph graph;
  const ValueId keys = graph.add_input(words);
  TableBuilder b(graph, {words.shape[0], ceil_div(words.shape[1], pass.tile), radix_digits});
  const Expr k = b.loop(pass.tile), place = b.i[1] * pass.tile + k;
  const Expr digit = cast(digit_of(b.at(keys, {b.i[0], place}, {.padded = true}), pass), int64);
  graph.outputs = {
      b.store(b.reduce(Op::add, {k}, cast((place < words.shape[1]) & (digit == b.i[2]), int32)))};
  return graph;
}

// It gives what the words carry, in that type, and then the words unless it is the last.
Graph ordering(const RadixPass& pass, const std::vector<Type>& inputs, DType carried, bool is_last) {
  Graph graph;
  for (const Type& type : inputs) graph.add_input(type);
  TableBuilder b(graph, inputs[0].shape);
  const ValueId digits = b.store(digit_of(b.at(graph.inputs[0], b.i), pass));
  const Expr source = b.at(graph.splice(counting_argsort_graph(graph.values[digits]), {digits})[0], b.i);
  graph.outputs = {b.store(inputs.size() == 3 ? b.at(graph.inputs[2], {b.i[0], source}) : source, carried)};
  if (!is_last) graph.outputs.push_back(b.store(b.at(graph.inputs[0], {b.i[0], source})));
  return graph;
}

Graph running_sums(const std::vector<Type>& inputs, const calls::RunningSum& sum) {
  Graph graph;
  for (const Type& type : inputs) graph.add_input(type);
  if (sum.looks_back) graph.outputs = {graph.inputs[0]};
  const size_t terms = graph.outputs.size();
  TableBuilder b(graph, inputs[terms].shape);
  const Expr k = b.loop(inputs[terms].shape[1]), term = b.at(graph.inputs[terms], {b.i[0], k, b.i[2]});
  graph.outputs.push_back(
      b.store(b.reduce(Op::add, {k}, select(sum.reverse ? k >= b.i[1] : k <= b.i[1], term, 0.0)),
              inputs[terms].dtype));
  return graph;
}

// The words carry their positions through the passes, or else those values of 4 bytes.
Sorted add_passes(Graph& graph, const Words& words, int64_t tile, ValueId values, bool keeps_words,
                  const Target& target) {
  const Type type = graph.values[words.value];
  ValueIds sorted{values, words.value};
  for (int bit = words.low; bit < words.high; bit += radix_bits) {
    RadixPass pass{RadixPass::Step::count, bit, std::min(bit + radix_bits, words.high), tile};
    const ValueId counts = add_call(graph, pass, counting(pass, type), {sorted[1]})[0];
    ValueIds inputs{sorted[1], add_running_sum(graph, counts, Type(graph.values[counts]), false, target)};
    std::vector<Type> types = graph.types_of(inputs);
    const bool is_last = pass.high == words.high && !keeps_words;
    const DType carried = values != no_value ? graph.values[values].dtype : (is_last ? int64 : int32);
    if (sorted[0] != no_value)
      types.push_back({graph.values[inputs.emplace_back(sorted[0])].dtype, type.shape});
    pass.step = RadixPass::Step::move;
    sorted = add_call(graph, pass, ordering(pass, types, carried, is_last), inputs);
  }
  return {sorted[0], keeps_words ? sorted[1] : no_value};
}

// A long row's values travel with their words, since gathering them afterwards would miss the caches.
ValueId add_sorted_values(Graph& graph, ValueId keys, const Type& type, bool descending,
                          const Target& target) {
  const Words words = words_of(graph, keys, type, descending, {});
  return add_passes(graph, words, radix_tile(type, target), keys, false, target).order;
}

}  // namespace

bool has_strategy(const Operation& call, const Target& target) {
  if (call.call_to<calls::UpdateRows>() != nullptr) return true;
  // A value's rank and its place must fit one key.
  if (call.call_to<calls::ScatterExtremes>() != nullptr)
    return compute_type(call.inputs[1].dtype) == float32 && call.inputs[0].size() >= 1024 &&
           call.inputs[0].size() <= INT32_MAX && call.outputs[0].size() > 0;
  if (const auto* tiles = call.call_to<calls::Tiles>()) return tiles->rows > 0;
  const auto* sort = call.call_to<calls::Sort>();
  if (sort == nullptr && call.call_to<calls::RunningSum>() == nullptr) return false;
  const Type& type = call.inputs[0];
  if (type.dtype == float64 && !target.has_float64) return false;
  if (sort != nullptr) {
    return gains_from_radix(type) &&
           (!sort->gives_values || (itemsize(type.dtype) == 4 && type.shape[1] > radix_tile(type, target)));
  }
  return type.size() > 4096 && type.shape[1] > 4 && itemsize(type.dtype) > 1;
}

Sorted add_sort(Graph& graph, ValueId keys, const Type& type, bool descending, std::optional<int64_t> limit,
                const Target& target) {
  if (!gains_from_radix(type)) return {graph.splice(argsort_graph(type, descending), {keys})[0]};
  const Words words = words_of(graph, keys, type, descending, limit);
  const Type of_words = graph.values[words.value];
  const int64_t tile = radix_tile(of_words, target);
  if (type.shape[1] <= tile) {
    const RadixPass pass{RadixPass::Step::sort, words.low, words.high, tile};
    return {add_call(graph, pass, ordering(pass, {of_words}, int64, true), {words.value})[0]};
  }
  const bool words_are_keys = limit && *limit <= INT32_MAX && !descending;
  return add_passes(graph, words, tile, no_value, words_are_keys, target);
}

ValueId add_running_sum(Graph& graph, ValueId x, const Type& type, bool reverse, const Target& target) {
  const int64_t part = running_sum_part(type, target);
  ValueIds inputs{x};
  std::vector<Type> types{type};
  const calls::RunningSum sum{reverse, part, part > 0 && target.blocks_may_wait};
  const Type parts{compute_type(type.dtype),
                   {type.shape[0], ceil_div(type.shape[1], std::max<int64_t>(part, 1)), type.shape[2]}};
  if (sum.looks_back) {
    // The count of tickets, and the mailboxes of the parts.
    TableBuilder b(graph, {1 + parts.bytes() / 4});
    inputs.insert(inputs.begin(), b.store(b.integer(0)));
    types.insert(types.begin(), graph.values[inputs[0]]);
  } else if (part > 0) {
    TableBuilder b(graph, parts.shape);
    const Expr k = b.loop(part);
    const Expr term = b.at(x, {b.i[0], b.i[1] * part + k, b.i[2]}, {type.shape, type.shape[1] % part != 0});
    inputs.push_back(add_running_sum(graph, b.store(b.reduce(Op::add, {k}, term)), parts, reverse, target));
    types.push_back(parts);
  }
  return add_call(graph, sum, running_sums(types, sum), inputs).back();
}

Graph plan_sorts(Graph graph, const Target& target) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    const Operation& operation = *node.operation;
    const auto first_new = static_cast<ValueId>(graph.values.size());
    if (const auto* sort = operation.call_to<calls::Sort>()) {
      const Type& type = operation.inputs[0];
      replace_with(graph, node,
                   sort->gives_values
                       ? add_sorted_values(graph, node.inputs[0], type, sort->descending, target)
                       : add_sort(graph, node.inputs[0], type, sort->descending, {}, target).order);
    } else if (const auto* sum = operation.call_to<calls::RunningSum>()) {
      replace_with(graph, node,
                   add_running_sum(graph, node.inputs[0], operation.inputs[0], sum->reverse, target));
    } else {
      graph.nodes.push_back(node);
    }
    for (ValueId value = first_new; value < std::ssize(graph.values); ++value)
      graph.set_origin(value, graph.origin_of(node.outputs[0]));
  }
  return graph;
}

}  // namespace weft::gpu
