#include "ops/memo.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "core/hash.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "tensor/naming.hpp"

namespace weft::detail {
namespace {

constexpr size_t most_entries = 4096;

struct Entry {
  std::vector<int64_t> key;
  ir::Node node;
};

Tensor run_node(std::string_view function, const ir::Node& node, std::span<const Tensor> inputs,
                const MemoOptions& options) {
  const FunctionName name(function);
  const Placement placement = options.placement ? *options.placement : common_placement(function, inputs);
  // Both are copied out of the node, because an entry does not outlive the next miss.
  const ir::OperationPtr operation = node.operation;
  const bool weak = !options.strong && stays_weak(operation->outputs[0].dtype, inputs);
  bool in_order = true;
  for (size_t i = 0; i < node.inputs.size(); ++i) in_order &= node.inputs[i] == static_cast<ir::ValueId>(i);
  if (in_order) return std::move(apply(operation, inputs.first(node.inputs.size()), placement, weak)[0]);
  Tensors used;
  for (const ir::ValueId input : node.inputs) used.push_back(inputs[input]);
  return std::move(detail::apply(operation, used, placement, weak)[0]);
}

}  // namespace

MemoKey& MemoKey::add(const Shape& list) {
  add(std::ssize(list));
  for (const int64_t word : list) add(word);
  return *this;
}

MemoKey& MemoKey::add(const Axes& axes) { return axes.list() ? add(*axes.list()) : add(-1); }

MemoKey& MemoKey::add_scalar(Scalar scalar) {
  add(scalar.dtype());
  if (is_complex(scalar.dtype())) add(std::bit_cast<int64_t>(scalar.imag()));
  return add(is_floating(scalar.dtype()) ? std::bit_cast<int64_t>(scalar.real()) : scalar.integer());
}

ir::Expr InputNest::at(int input, const ir::Exprs& subscripts, const ir::ReadOptions& options) {
  return read(input, type_of(inputs_[input]), subscripts, options);
}

ir::Expr InputNest::broadcast_at(int input, const ir::Exprs& indices) {
  return at(input, broadcast_subscripts(inputs_[input].shape(), indices));
}

ir::Node InputNest::store(const ir::Exprs& domain, ir::Expr result, Type type) {
  const ir::Expr value = cast(result, compute_type(type.dtype));
  return finish(domain, {value}, {std::move(type)});
}

Tensor apply_memoised(std::string_view function, std::span<const Tensor> inputs, MemoKey& key,
                      const std::function<ir::Node(InputNest&)>& build, const MemoOptions& options) {
  for (const Tensor& input : inputs) {
    const TensorState& state = input.state();
    key.add(static_cast<int64_t>(state.type.dtype) * 2 + (state.weak ? 1 : 0)).add(state.type.shape);
  }
  key.add(std::ssize(inputs)).add(default_dtype());
  const auto built = [&] {
    InputNest nest(inputs);
    return build(nest);
  };
  if (!key.fits()) return run_node(function, built(), inputs, options);

  const std::span<const int64_t> words = key.words();
  Hasher hasher;
  for (const int64_t word : words) hasher.add(word);
  thread_local std::unordered_map<uint64_t, Entry> table;
  auto found = table.find(hasher.value());
  if (found == table.end() || !std::ranges::equal(found->second.key, words)) {
    Entry entry{{words.begin(), words.end()}, built()};
    if (table.size() >= most_entries) table.clear();
    found = table.insert_or_assign(hasher.value(), std::move(entry)).first;
  }
  return run_node(function, found->second.node, inputs, options);
}

}  // namespace weft::detail
