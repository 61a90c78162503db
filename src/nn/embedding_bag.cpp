#include <algorithm>
#include <limits>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "ops/arguments.hpp"
#include "weft/nn/embedding.hpp"
#include "weft/ops.hpp"

namespace weft::nn {
namespace {

void check_bags(const Tensor& input, const functional::EmbeddingBagOptions& options) {
  const auto& [offsets, mode, factors, has_end, padding] = options;
  if (mode != "mean" && mode != "sum" && mode != "max")
    fail<ValueError>(R"(embedding_bag: mode must be "mean", "sum" or "max", but it is "{}".)", mode);
  if (input.ndim() != (offsets.defined() ? 1 : 2) ||
      (offsets.defined() && (offsets.ndim() != 1 || (has_end && offsets.size() == 0)))) {
    fail<ShapeError>(
        "embedding_bag: the input must be a matrix without offsets, or a vector with a vector of offsets, "
        "but it has shape {}.",
        shape_text(input.shape()));
  }
  if (factors.defined() && (mode != "sum" || factors.shape() != input.shape())) {
    fail<ValueError>(
        R"(embedding_bag: per_sample_weights need the mode "sum" and the input's shape {}, but they have "{}" and {}.)",
        shape_text(input.shape()), mode, shape_text(factors.shape()));
  }
  if (!offsets.defined()) return;
  detail::check_integer("embedding_bag", "the offsets", offsets);
  if (detail::is_traced(offsets) || offsets.size() == 0) return;
  const auto starts = offsets.to_vector<int64_t>();
  if (starts[0] != 0 || !std::ranges::is_sorted(starts) || starts.back() > input.size())
    fail<ValueError>(
        "embedding_bag: the offsets must start at 0, never fall, and not pass the input's {} elements.",
        input.size());
}

}  // namespace

Tensor functional::embedding_bag(const Tensor& input, const Tensor& weight,
                                 const EmbeddingBagOptions& options) {
  check_bags(input, options);
  const auto& [offsets, mode, factors, has_end, padding] = options;
  Tensor rows = astype(embedding(input, weight, {padding}), compute_type(weight.dtype()));
  if (factors.defined()) rows *= factors(ellipsis, newaxis);
  const Tensor counts = (padding ? input != (*padding < 0 ? *padding + weight.shape()[0] : *padding)
                                 : ones_like(input, {.dtype = bool_}))(ellipsis, newaxis);

  const Tensor bag_of =
      offsets.defined() ? searchsorted(offsets, arange(input.size()), {.side = "right"}) : Tensor();
  const auto in_bags = [&](const Tensor& values, bool is_max) {
    const double neutral = is_max ? -std::numeric_limits<double>::infinity() : 0;
    const Tensor terms = where(counts, values, neutral);
    if (!offsets.defined())
      return is_max && input.shape()[1] > 0 ? max(terms, {.axis = 1}) : sum(terms, {.axis = 1});
    // The first place takes what lies before all bags, and a last offset opens one for what lies behind them.
    const Tensor empty = full({offsets.size() + 1, terms.shape()[1]}, neutral, {.dtype = terms.dtype()});
    const Tensor all_bags = is_max ? empty.at(bag_of).max(terms) : empty.at(bag_of).add(terms);
    return all_bags(slice(1, offsets.size() + (has_end ? 0 : 1)));
  };
  const Tensor reduced = in_bags(rows, mode == "max");
  if (mode == "sum") return astype(reduced, weight.dtype());
  const Tensor sizes = in_bags(astype(counts, rows.dtype()), false);
  return astype(mode == "max" ? where(sizes > 0, reduced, 0) : reduced / maximum(sizes, 1), weight.dtype());
}

EmbeddingBag::EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingBagOptions& options)
    : Layer("EmbeddingBag", fmt::format("{}, {}, mode={}", num_embeddings, embedding_dim, options.mode)),
      options_(options) {
  add("weight", Embedding(num_embeddings, embedding_dim, {options.padding_idx, options.device, options.dtype})
                    .weight());
}

Parameter EmbeddingBag::weight() const { return detail::required_parameter(*this, "weight"); }

Tensor EmbeddingBag::operator()(const Tensor& input, const Tensor& offsets,
                                const Tensor& per_sample_weights) const {
  return functional::embedding_bag(
      input, weight(),
      {offsets, options_.mode, per_sample_weights, options_.include_last_offset, options_.padding_idx});
}

}  // namespace weft::nn
