// Copying expressions from one nest to another: into a builder, and out of one when it finishes.
#include <algorithm>

#include "core/check.hpp"
#include "ir/analysis.hpp"
#include "ir/builder.hpp"
#include "ir/composite.hpp"

namespace weft::ir {
namespace {

// Runs `action` with the copies that depend on `loops` set aside, since those loops are being bound anew.
template <class Copy, class Action>
auto with_new_binding(const Nest& nest, const std::vector<int>& loops, std::vector<Copy>& copies,
                      const Copy& none, const Action& action) {
  const std::vector<LoopSet> free = free_among(nest, loops);
  const std::vector<Copy> saved = copies;
  for (size_t id = 0; id < copies.size(); ++id) {
    if (free[id] != 0) copies[id] = none;
  }
  auto result = action();
  for (size_t id = 0; id < copies.size(); ++id) {
    if (free[id] != 0) copies[id] = saved[id];
  }
  return result;
}

// Numbers loops, sources and expressions in the order of first use, so that equal nests compare equal.
class Finisher {
 public:
  explicit Finisher(const Builder& builder)
      : builder_(builder),
        draft_(builder.draft()),
        loops_(draft_.extents.size(), -1),
        copies_(draft_.code.size(), no_expr) {}

  Node run(const Exprs& domain, const Exprs& results, std::vector<Type> outputs) {
    for (const Expr index : domain) {
      if (builder_.constant_value(index)) continue;
      expect(draft_.code[index.id].op == Op::index, "a domain is made of loops");
      bind(static_cast<int>(draft_.code[index.id].payload));
    }
    nest_.rank = static_cast<int>(nest_.extents.size());
    expect(results.size() == outputs.size(), "a nest has one result for each output");
    for (size_t i = 0; i < results.size(); ++i) {
      const Type output = stored_type(outputs[i]);
      expect(results[i].dtype() == compute_type(output.dtype), "a result has its output's compute type");
      expect(output.size() == element_count(nest_.domain()), "an output has as many elements as the domain");
      nest_.results.push_back(copy(stored(results[i].id, outputs[i].dtype)));
    }
    return {make_operation(std::move(nest_), std::move(input_types_), std::move(outputs)),
            std::move(inputs_)};
  }

 private:
  // The store rounds by itself.
  ExprId stored(ExprId id, DType dtype) const {
    const Op op = draft_.code[id].op;
    const bool rounds = op == (dtype == float16 ? Op::round_float16 : Op::round_bfloat16);
    return is_half(dtype) && rounds ? draft_.code[id].args[0] : id;
  }

  int bind(int loop) {
    if (nest_.extents.size() == 64) fail<ShapeError>("an operation has more than 64 axes in all.");
    nest_.extents.push_back(draft_.extents[loop]);
    return loops_[loop] = static_cast<int>(nest_.extents.size() - 1);
  }

  ExprId copy(ExprId id) {
    if (copies_[id] != no_expr) return copies_[id];
    Instruction instruction = draft_.code[id];
    if (instruction.op == Op::index) {
      instruction.payload = loops_[instruction.payload];
      expect(instruction.payload >= 0, "every loop belongs to the domain or to a reduction");
    } else if (instruction.op == Op::read) {
      instruction.payload = copy_read(draft_.read_at(id));
    } else if (instruction.op == Op::reduce) {
      Reduction reduction = draft_.reduction_at(id);
      const std::vector<int> outer = loops_;
      for (int& loop : reduction.loops) loop = bind(loop);
      instruction.args[0] = with_new_binding(draft_, draft_.reduction_at(id).loops, copies_, no_expr, [&] {
        const ExprId first = copy(instruction.args[0]);
        for (ExprId& term : reduction.later_terms) term = copy(term);
        return first;
      });
      loops_ = outer;
      instruction.payload = std::ssize(nest_.reductions);
      nest_.reductions.push_back(std::move(reduction));
    } else {
      for (ExprId& argument : instruction.args) argument = argument == no_expr ? no_expr : copy(argument);
    }
    nest_.code.push_back(instruction);
    return copies_[id] = static_cast<ExprId>(nest_.code.size() - 1);
  }

