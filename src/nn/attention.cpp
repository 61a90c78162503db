// Scaled dot-product attention.
//
// When the table of scores would be large, a scan takes the queries in blocks. Its gradient runs each block
// again, so neither pass holds more than one block's scores. Dropout is a function of a key and of the
// position in the whole table, so every way of computing it sees the same mask.
#include "nn/attention.hpp"

#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "ir/attention.hpp"
#include "nn/cached_attention.hpp"
#include "nn/checks.hpp"
#include "nn/softmax.hpp"
#include "ops/arguments.hpp"
#include "ops/backward.hpp"
#include "ops/elementwise.hpp"
#include "ops/random_bits.hpp"
#include "ops/standard.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "tensor/narrowing.hpp"
#include "weft/derivatives.hpp"
#include "weft/loops.hpp"
#include "weft/ops.hpp"

namespace weft {
namespace detail {
namespace {

using ir::Expr;
using ir::Op;
using nn::functional::AttentionOptions;

constexpr const char* name = "scaled_dot_product_attention";
constexpr int64_t most_scores = int64_t{1} << 25;
// Each block reads all the keys and values, and adds to their gradients, so it must not be much smaller.
constexpr int64_t smallest_block = 64;

Shape leading_axes(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }
int64_t length_of(const Tensor& x) { return x.shape()[x.ndim() - 2]; }

ir::Exprs with(ir::Exprs indices, Expr a, Expr b) {
  indices.insert(indices.end(), {a, b});
  return indices;
}

Shape with(Shape shape, int64_t a, int64_t b) {
  shape.insert(shape.end(), {a, b});
  return shape;
}

struct Settings {
  Shape batch;
  int64_t queries, keys;
  double scale, dropout;
  bool is_causal;
};

/// Some queries, with their rows of the mask and their positions.
struct Block {
  Tensor query, mask, positions;
};

/// A nest of its own, so that its gradients are plain products too. The compiler joins it to what follows.
Tensor overlaps_of(const Settings& settings, const Block& block, const Tensor& key) {
  const Shape shape = with(settings.batch, length_of(block.query), length_of(key));
  TensorNest nest(name);
  const ir::Exprs batch = nest.loops(settings.batch);
  const Expr i = nest.loop(length_of(block.query)), j = nest.loop(length_of(key)),
             e = nest.loop(key.shape().back());
  const Expr term =
      nest.broadcast_at(block.query, with(batch, i, e)) * nest.broadcast_at(key, with(batch, j, e));
  return nest.run(with(batch, i, j), nest.reduce(Op::add, {e}, term), {term.dtype(), shape});
}

Tensor scores_of(const Settings& settings, const Block& block, const Tensor& key) {
  const Tensor overlaps = overlaps_of(settings, block, key);
  const Shape& shape = overlaps.shape();
  TensorNest nest(name);
  const ir::Exprs batch = nest.loops(settings.batch);
  const Expr i = nest.loop(length_of(block.query)), j = nest.loop(length_of(key));
  Expr score = nest.at(overlaps, with(batch, i, j)) * settings.scale;
  if (block.mask.defined()) {
    const Expr entry = nest.broadcast_at(block.mask, with(batch, i, j));
    score = entry.dtype() == bool_ ? select(entry, score, -infinity) : score + cast(entry, score.dtype());
  }
  if (settings.is_causal) score = select(j <= nest.at(block.positions, {i}), score, -infinity);
  return nest.run(with(batch, i, j), score, {score.dtype(), shape});
}

/// The logarithm of each row's sum of exponentials, as (..., queries, 1).
Tensor totals_of(const Tensor& scores) {
  const Shape view = around_axis(scores.shape(), scores.ndim() - 1);
  const SoftmaxRows rows(name, scores, view);
  RowNest nest(name, view);
  return with_shape(nest.for_rows(ir::apply(Op::stop_gradient, rows.log_sum_exp(nest))),
                    with(leading_axes(scores), length_of(scores), 1));
}

Tensor weights_of(const Settings& settings, const Block& block, const Tensor& key, const Tensor& seed) {
  const Tensor weights = masked_softmax(scores_of(settings, block, key));
  if (!seed.defined()) return astype(weights, key.dtype());
  const Shape view{element_count(settings.batch), length_of(block.query), length_of(key)};
  TensorNest nest(name);
  const Expr n = nest.loop(view[0]), i = nest.loop(view[1]), j = nest.loop(view[2]);
  const Expr is_kept = ir::is_weight_kept(nest.at(seed, {}), n * settings.queries,
                                          nest.at(block.positions, {i}), j, settings.keys, settings.dropout);
  const Expr scaled =
      nest.at(weights, {n, i, j}, {.view = view}) * (settings.dropout < 1 ? 1 / (1 - settings.dropout) : 0);
  return nest.run({n, i, j}, select(is_kept, scaled, 0.0), {key.dtype(), weights.shape()});
}

Tensor count_to(int64_t end, const Tensor& like) {
  return moved(arange(end, {.device = like.device()}), placement_of(like));
}

/// From (..., length, n) to (blocks, ..., size, n), padded with zeros.
Tensor split(const Tensor& x, int64_t blocks, int64_t size) {
  std::vector<std::pair<int64_t, int64_t>> widths(x.ndim());
  widths[x.ndim() - 2].second = blocks * size - length_of(x);
  Shape shape = with(leading_axes(x), blocks, size);
  shape.push_back(x.shape().back());
  return moveaxis(reshape(pad(x, widths), shape), -3, 0);
}

bool has_rows(const Tensor& mask) { return mask.defined() && mask.ndim() > 1 && length_of(mask) > 1; }

/// `first` is the position of the first query.
Tensors in_blocks(const Settings& settings, const Tensor& query, const Tensor& mask, int64_t first,
                  int64_t most, const std::function<Tensors(const Block&)>& attend_to) {
  const int64_t queries = length_of(query);
  if (queries <= most) return attend_to({query, mask, count_to(queries, query) + first});
  const int64_t blocks = ceil_div(queries, most), size = ceil_div(queries, blocks);
  Tensors slices{split(query, blocks, size), reshape(count_to(blocks * size, query) + first, {blocks, size})};
  if (has_rows(mask)) slices.push_back(split(mask, blocks, size));
  const auto body = [&](const Scanned& step) -> Scanned {
    return {{}, attend_to({step.slices[0], step.slices.size() > 2 ? step.slices[2] : mask, step.slices[1]})};
  };
  Tensors results = scan(body, {{}, slices}, {}).slices;
  for (Tensor& result : results) {
    const Shape joined = with(settings.batch, blocks * size, result.shape().back());
    result = reshape(moveaxis(result, 0, -3), joined)(ellipsis, slice(0, queries), all);
  }
  return results;
}

/// The two calls; see ir::calls::Attention. Only a back end's kernel for the gradient reads the result and
/// the totals. The definition makes what it needs again.
struct Calls {
  Settings settings;
  bool has_mask;
  int64_t most, bands;

