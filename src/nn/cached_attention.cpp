#include "nn/cached_attention.hpp"

#include <algorithm>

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

  // A loop would cost a GPU a round trip. The blocks of keys are rows of their own instead, each with its own
  // softmax, and are merged afterwards.
  Tensor side_by_side() const {
    constexpr int64_t block = 128;
    const Shape parts = shape_with(ceil_div(keys(), block));
    const Tensor scores = scores_of({parts, block}), greatest = max(scores, {.axis = -1, .keepdims = true}),
                 powers = power_of(scores, greatest);
    const auto by_part = [&](const Tensor& x) {
      Shape shape = parts;
      shape.push_back(x.shape().back());
      return reshape(x, shape);
    };
    const Tensor decay = power_of(by_part(greatest), max(by_part(greatest), {.axis = -2, .keepdims = true}));
    const auto merged = [&](const Tensor& x) { return sum(by_part(x) * decay, {.axis = -2}); };
    return normalised(merged(weighted(powers, {parts, block})),
                      merged(sum(powers, {.axis = -1, .keepdims = true})));
  }

  // An online softmax over as many blocks as hold the filled keys.
  Tensor in_blocks() const {
    // A longer loop could be interrupted, so the caches could not be written in place before it.
    const int64_t block = std::max<int64_t>(ceil_div(keys(), ir::Loop::short_length), 64);
    const auto step = [&](const Scanned& given) -> Scanned {
      const Tensor& first = given.carry[3];
      Tensors next = with_block(given.carry, {{}, block, first, true});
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
                   {{}, block, whole * block});
    return normalised(end[2], end[1]);
  }

 private:
  static constexpr const char* function = "scaled_dot_product_attention";

  // Some keys from `first` on. With `parts`, there is a row for each query and each such block instead.
  struct Block {
    Shape parts;
    int64_t keys;
    Tensor first;
    bool is_filled = false;  // and so a plain matrix
  };

  // A nest with a result for each query, or for each of its parts, and each of `width` columns.
  class BlockNest : public TensorNest {
   public:
    BlockNest(const CacheReader& reader, const Block& block, int64_t width)
        : TensorNest(function),
          shape(block.parts.empty() ? reader.shape_with(width) : Shape{element_count(block.parts), width}),
          domain(loops(shape)),
          place_(domain),
          is_filled_(block.is_filled),
          filled_(at(reader.filled_, {})) {
      if (block.parts.empty()) {
        first_ = at(block.first, {});
        return;
      }
      place_.resize(block.parts.size());
      ir::Expr rest = domain[0];
      for (size_t axis = place_.size(); axis-- > 0;) {
        place_[axis] = ir::apply(ir::Op::mod, rest, integer(block.parts[axis]));
        rest = ir::apply(ir::Op::floor_div, rest, integer(block.parts[axis]));
      }
      first_ = place_.back() * block.keys;
    }

    ir::Expr exists(ir::Expr j) const { return first_ + j < filled_; }
    // The last filled key stands for those beyond it, which may be NaN, and is in a cache.
    ir::Expr key(ir::Expr j) const {
      return is_filled_ ? first_ + j : ir::apply(ir::Op::min, first_ + j, filled_ - 1);
    }
    ir::Expr query() const { return place_.end()[-2]; }
    ir::Expr element(const Tensor& x, ir::Expr row, ir::Expr column) {
      ir::Exprs place = place_;
      place.end()[-2] = row;
      place.back() = column;
      return broadcast_at(x, place);
    }
    Tensor store(ir::Expr result) { return run(domain, result, {result.dtype(), shape}); }

    Shape shape;
    ir::Exprs domain;

   private:
    ir::Exprs place_;
    bool is_filled_;
    ir::Expr filled_, first_;
  };

  int64_t keys() const { return mask_.shape().back(); }
  int64_t queries() const { return query_.shape()[query_.ndim() - 2]; }

  Shape shape_with(int64_t width) const {
    Shape shape = batch_;
    shape.insert(shape.end(), {queries(), width});
    return shape;
  }

  // As in a softmax, scores of +inf share all the weight.
  static Tensor power_of(const Tensor& score, const Tensor& greatest) {
    return exp(where(score == infinity, 0, score - where(greatest == -infinity, 0, greatest)));
  }
  Tensor normalised(const Tensor& values, const Tensor& total) const {
    return astype(values / where(total == 0, 1, total), value_.dtype());
  }

  // The greatest score, the sum of powers and the weighted values, after one more block.
  Tensors with_block(const Tensors& totals, const Block& block) const {
    const Tensor scores = scores_of(block);
    const Tensor greatest = maximum(totals[0], max(scores, {.axis = -1, .keepdims = true}));
    const Tensor powers = power_of(scores, greatest), decay = power_of(totals[0], greatest);
    return {greatest, totals[1] * decay + sum(powers, {.axis = -1, .keepdims = true}),
            totals[2] * decay + weighted(powers, block)};
  }

  Tensor scores_of(const Block& block) const {
    BlockNest product(*this, block, block.keys);
    const ir::Expr e = product.loop(key_.shape().back());
    const Tensor overlaps =
        product.store(product.reduce(ir::Op::add, {e},
                                     product.element(query_, product.query(), e) *
                                         product.element(key_, product.key(product.domain.back()), e)));
    BlockNest nest(*this, block, block.keys);
    const ir::Expr j = nest.domain.back(),
                   is_seen = nest.element(mask_, nest.query(), nest.key(j)) & nest.exists(j);
    return nest.store(select(is_seen, nest.at(overlaps, nest.domain) * scale_, -infinity));
  }

  Tensor weighted(const Tensor& weights, const Block& block) const {
    BlockNest nest(*this, block, value_.shape().back());
    ir::Exprs at = nest.domain;
    const ir::Expr j = at.back() = nest.loop(block.keys);
    return nest.store(nest.reduce(
        ir::Op::add, {j}, nest.at(weights, at) * nest.element(value_, nest.key(j), nest.domain.back())));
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
  return is_on_cpu ? reader.in_blocks() : reader.side_by_side();
}

}  // namespace weft::detail
