// Neighbours are combined in pairs, and the pairs are scanned, which gives every second result. One more
// combination gives the others. In all that is twice the work of a loop, in a logarithmic number of rounds.
#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "weft/loops.hpp"
#include "weft/manipulation.hpp"

namespace weft::detail {
namespace {

class PairwiseScan {
 public:
  PairwiseScan(const Combine& combine, std::vector<int64_t> axes)
      : combine_(combine), axes_(std::move(axes)) {}

  Tensors operator()(const Tensors& xs) const {
    const int64_t n = xs[0].shape()[axes_[0]], pairs = n / 2;
    if (n < 2) return xs;
    Tensors odd = (*this)(combined(slices(xs, 0, pairs, 2), slices(xs, 1, pairs, 2)));
    const int64_t later = n - pairs - 1;
    const Tensors even = later > 0 ? combined(slices(odd, 0, later, 1), slices(xs, 2, later, 2)) : Tensors();
    for (size_t i = 0; i < xs.size(); ++i) {
      const int64_t axis = axes_[i];
      Tensors parts{narrow(xs[i], axis, 0, 1)};
      if (later > 0) {
        Shape shape = even[i].shape();
        shape[axis] *= 2;
        parts.push_back(reshape(stack({narrow(odd[i], axis, 0, later), even[i]}, {.axis = axis + 1}), shape));
      }
      if (later < pairs) parts.push_back(narrow(odd[i], axis, later, 1));
      odd[i] = concat(parts, {.axis = axis});
    }
    return odd;
  }

 private:
  Tensors slices(Tensors xs, int64_t start, int64_t count, int64_t step) const {
    for (size_t i = 0; i < xs.size(); ++i) {
      Shape shape = xs[i].shape();
      shape[axes_[i]] = count;
      std::vector<ViewAxis> axes = same_axes(xs[i].ndim());
      axes[axes_[i]] = {axes_[i], start, step};
      xs[i] = view(xs[i], shape, axes);
    }
    return xs;
  }

  Tensors combined(const Tensors& earlier, const Tensors& later) const {
    Tensors results = combine_(earlier, later);
    if (results.size() != later.size()) {
      fail<ValueError>("associative_scan: xs has {} tensors, but the function returns {}.", later.size(),
                       results.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = autocast_to(results[i], later[i].dtype());
      if (results[i].shape() != later[i].shape()) {
        fail<ShapeError>(
            "associative_scan: tensor {} goes into the function as {} and comes out as {}. The function gets "
            "many elements at once, along axis {}, and must keep their shape.",
            i, shape_text(later[i].shape()), shape_text(results[i].shape()), axes_[i]);
      }
      if (results[i].dtype() != later[i].dtype()) {
        fail<TypeError>(
            "associative_scan: tensor {} goes into the function as {} and comes out as {}. Convert one with "
            "astype().",
            i, to_string(later[i].dtype()), to_string(results[i].dtype()));
      }
    }
    return results;
  }

  const Combine& combine_;
  std::vector<int64_t> axes_;
};

}  // namespace

Tensors associative_scan(const Combine& combine, Tensors xs, const AssociativeScanOptions& options) {
  if (xs.empty()) fail<ValueError>("associative_scan: xs holds no tensor.");
  std::vector<int64_t> axes;
  for (Tensor& x : xs) {
    axes.push_back(normalize_axis("associative_scan", options.axis, x.shape()));
    if (x.shape()[axes.back()] != xs[0].shape()[axes[0]]) {
      fail<ShapeError>("associative_scan: axis {} must have one size, but xs has the shapes {} and {}.",
                       options.axis, shape_text(xs[0].shape()), shape_text(x.shape()));
    }
    x = strengthened(x);
  }
  const auto in_order = [&](Tensors tensors) {
    for (size_t i = 0; options.reverse && i < tensors.size(); ++i)
      tensors[i] = flip(tensors[i], {.axis = axes[i]});
    return tensors;
  };
  return in_order(PairwiseScan(combine, axes)(in_order(std::move(xs))));
}

}  // namespace weft::detail