  using Result = ir::calls::Attention::Result;
  ir::calls::Attention kind(Result result) const {
    return {settings.scale, settings.dropout, settings.is_causal, most, bands, result};
  }

  Tensors define(const Tensors& given, bool with_totals) const {
    if (bands == 1) return define_band(given, 0, with_totals);
    const int64_t size = round_up(ceil_div(settings.queries, bands), 16);
    std::vector<Tensors> parts(with_totals ? 2 : 1);
    for (int64_t first = 0; first < settings.queries; first += size) {
      const Index rows = slice(first, first + size), seen = slice(0, first + size);
      Tensors band = given;
      for (size_t i = 0; i < 3; ++i) band[i] = given[i](ellipsis, i == 0 ? rows : seen, all);
      if (has_mask && band[3].ndim() > 0) band[3] = band[3](ellipsis, seen);
      if (has_mask && has_rows(band[3])) band[3] = band[3](ellipsis, rows, all);
      const Tensors results = define_band(band, first, with_totals);
      for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
    }
    Tensors results;
    for (const Tensors& each : parts) results.push_back(concat(each, {.axis = -2}));
    return results;
  }

  Tensors define_band(const Tensors& given, int64_t first, bool with_totals) const {
    const Tensor seed = settings.dropout > 0 ? given.back() : Tensor();
    // The gradient holds the tables of all bands.
    const int64_t block = std::max(ceil_div(most, bands), std::min(most, smallest_block));
    return in_blocks(settings, given[0], has_mask ? given[3] : Tensor(), first, block,
                     [&](const Block& some) {
                       Tensors results{matmul(weights_of(settings, some, given[1], seed), given[2])};
                       if (with_totals) results.push_back(totals_of(scores_of(settings, some, given[1])));
                       return results;
                     });
  }

