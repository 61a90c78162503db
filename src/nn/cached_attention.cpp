#include "nn/cached_attention.hpp"

#include <algorithm>

#include "nn/softmax.hpp"
#include "ops/elementwise.hpp"
#include "ops/loop.hpp"
#include "tensor/autocast.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

class CacheReader {
 public:
  CacheReader(const Tensors& operands, const Tensor& mask, const Shape& batch, double scale)
      : query_(operands[0]),
        key_(operands[1]),
        value_(operands[2]),
        mask_(mask),
        batch_(batch),
        scale_(scale) {
    TensorNest nest(function);
    const ir::Exprs at = nest.loops(mask.shape());
    const ir::Expr end = select(nest.at(mask, at), at.back() + 1, nest.integer(1));
    filled_ = nest.run({}, nest.reduce(ir::Op::max, at, end), {int64, {}});
  }

  // A loop would cost a GPU a round trip. Every later key reads the last filled one instead, which is in its
  // cache.
  Tensor at_once() const {
    const auto row = [&](TensorNest& nest, ir::Expr j) { return clamped(nest, j); };
    const Tensor weights =
        astype(masked_softmax(where(mask_, overlaps(key_, keys(), row) * scale_, -infinity)), value_.dtype());
    return astype(weighted(weights, value_, row), value_.dtype());
  }

  // An online softmax over as many blocks as hold the filled keys.
  Tensor in_blocks() const {
    // A longer loop could be interrupted, so the caches could not be written in place before it.
    const int64_t block = std::max<int64_t>(ceil_div(keys(), ir::Loop::short_length), 64);
    const auto step = [&](const Scanned& given) -> Scanned {
      const Tensor& first = given.carry[3];
      Tensors next = with_block(given.carry, first, block, true);
      next.push_back(minimum(first + block, keys() - block));  // under vmap, a step may follow the last
      return {next, {}};
    };
    const auto start = [&](int64_t width, double number) {
      return filled({compute_type(query_.dtype()), shape_with(width)}, number, placement_of(query_));
    };
    const Tensors carry{start(1, -infinity), start(1, 0), start(value_.shape().back(), 0),
                        zeros_like(filled_)};
    const Tensor whole = floor_divide(filled_, block);
    const Tensors end =
        with_block(scan_first(function, whole, {.length = keys() / block}, step, {carry, {}}).carry,
                   whole * block, block, false);
    return astype(end[2] / where(end[1] == 0, 1, end[1]), value_.dtype());
  }

 private:
  static constexpr const char* function = "scaled_dot_product_attention";
  using Row = std::function<ir::Expr(TensorNest&, ir::Expr)>;

  int64_t keys() const { return mask_.shape().back(); }
  int64_t queries() const { return query_.shape()[query_.ndim() - 2]; }

  ir::Expr clamped(TensorNest& nest, ir::Expr position) const {
    return ir::apply(ir::Op::min, position, nest.at(filled_, {}) - 1);
  }

  Shape shape_with(int64_t width) const {
    Shape shape = batch_;
    shape.insert(shape.end(), {queries(), width});
    return shape;
  }

  /// `at` with its last two replaced.
  static ir::Exprs ending(ir::Exprs at, ir::Expr a, ir::Expr b) {
    at.end()[-2] = a;
    at.back() = b;
    return at;
  }

  // The greatest score, the sum of powers and the weighted values, after one more block. A filled block is a
  // plain matrix. Another repeats the last filled key, since what lies beyond may be NaN.
  Tensors with_block(const Tensors& totals, const Tensor& first, int64_t block, bool is_filled) const {
    const auto row = [&](TensorNest& nest, ir::Expr j) {
      return is_filled ? nest.at(first, {}) + j : clamped(nest, nest.at(first, {}) + j);
    };
    TensorNest nest(function);
    const ir::Exprs at = nest.loops(shape_with(block));
    const ir::Expr is_seen = nest.broadcast_at(mask_, ending(at, at.end()[-2], row(nest, at.back()))) &
                             (nest.at(first, {}) + at.back() < nest.at(filled_, {}));
    const ir::Expr score = select(is_seen, nest.at(overlaps(key_, block, row), at) * scale_, -infinity);
    const Tensor scores = nest.run(at, score, {score.dtype(), shape_with(block)});
    const Tensor greatest = maximum(totals[0], max(scores, {.axis = -1, .keepdims = true}));
    const Tensor shift = where(greatest == -infinity, 0, greatest), powers = exp(scores - shift),
                 decay = exp(totals[0] - shift);
    return {greatest, totals[1] * decay + sum(powers, {.axis = -1, .keepdims = true}),
            totals[2] * decay + weighted(powers, value_, row)};
  }

  Tensor overlaps(const Tensor& key, int64_t count, const Row& row) const {
    TensorNest nest(function);
    const ir::Exprs at = nest.loops(shape_with(count));
    const ir::Expr e = nest.loop(key.shape().back());
    const ir::Expr term = nest.broadcast_at(query_, ending(at, at.end()[-2], e)) *
                          nest.broadcast_at(key, ending(at, row(nest, at.back()), e));
    return nest.run(at, nest.reduce(ir::Op::add, {e}, term), {term.dtype(), shape_with(count)});
  }

  Tensor weighted(const Tensor& weights, const Tensor& value, const Row& row) const {
    TensorNest nest(function);
    const Shape shape = shape_with(value.shape().back());
    const ir::Exprs at = nest.loops(shape);
    const ir::Expr j = nest.loop(weights.shape().back());
    const ir::Expr term = nest.at(weights, ending(at, at.end()[-2], j)) *
                          nest.broadcast_at(value, ending(at, row(nest, j), at.back()));
    return nest.run(at, nest.reduce(ir::Op::add, {j}, term), {term.dtype(), shape});
  }

  Tensor query_, key_, value_, mask_, filled_;
  Shape batch_;
  double scale_;
};

}  // namespace

bool looks_like_a_cache(const Tensor& query, const Tensor& key, const Tensor& mask) {
  constexpr int64_t most_queries = 4, least_keys = 512;
  const int64_t keys = key.shape()[key.ndim() - 2];
  return is_tracing() && !is_differentiating() && mask.defined() && mask.dtype() == bool_ &&
         mask.ndim() > 0 && mask.shape().back() == keys && keys >= least_keys && mask.size() > 0 &&
         query.size() > 0 && query.shape()[query.ndim() - 2] <= most_queries;
}

Tensor attend_to_cache(const Tensors& query_key_value, const Tensor& mask, const Shape& batch, double scale) {
  const Autocast as_written(std::nullopt);
  const CacheReader reader(query_key_value, mask, batch, scale);
  const bool is_on_cpu = common_placement("scaled_dot_product_attention", query_key_value).device == Device();
  return is_on_cpu ? reader.in_blocks() : reader.at_once();
}

}  // namespace weft::detail
