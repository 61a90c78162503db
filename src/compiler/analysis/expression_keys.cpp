#include "compiler/analysis/expression_keys.hpp"

#include "core/hash.hpp"

namespace weft::compiler {

std::vector<uint64_t> expression_keys(const ir::Node& node) {
  using ir::Op;
  const ir::Nest& nest = *node.operation->nest();
  std::vector<uint64_t> keys;
  for (ir::ExprId id = 0; id < std::ssize(nest.code); ++id) {
    const Op op = nest.code[id].op;
    const int64_t payload = nest.code[id].payload;
    Hasher key;
    key.add(static_cast<uint64_t>(op));
    key.add(op == Op::read     ? node.inputs[nest.read_at(id).input]
            : op == Op::index  ? nest.extents[payload]
            : op == Op::reduce ? static_cast<int64_t>(nest.reduction_at(id).combine)
                               : payload);
    uint64_t subscripts = 0;  // their order follows the loops' names
    for_each_argument(nest, id, [&](ir::ExprId argument) {
      op == Op::read ? void(subscripts += keys[argument]) : key.add(keys[argument]);
    });
    key.add(subscripts);
    keys.push_back(key.value());
  }
  return keys;
}

}  // namespace weft::compiler
