// Builds a nest from expressions, folding constants and sharing equal expressions on the way.
//
//   Builder b;
//   const Expr i = b.loop(m), k = b.loop(n);
//   const Expr sum = b.reduce(Op::add, {k}, b.read(x, x_type, {i, k}) * b.read(v, v_type, {k}));
//   Node node = b.finish({i}, {sum}, {{float32, {m}}});
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace weft::ir {

class Builder;

/// A scalar expression under construction.
struct Expr {
  Builder* builder = nullptr;
  ExprId id = no_expr;

  explicit operator bool() const { return id != no_expr; }
  /// Not `!expr`, which builds a logical negation.
  bool empty() const { return id == no_expr; }
  DType dtype() const;
  /// A constant of this expression's type.
  Expr like(double value) const;
};
using Exprs = std::vector<Expr>;

struct ReadOptions {
  std::optional<Shape> view;  // by default the source's own shape
  bool padded = false;
};

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// The int64 index of a new loop; the constant 0 if it has one step.
  Expr loop(int64_t extent);
  Exprs loops(std::span<const int64_t> extents);

  Expr constant(Number value, DType dtype);
  Expr real(double value, DType dtype);
  Expr integer(int64_t value, DType dtype = int64);

  /// An element of `source`, the caller's own number for a value; `finish` hands those numbers back.
  Expr read(ValueId source, const Type& type, const Exprs& subscripts, const ReadOptions& options = {});
  /// Every argument must already have the type that the primitive needs.
  Expr apply(Op op, Expr a, Expr b = {}, Expr c = {});
  /// To a half type, this rounds and gives float32.
  Expr cast(Expr value, DType dtype);
  /// A value of a composite type, from its parts: see ir/composite.hpp.
  Expr compose(DType dtype, Expr first, Expr second = {});
  /// A loop may be reduced over more than once, and may also be used outside the reduction.
  Expr reduce(Op combine, const Exprs& loops, Expr body);
  /// The totals of a reduction that carries several values. It must be the only reduction of its nest.
  Exprs reduce(const std::shared_ptr<const MergeRule>& rule, const Exprs& loops, const Exprs& terms);
  /// The totals of one that combines its terms as `like` does, with a rule or without.
  Exprs reduce_like(const Reduction& like, const Exprs& loops, const Exprs& terms);
  /// A later total, given the first.
  Expr total(Expr reduction, int64_t which);

  /// The node that stores each result over `domain`, without output values. Results have the outputs'
  /// compute types. Sources that nothing reads are left out. The builder stays usable.
  Node finish(const Exprs& domain, const Exprs& results, std::vector<Type> outputs);

  /// What has been built so far, dead code included. A Read's `input` is a place in `sources()`.
  const Nest& draft() const { return nest_; }
  struct Source {
    ValueId value;
    Type type;
  };
  const std::vector<Source>& sources() const { return sources_; }

  Affine to_affine(Expr index);
  Expr from_affine(const Affine& affine);
  std::optional<Number> constant_value(Expr value) const;

 private:
  Expr intern(const Instruction& instruction);
  std::vector<int> loop_numbers(const Exprs& loops) const;
  Expr add_reduction(Reduction reduction, Expr first_term);
  /// A cheaper expression with the same value, or an empty one.
  Expr simplified(Op op, Expr a, Expr b, Expr c);
  Expr simplified_real(Op op, Expr a, double b);
  Expr simplified_integer(Op op, Expr a, Expr b);
  Expr simplified_division(Op op, Expr a, int64_t divisor);

  Nest nest_;
  std::vector<Source> sources_;
};

/// Copies expressions of a nest, finished or a draft, into a builder, with substitutions.
class Copier {
 public:
  /// Gives the copy of a read from the copies of its subscripts.
  using ReadRule = std::function<Expr(const Read& read, const Exprs& subscripts)>;
  /// Gives the copy of any expression, or an empty Expr to have it copied in the usual way.
  using Override = std::function<Expr(ExprId)>;

  /// `indices` stand for the first loops; reductions get new loops. `nest` is not `builder`'s own draft.
  Copier(Builder& builder, const Nest& nest, Exprs indices, ReadRule read, Override override = {});

  Expr operator()(ExprId id);
  /// The copies of a finished nest's results, in order.
  Exprs results();
  /// The copies of a reduce expression's terms. `indices` must stand for its loops too.
  Exprs terms(ExprId reduction);

 private:
  Expr copy(ExprId id);
  Expr copy_reduction(ExprId id);

  Builder& builder_;
  const Nest& nest_;
  Exprs indices_;
  ReadRule read_;
  Override override_;
  Exprs copies_;
};

/// The rule that leaves a node's reads as they are.
Copier::ReadRule same_reads(Builder& builder, const Node& node);

/// The node that copies `source` into a value of the same dtype and size.
Node copy_node(ValueId source, const Type& from, const Shape& to);
/// The same for a type with as many elements of the same stored type.
Node reinterpret_node(ValueId source, const Type& from, const Type& to);

// Arithmetic on expressions. A number takes the other side's type.
inline Expr apply(Op op, Expr a, Expr b = {}, Expr c = {}) { return a.builder->apply(op, a, b, c); }
inline Expr cast(Expr a, DType dtype) { return a.builder->cast(a, dtype); }
inline Expr select(Expr condition, Expr a, Expr b) { return apply(Op::select, condition, a, b); }
inline Expr select(Expr condition, Expr a, double b) { return select(condition, a, a.like(b)); }
inline Expr select(Expr condition, double a, Expr b) { return select(condition, b.like(a), b); }
inline Expr operator-(Expr a) { return apply(Op::neg, a); }
inline Expr operator!(Expr a) { return apply(Op::bit_not, a); }
inline Expr operator&(Expr a, Expr b) { return apply(Op::bit_and, a, b); }
inline Expr operator|(Expr a, Expr b) { return apply(Op::bit_or, a, b); }

template <class T>
  requires std::is_arithmetic_v<T>
Expr constant_like(Expr like, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return like.like(value);
  } else {
    return like.builder->integer(static_cast<int64_t>(value), like.dtype());
  }
}

#define WEFT_EXPR_OPERATOR(symbol, op, first, second)                              \
  inline Expr operator symbol(Expr a, Expr b) { return apply(op, first, second); } \
  template <class T>                                                               \
    requires std::is_arithmetic_v<T>                                               \
  Expr operator symbol(Expr a, T b) {                                              \
    return a symbol constant_like(a, b);                                           \
  }                                                                                \
  template <class T>                                                               \
    requires std::is_arithmetic_v<T>                                               \
  Expr operator symbol(T a, Expr b) {                                              \
    return constant_like(b, a) symbol b;                                           \
  }
WEFT_EXPR_OPERATOR(+, Op::add, a, b)
WEFT_EXPR_OPERATOR(-, Op::sub, a, b)
WEFT_EXPR_OPERATOR(*, Op::mul, a, b)
WEFT_EXPR_OPERATOR(/, Op::div, a, b)
WEFT_EXPR_OPERATOR(==, Op::eq, a, b)
WEFT_EXPR_OPERATOR(!=, Op::ne, a, b)
WEFT_EXPR_OPERATOR(<, Op::lt, a, b)
WEFT_EXPR_OPERATOR(<=, Op::le, a, b)
WEFT_EXPR_OPERATOR(>, Op::lt, b, a)
WEFT_EXPR_OPERATOR(>=, Op::le, b, a)
#undef WEFT_EXPR_OPERATOR

}  // namespace weft::ir