  int64_t copy_read(Read read) {
    for (Affine& subscript : read.subscripts) {
      for (Affine::Term& term : subscript.terms) term.expr = copy(term.expr);
      std::ranges::sort(subscript.terms, {}, &Affine::Term::expr);
    }
    const Builder::Source& source = builder_.sources()[read.input];
    read.input = static_cast<int>(std::ranges::find(inputs_, source.value) - inputs_.begin());
    if (read.input == std::ssize(inputs_)) {
      inputs_.push_back(source.value);
      input_types_.push_back(source.type);
    }
    nest_.reads.push_back(std::move(read));
    return std::ssize(nest_.reads) - 1;
  }

  const Builder& builder_;
  const Nest& draft_;
  std::vector<int> loops_;
  std::vector<ExprId> copies_;
  Nest nest_;
  ValueIds inputs_;
  std::vector<Type> input_types_;
};

}  // namespace

Node Builder::finish(const Exprs& domain, const Exprs& results, std::vector<Type> outputs) {
  if (results.size() != 1 || !is_composite(results[0].dtype()))
    return Finisher(*this).run(domain, results, std::move(outputs));
  const Exprs parts = stored_parts(results[0]);
  if (parts.size() == 1) return Finisher(*this).run(domain, parts, std::move(outputs));
  Exprs wider = domain;
  wider.push_back(loop(2));
  const Expr both = interleaved(wider.back(), parts[0], parts[1]);  // before a Finisher sees the draft
  return Finisher(*this).run(wider, {both}, std::move(outputs));
}

Copier::Copier(Builder& builder, const Nest& nest, Exprs indices, ReadRule read, Override override)
    : builder_(builder),
      nest_(nest),
      indices_(std::move(indices)),
      read_(std::move(read)),
      override_(std::move(override)),
      copies_(nest.code.size()) {
  indices_.resize(nest.extents.size());
}

Expr Copier::operator()(ExprId id) {
  if (id == no_expr) return {};
  if (copies_[id].empty()) {
    const Expr given = override_ ? override_(id) : Expr{};
    copies_[id] = given ? given : copy(id);
  }
  return copies_[id];
}

Exprs Copier::results() {
  Exprs copies;
  for (const ExprId result : nest_.results) copies.push_back((*this)(result));
  return copies;
}

Exprs Copier::terms(ExprId reduction) {
  Exprs copies;
  for (const ExprId term : terms_of(nest_, reduction)) copies.push_back((*this)(term));
  return copies;
}

Expr Copier::copy(ExprId id) {
  const Instruction& instruction = nest_.code[id];
  switch (instruction.op) {
    case Op::constant: return builder_.constant(instruction.number(), instruction.dtype);
    case Op::index:
      expect(static_cast<bool>(indices_[instruction.payload]), "every free loop has a substitute");
      return indices_[instruction.payload];
    case Op::reduce: return copy_reduction(id);
    case Op::total: return builder_.total((*this)(instruction.args[0]), instruction.payload);
    case Op::cast: return builder_.cast((*this)(instruction.args[0]), instruction.dtype);
    case Op::read: {
      Exprs subscripts;
      for (const Affine& subscript : nest_.read_at(id).subscripts) {
        Affine total{.constant = subscript.constant};
        for (const auto& [expr, coefficient] : subscript.terms)
          total.add(builder_.to_affine((*this)(expr)), coefficient);
        subscripts.push_back(builder_.from_affine(total));
      }
      return read_(nest_.read_at(id), subscripts);
    }
    default: {
      const Expr a = (*this)(instruction.args[0]);
      const Expr b = (*this)(instruction.args[1]);
      return builder_.apply(instruction.op, a, b, (*this)(instruction.args[2]));
    }
  }
}

Expr Copier::copy_reduction(ExprId id) {
  const Reduction& reduction = nest_.reduction_at(id);
  const Exprs outer = indices_;
  Exprs loops;
  for (const int loop : reduction.loops) loops.push_back(indices_[loop] = builder_.loop(nest_.extents[loop]));
  const Exprs copied = with_new_binding(nest_, reduction.loops, copies_, Expr{}, [&] { return terms(id); });
  indices_ = outer;
  return builder_.reduce_like(reduction, loops, copied)[0];
}

Copier::ReadRule same_reads(Builder& builder, const Node& node) {
  return [&builder, operation = node.operation, inputs = node.inputs](const Read& read,
                                                                      const Exprs& subscripts) {
    return builder.read(inputs[read.input], operation->inputs[read.input], subscripts,
                        {.view = read.view, .padded = read.padded});
  };
}

}  // namespace weft::ir