  Tensors gradient(const Tensors& inputs, const Tensors& outputs, const Tensor& cotangent,
                   bool of_mask) const {
    const auto define_gradient = [&](const Tensors& given) {
      const auto fixed = given.begin() + (of_mask ? 4 : 3), end = given.begin() + std::ssize(inputs);
      const auto attend = [&](Tensors varied) {
        varied.insert(varied.end(), fixed, end);
        return define(varied, false);
      };
      Tensors varied(given.begin(), fixed);
      // The compiler would otherwise keep each band's small table from the forward pass.
      if (bands > 1) varied = delayed(varied, {true}, {given.back()}, placement_of(given[0]));
      return detail::vjp(attend, varied).pull_back({given.back()});
    };
    Tensors operands = inputs;
    operands.insert(operands.end(), {outputs[0], outputs[1], cotangent});
    Tensors gradients =
        call({kind(of_mask ? Result::gradients_with_mask : Result::gradients), define_gradient}, operands);
    gradients.resize(inputs.size());
    return gradients;
  }

  Tensor attend(const Tensors& inputs) const {
    const auto rule = [calls = *this](const Tensors& given, const Tensors& outputs, const Tensors& cotangents,
                                      const std::vector<bool>& wanted) {
      if (!cotangents[0].defined()) return Tensors(given.size());
      return calls.gradient(given, outputs, cotangents[0], calls.has_mask && wanted[3]);
    };
    const auto definition = [this](const Tensors& given) { return define(given, true); };
    return call({kind(Result::output), definition, {.vjp = rule, .skips_zeros = true}}, inputs)[0];
  }
};

/// Repeats the heads of keys or values, so that each of the query's has one.
Tensor for_each_head(const Tensor& x, const Tensor& query) {
  const auto heads = [](const Tensor& tensor) {
    return tensor.ndim() < 3 ? 0 : tensor.shape()[tensor.ndim() - 3];
  };
  if (heads(x) == 0 || heads(query) == 0 || heads(query) % heads(x) != 0) {
    fail<ShapeError>("{}: with enable_gqa, the heads on axis -3 of {} must divide those of the query's {}.",
                     name, shape_text(x.shape()), shape_text(query.shape()));
  }
  return repeat(x, heads(query) / heads(x), {-3});
}

Settings settings_for(const Tensor& query, const Tensor& key, const Tensor& value,
                      const AttentionOptions& options) {
  check_floating(name, "the query", query);
  check_probability(name, "dropout_p", options.dropout_p);
  if (key.dtype() != query.dtype() || value.dtype() != query.dtype()) {
    fail<TypeError>("{}: the query, key and value must have one type, but they are {}, {} and {}.", name,
                    to_string(query.dtype()), to_string(key.dtype()), to_string(value.dtype()));
  }
  if (std::min({query.ndim(), key.ndim(), value.ndim()}) < 2 || query.shape().back() != key.shape().back() ||
      length_of(key) != length_of(value)) {
    fail<ShapeError>(
        "{}: the query, key and value must have shapes (..., L, E), (..., S, E) and (..., S, V), but they "
        "have {}, {} and {}.",
        name, shape_text(query.shape()), shape_text(key.shape()), shape_text(value.shape()));
  }
  const Shape batch = broadcast_shapes(name, broadcast_shapes(name, leading_axes(query), leading_axes(key)),
                                       leading_axes(value));
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    check_mask(name, "attn_mask", mask);
    const Shape scores = with(batch, length_of(query), length_of(key));
    if (!broadcasts_to(mask.shape(), scores)) {
      fail<ShapeError>("{}: attn_mask has shape {}, which does not broadcast to the scores' {}.", name,
                       shape_text(mask.shape()), shape_text(scores));
    }
  }
  const double scale =
      options.scale.value_or(1 / std::sqrt(std::max(1.0, static_cast<double>(query.shape().back()))));
  return {batch, length_of(query), length_of(key), scale, options.dropout_p, options.is_causal};
}

/// Libraries have attention for half types, and only add their masks.
Tensor for_kernels(const Tensor& mask, DType dtype) {
  if (mask.dtype() != bool_ || !is_half(dtype)) return mask;
  return where(mask, zeros_like(mask, {.dtype = dtype}), -infinity);
}

/// A GPU's kernels skip the masked tiles by themselves, and an exported graph must hold for any length.
int64_t bands_for(const Settings& settings, const Tensors& inputs) {
  constexpr int64_t least_band = 128, most_bands = 8;
  if (!settings.is_causal || StandardFunctions::are_marked() ||
      common_placement(name, inputs).device != Device())
    return 1;
  return std::clamp<int64_t>(settings.queries / least_band, 1, most_bands);
}

/// Undefined if nothing is dropped.
Tensor dropout_seed(const Settings& settings, const Tensor& query) {
  if (settings.dropout == 0) return {};
  TensorNest nest(name);
  return nest.run({}, draw_key(nest, query.device()), {int64, {}}, placement_of(query));
}

}  // namespace

void check_mask(std::string_view function, std::string_view argument, const Tensor& mask) {
  if (mask.dtype() == bool_ || is_floating(mask.dtype())) return;
  fail<TypeError>("{}: {} must be bool or floating, but it is {}.", function, argument,
                  to_string(mask.dtype()));
}

Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  const Tensor asking = lowered(query), asked = lowered(key);
  const Settings settings = settings_for(asking, asked, asked, options);
  return weights_of(settings,
                    {asking, narrowed_beside(options.attn_mask, query), count_to(settings.queries, query)},
                    asked, dropout_seed(settings, query));
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options,
                 std::optional<int64_t> block) {
  Tensors inputs{query, key, value};
  narrow_batch(inputs);
  for (Tensor& input : inputs) input = lowered(input);
  for (size_t i = 1; i < 3 && options.enable_gqa; ++i) inputs[i] = for_each_head(inputs[i], query);
  const Settings settings = settings_for(inputs[0], inputs[1], inputs[2], options);
  if (settings.dropout == 0 && !settings.is_causal &&
      looks_like_a_cache(inputs[0], inputs[1], options.attn_mask))
    return attend_to_cache(inputs, options.attn_mask, settings.batch, settings.scale);
  const int64_t scores_a_query = std::max<int64_t>(1, element_count(settings.batch) * length_of(key));
  const int64_t most = block.value_or(std::max(smallest_block, most_scores / scores_a_query));
  const bool has_mask = options.attn_mask.defined();
  if (has_mask) inputs.push_back(for_kernels(narrowed_beside(options.attn_mask, query), inputs[0].dtype()));
  if (settings.dropout > 0) inputs.push_back(dropout_seed(settings, query));
  return Calls{settings, has_mask, most, bands_for(settings, inputs)}.attend(inputs);
}

}  // namespace detail

Tensor nn::functional::scaled_dot_product_attention(const Tensor& query, const Tensor& key,
                                                    const Tensor& value, const AttentionOptions& options) {
  return detail::attention(query, key, value, options);
}

}  // namespace weft
