#include "notation/ranked.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/tabulate.hpp"
#include "tensor/apply.hpp"
#include "tensor/context.hpp"
#include "weft/loops.hpp"
#include "weft/ops.hpp"

namespace weft::notation {
namespace {

using detail::TensorNest;
using ir::Expr;
using ir::Exprs;
using ir::Op;

class RankedSearch {
 public:
  /// The domain of `terms` is the rows, and then the index.
  RankedSearch(const ir::Operation& terms, Tensors inputs, int64_t k, bool largest)
      : terms_(*terms.nest()),
        inputs_(std::move(inputs)),
        dtype_(terms.outputs[0].dtype),
        rows_(terms.outputs[0].shape),
        n_(rows_.back()),
        k_(k),
        largest_(largest) {
    rows_.pop_back();
    width_ = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(n_ / k))));
    groups_ = width_ < 4 ? 0 : n_ / width_;
  }

  Tensor run() const {
    constexpr int64_t most_kept = 1 << 19;  // elements, in the tables of a block
    const int64_t kept = element_count(rows_) * (groups_ > 0 ? groups_ + (k_ + 1) * width_ : n_);
    if (rows_.empty() || kept <= most_kept) return positions(rows_, {});
    Shape block = rows_;
    const int64_t height = rows_[long_axis()], steps = std::min(height, ceil_div(kept, most_kept));
    const int64_t size = block[long_axis()] = ceil_div(height, steps);
    // The last blocks overlap their neighbours.
    const Tensor starts = minimum(arange(ceil_div(height, size)) * size, height - size);
    const auto step = [&](const detail::Scanned& given) {
      return detail::Scanned{{}, {positions(block, given.slices[0])}};
    };
    const Tensor blocks = detail::scan(step, {{}, {starts}}, {}).slices[0];
    TensorNest nest("formula");
    const Shape shape = with_last(rows_, k_);
    const Exprs domain = nest.loops(shape);
    Exprs subscripts = domain;
    const Expr row = domain[long_axis()], number = apply(Op::floor_div, row, nest.integer(size));
    subscripts[long_axis()] = row - apply(Op::min, number * size, nest.integer(height - size));
    subscripts.insert(subscripts.begin(), number);
    return nest.run(domain, nest.at(blocks, subscripts), {int64, shape});
  }

 private:
  static Shape with_last(Shape shape, int64_t size) {
    shape.push_back(size);
    return shape;
  }
  size_t long_axis() const { return std::ranges::max_element(rows_) - rows_.begin(); }

  /// A table of `count` keys for each row of a block. `key` gets the nest, its domain and the term at an
  /// index.
  template <class Key>
  Tensor table(const Shape& block, const Tensor& start, int64_t count, const Key& key) const {
    TensorNest nest("formula");
    const Exprs domain = nest.loops(with_last(block, count));
    const auto term = [&](Expr index) {
      Exprs indices = domain;
      indices.back() = index;
      if (start.defined()) indices[long_axis()] = indices[long_axis()] + nest.at(start, {});
      const auto read = [&](const ir::Read& each, const Exprs& subscripts) {
        const Tensor& input = inputs_[each.input];
        return nest.at(input, subscripts, {each.view, each.padded});
      };
      return ir::Copier(nest, terms_, indices, read)(terms_.results[0]);
    };
    const Expr value = key(nest, domain, term);
    return nest.run(domain,
                    largest_              ? value
                    : is_floating(dtype_) ? -value
                                          : !value,
                    {dtype_, with_last(block, count)});
  }

  Tensor positions(const Shape& block, const Tensor& start) const {
    Tensor candidates = broadcast_to(arange(groups_ * width_, n_), with_last(block, n_ - groups_ * width_));
    if (groups_ > 0) {
      const Tensor extremes =
          table(block, start, groups_, [&](TensorNest& nest, const Exprs& domain, const auto& term) {
            const Expr within = nest.loop(width_);
            return nest.reduce(largest_ ? Op::max : Op::min, {within}, term(domain.back() * width_ + within));
          });
      const Tensor chosen = expand_dims(sort(top_k(extremes, k_).positions), {-1}) * width_ + arange(width_);
      candidates = concat({reshape(chosen, with_last(block, k_ * width_)), candidates}, {.axis = -1});
    }
    const Tensor keys = table(block, start, candidates.shape().back(),
                              [&](TensorNest& nest, const Exprs& domain, const auto& term) {
                                return term(groups_ > 0 ? nest.at(candidates, domain) : domain.back());
                              });
    return take_along_axis(candidates, top_k(keys, k_).positions);
  }

  const ir::Nest& terms_;
  Tensors inputs_;
  DType dtype_;
  Shape rows_;
  int64_t n_, k_;
  bool largest_;
  int64_t width_, groups_;
};

}  // namespace

Expr ranked_position(ir::Graph& graph, Expr term, Expr index, Expr rank, int64_t k, bool largest) {
  ir::Builder& builder = *term.builder;
  if (builder.constant_value(index)) return index;
  Exprs domain =
      ir::indices_of(builder, ir::free_loops(builder.draft())[term.id] & ~ir::loops_of(Exprs{index}));
  domain.push_back(index);
  Type type{term.dtype(), {}};
  for (const Expr loop : domain)
    type.shape.push_back(builder.draft().extents[builder.draft().code[loop.id].payload]);
  if (type.size() == 0) return builder.integer(0);
  const ir::Node terms = builder.finish(domain, {apply(Op::stop_gradient, term)}, {type});
  std::vector<detail::TensorState> states;
  for (const Type& input : terms.operation->inputs) states.push_back({.type = input});
  const detail::EagerScope apart;
  const detail::Traced search = detail::trace("formula", states, [&](const Tensors& inputs) {
    return Tensors{RankedSearch(*terms.operation, inputs, k, largest).run()};
  });
  // As one call, it is one program in eager use too, and no derivative looks into it.
  const auto definition = std::make_shared<const ir::Graph>(search.graph);
  const Type& found = search.results[0].type;
  const ir::OperationPtr call = ir::make_operation(ir::Call{ir::calls::Labelled{"ranks"}, definition},
                                                   terms.operation->inputs, {found});
  domain.back() = rank;
  return builder.read(graph.add({call, terms.inputs})[0], found, domain);
}

}  // namespace weft::notation
