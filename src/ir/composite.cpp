#include "ir/composite.hpp"

#include <algorithm>
#include <map>

#include "core/check.hpp"

namespace weft::ir {
namespace {

Expr part_of(Expr value, int which = 0) {
  return {value.builder, value.builder->draft().code[value.id].args.at(which)};
}

Expr shifted(Op op, Expr x, int64_t count) { return apply(op, x, constant_like(x, count)); }

// The value of that integer type with the low bits of `x`.
Expr wrapped(Expr x, DType dtype) {
  x = cast(x, part_type(dtype));
  if (dtype == uint64) return x.builder->compose(dtype, x);
  const int64_t sign = int64_t{1} << (8 * itemsize(dtype) - 1);
  x = x & constant_like(x, 2 * sign - 1);
  if (kind_of(dtype) == NumberKind::signed_integer) x = apply(Op::bit_xor, x, constant_like(x, sign)) - sign;
  return x.builder->compose(dtype, x);
}

// The bits of a uint64, as an int64 with the same order. It is its own inverse.
Expr in_signed_order(Expr bits) { return apply(Op::bit_xor, bits, constant_like(bits, INT64_MIN)); }
Expr unsigned_half(Expr bits) { return shifted(Op::shift_right, bits, 1) & constant_like(bits, INT64_MAX); }

// Half the dividend fits the signed division, whose doubled result is at most 1 short.
Expr unsigned_quotient(Expr x, Expr y) {
  const Expr rough = select(y < 0, 0.0, apply(Op::floor_div, unsigned_half(x), y) * 2);
  return select(y == 0, 0.0, rough + cast(in_signed_order(x - rough * y) >= in_signed_order(y), int64));
}

Expr on_uint64(Op op, Expr x, Expr y) {
  switch (op) {
    case Op::lt:
    case Op::le: return apply(op, in_signed_order(x), in_signed_order(y));
    case Op::max:
    case Op::min: return in_signed_order(apply(op, in_signed_order(x), in_signed_order(y)));
    case Op::shift_right: return select(y == 0, x, apply(op, unsigned_half(x), y - 1));
    case Op::floor_div: return unsigned_quotient(x, y);
    case Op::mod: return select(y == 0, 0.0, x - unsigned_quotient(x, y) * y);
    case Op::abs: return x;
    // An odd base's powers repeat within 2^62 steps, and an even one's are 0 long before.
    case Op::pow:
      return apply(op, x,
                   select(y < 0, (y & constant_like(y, INT64_MAX)) | constant_like(y, int64_t{1} << 62), y));
    default: return apply(op, x, y);
  }
}

class Interleaver {
 public:
  explicit Interleaver(Expr index) : builder_(*index.builder), index_(index) {}

  Expr operator()(ExprId first, ExprId second) {
    if (first == second) return {&builder_, first};
    const std::pair key(first, second);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    const Expr joint = joined(first, second);
    return known_[key] = joint ? joint : select(index_ == 0, Expr{&builder_, first}, Expr{&builder_, second});
  }

 private:
  Expr joined(ExprId first, ExprId second) {
    const Nest& draft = builder_.draft();
    const Instruction a = draft.code[first], b = draft.code[second];
    if (a.op != b.op || a.op == Op::constant || a.op == Op::index || a.op == Op::total) return {};
    if (a.op == Op::read) return joined(Read(draft.read_at(first)), Read(draft.read_at(second)));
    for (int i = 0; i < arity(a.op); ++i) {
      if (draft.code[a.args[i]].dtype != draft.code[b.args[i]].dtype) return {};
    }
    if (a.op == Op::reduce && (a.payload != b.payload || draft.reduction_at(first).rule)) return {};
    std::array<Expr, 3> both;
    for (int i = 0; i < arity(a.op); ++i) both[i] = (*this)(a.args[i], b.args[i]);
    if (a.op == Op::cast) return cast(both[0], a.dtype);
    if (a.op != Op::reduce) return apply(a.op, both[0], both[1], both[2]);
    Exprs loops;
    for (const int loop : draft.reduction_at(first).loops) {
      const Instruction index{.op = Op::index, .dtype = int64, .payload = loop};
      loops.push_back(
          {&builder_, static_cast<ExprId>(std::ranges::find(draft.code, index) - draft.code.begin())});
    }
    return builder_.reduce(draft.reduction_at(first).combine, loops, both[0]);
  }

  Expr joined(const Read& a, const Read& b) {
    if (a.input != b.input || a.view != b.view ||
        !std::ranges::equal(a.subscripts, b.subscripts, {}, &Affine::terms, &Affine::terms))
      return {};
    Exprs subscripts;
    for (size_t axis = 0; axis < a.view.size(); ++axis) {
      const int64_t step = b.subscripts[axis].constant - a.subscripts[axis].constant;
      subscripts.push_back(builder_.from_affine(a.subscripts[axis]) + index_ * step);
    }
    const Builder::Source source = builder_.sources()[a.input];
    return builder_.read(source.value, source.type, subscripts, {a.view, a.padded || b.padded});
  }

  Builder& builder_;
  Expr index_;
  std::map<std::pair<ExprId, ExprId>, Expr> known_;
};

// The graphs inside a constant or a mutable operation.
template <class Kind, class Visit>
void for_each_inner_graph(Kind& kind, const Visit& visit) {
  if (auto* loop = std::get_if<Loop>(&kind)) visit(loop->body);
  if (auto* call = std::get_if<Call>(&kind)) visit(call->definition);
}

bool any_composite(const std::vector<Type>& types) {
  return std::ranges::any_of(types, [](const Type& type) { return is_composite(type.dtype); });
}

bool uses_composite_types(const Operation& operation) {
  bool found = any_composite(operation.inputs) || any_composite(operation.outputs);
  for_each_inner_graph(operation.kind,
                       [&](const auto& graph) { found = found || has_composite_types(*graph); });
  return found;
}

std::vector<Type> as_stored(std::vector<Type> types) {
  for (Type& type : types) type = stored_type(std::move(type));
  return types;
}

}  // namespace

Expr real_part(Expr z) { return is_complex(z.dtype()) ? part_of(z, 0) : z; }
Expr imaginary_part(Expr z) { return is_complex(z.dtype()) ? part_of(z, 1) : z.like(0); }
Expr conjugate(Expr z) { return is_complex(z.dtype()) ? complex_of(real_part(z), -imaginary_part(z)) : z; }
Expr complex_of(Expr real, Expr imaginary) {
  return real.builder->compose(complex_type(real.dtype()), real, imaginary);
}

Exprs stored_parts(Expr value) {
  const DType dtype = value.dtype(), stored = stored_type(dtype);
  if (!is_composite(dtype)) return {value};
  if (is_complex(dtype)) return {real_part(value), imaginary_part(value)};
  Exprs parts{cast(part_of(value), stored)};
  if (itemsize(dtype) > itemsize(stored))
    parts.push_back(cast(shifted(Op::shift_right, part_of(value), 8), stored));
  return parts;
}

Expr from_stored_parts(const Exprs& parts, DType dtype) {
  if (!is_composite(dtype)) return parts[0];
  if (is_complex(dtype)) return complex_of(parts[0], parts[1]);
  return wrapped(parts.size() == 1 ? parts[0] : cast(parts[0], int32) + cast(parts[1], int32) * 256, dtype);
}

Expr read_composite(Builder& builder, ValueId source, const Type& type, Exprs subscripts,
                    const ReadOptions& options) {
  const Type stored = stored_type(type);
  const ReadOptions of_parts{stored_type({type.dtype, options.view.value_or(type.shape)}).shape,
                             options.padded};
  if (itemsize(stored.dtype) == itemsize(type.dtype))
    return from_stored_parts({builder.read(source, stored, subscripts, of_parts)}, type.dtype);
  subscripts.push_back(builder.integer(0));
  const Expr first = builder.read(source, stored, subscripts, of_parts);
  subscripts.back() = builder.integer(1);
  return from_stored_parts({first, builder.read(source, stored, subscripts, of_parts)}, type.dtype);
}

Expr cast_composite(Expr value, DType dtype) {
  const DType from = value.dtype();
  if (is_complex(dtype)) {
    const Expr real = cast(real_part(value), real_type(dtype));
    return complex_of(real, is_complex(from) ? cast(imaginary_part(value), real.dtype()) : real.like(0));
  }
  if (is_complex(from) && dtype != bool_) refuse_real_type(from, dtype);
  if (is_complex(from)) return value != 0;
  if (from == uint64 && is_floating(dtype)) {
    // The lowest bit stays in the half, so that this rounds as the whole would.
    const Expr bits = part_of(value);
    return select(bits < 0, cast(unsigned_half(bits) | (bits & bits.like(1)), dtype) * 2, cast(bits, dtype));
  }
  if (is_composite(from)) return cast(part_of(value), dtype);
  if (dtype != uint64 || !is_floating(from)) return wrapped(value, dtype);
  return wrapped(select(value >= 0x1p63, in_signed_order(cast(value - 0x1p63, int64)), cast(value, int64)),
                 dtype);
}

Expr apply_to_composite(Op op, Expr a, Expr b, Expr c) {
  const DType dtype = (op == Op::select ? b : a).dtype();
  if (op == Op::select || op == Op::stop_gradient || op == Op::after) {
    const auto on_part = [&](int which) {
      return op == Op::select ? select(a, part_of(b, which), part_of(c, which))
                              : apply(op, part_of(a, which), b);
    };
    const Expr first = on_part(0);
    return a.builder->compose(dtype, first, is_complex(dtype) ? on_part(1) : Expr{});
  }
  if (is_complex(dtype)) return apply_to_complex(op, a, b);
  const Expr x = part_of(a), y = b ? part_of(b) : b;
  const Expr result = dtype == uint64 ? on_uint64(op, x, y) : apply(op, x, y);
  return is_comparison(op) ? result : wrapped(result, dtype);
}

Expr reduce_composite(Op combine, const Exprs& loops, Expr body) {
  Builder& builder = *body.builder;
  const DType dtype = body.dtype();
  if (is_complex(dtype)) {
    if (combine != Op::add) {
      fail<TypeError>("complex numbers have no {}. Take abs(), real() or imag() first.",
                      combine == Op::mul ? "product over an index" : "order");
    }
    const Expr real = builder.reduce(combine, loops, real_part(body));
    return complex_of(real, builder.reduce(combine, loops, imaginary_part(body)));
  }
  if (dtype != uint64 || combine == Op::add || combine == Op::mul)
    return wrapped(builder.reduce(combine, loops, part_of(body)), dtype);
  return wrapped(in_signed_order(builder.reduce(combine, loops, in_signed_order(part_of(body)))), dtype);
}

Expr interleaved(Expr index, Expr first, Expr second) { return Interleaver(index)(first.id, second.id); }

bool has_composite_types(const Graph& graph) {
  return any_composite(graph.values) || std::ranges::any_of(graph.nodes, [](const Node& node) {
           return uses_composite_types(*node.operation);
         });
}

Graph with_stored_types(Graph graph) {
  graph.values = as_stored(std::move(graph.values));
  for (Node& node : graph.nodes) node.operation = with_stored_types(node.operation);
  return graph;
}

OperationPtr with_stored_types(const OperationPtr& operation) {
  if (!uses_composite_types(*operation)) return operation;
  Operation::Kind kind = operation->kind;
  for_each_inner_graph(kind,
                       [](auto& graph) { graph = std::make_shared<const Graph>(with_stored_types(*graph)); });
  return make_operation(std::move(kind), as_stored(operation->inputs), as_stored(operation->outputs));
}

}  // namespace weft::ir
