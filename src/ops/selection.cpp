#include "ops/selection.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/counting.hpp"
#include "ops/gather.hpp"

namespace weft::detail {
namespace {

const Tensor* tensor_in(const Index& index) { return std::get_if<Tensor>(&index.value()); }

template <class T>
bool is(const Index& index) {
  return std::holds_alternative<T>(index.value());
}

/// How many axes of the source it stands for; for an ellipsis, none yet.
int64_t axes_taken(const Index& index) {
  if (const Tensor* tensor = tensor_in(index)) return tensor->dtype() == bool_ ? tensor->ndim() : 1;
  return is<int64_t>(index) || is<Slice>(index) ? 1 : 0;
}

/// Takes the indices one at a time, from the left.
class Resolver {
 public:
  Resolver(std::string_view function, const Shape& source)
      : function_(function), selection_{.source = source} {}

  int64_t next_axis() const { return std::ssize(selection_.axes); }
  int64_t result_rank() const { return std::ssize(selection_.shape); }

  void add_new_axis() { selection_.shape.push_back(1); }

  void add_number(int64_t position) {
    const int64_t size = selection_.source[next_axis()];
    if (position < -size || position >= size) {
      fail<IndexError>("{}: {} is out of range for axis {} of the shape {}.", function_, position,
                       next_axis(), shape_text(selection_.source));
    }
    add_axis({.start = position < 0 ? position + size : position});
  }

  void add_slice(const Slice& slice) {
    if (slice.step == 0) fail<ValueError>("{}: a slice's step must not be zero.", function_);
    const int64_t size = selection_.source[next_axis()];
    const int64_t step = std::clamp(slice.step, -size - 1, size + 1);
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = low + size;
    const auto bound = [&](std::optional<int64_t> given, int64_t open) {
      return given ? std::clamp(*given < 0 ? *given + size : *given, low, high) : open;
    };
    const int64_t start = bound(slice.start, step > 0 ? low : high);
    const int64_t stop = bound(slice.stop, step > 0 ? high : low);
    const int64_t length =
        ceil_div(std::max<int64_t>(step > 0 ? stop - start : start - stop, 0), std::abs(step));
    add_axis({result_rank(), start, step});
    selection_.shape.push_back(length);
  }

  void add_positions(const Tensor& positions) {
    check_integer(function_, "a tensor of positions", positions);
    picked_ = broadcast_shapes(function_, picked_, positions.shape());
    add_axis({}, positions);
  }

  void add_mask(const Tensor& mask) {
    const auto fits = [](int64_t size, int64_t axis) { return size == axis || size == 0; };
    if (!std::equal(mask.shape().begin(), mask.shape().end(), selection_.source.begin() + next_axis(),
                    fits)) {
      fail<IndexError>("{}: a mask of the shape {} does not match the shape {} from axis {} on.", function_,
                       shape_text(mask.shape()), shape_text(selection_.source), next_axis());
    }
    if (mask.ndim() == 0) {
      picked_ = broadcast_shapes(function_, picked_, values_for_shape(function_, mask));
      return;
    }
    for (const Tensor& positions : nonzero_positions(function_, mask)) add_positions(positions);
  }

  /// Gives the axes that the positions span their place in the result.
  Selection finish(int64_t place) {
    const int64_t count = std::ssize(picked_);
    selection_.shape.insert(selection_.shape.begin() + place, picked_.begin(), picked_.end());
    selection_.positions_end = place + count;
    for (int64_t axis = 0; axis < next_axis(); ++axis) {
      if (selection_.axes[axis].axis >= place) selection_.axes[axis].axis += count;
      if (selection_.positions[axis].defined()) check_can_pick(function_, selection_.source, axis, picked_);
    }
    return std::move(selection_);
  }

 private:
  void add_axis(ViewAxis axis, const Tensor& positions = {}) {
    selection_.axes.push_back(axis);
    selection_.positions.push_back(positions);
  }

  std::string_view function_;
  Selection selection_;
  Shape picked_;
};

}  // namespace

bool Selection::has_positions() const { return std::ranges::any_of(positions, &Tensor::defined); }

ir::Exprs Selection::subscripts(TensorNest& nest, const ir::Exprs& indices) const {
  ir::Exprs result;
  for (size_t axis = 0; axis < source.size(); ++axis) {
    if (positions[axis].defined()) {
      const ir::Exprs place(indices.begin(), indices.begin() + positions_end);
      ir::Expr given = nest.broadcast_at(positions[axis], place);
      if (is_counting(positions[axis])) {
        const Shape& extents = positions[axis].shape();
        const ir::Exprs own = broadcast_subscripts(extents, place);
        given = nest.integer(0);
        for (size_t i = 0; i < own.size(); ++i) given = given * extents[i] + own[i];
      }
      result.push_back(ir::apply(ir::Op::check_index, cast(given, int64), nest.integer(source[axis])));
    } else {
      result.push_back(axes[axis].subscript(nest, indices));
    }
  }
  return result;
}

Selection resolve_indices(std::string_view function, const Shape& source, const std::vector<Index>& indices) {
  int64_t taken = 0;
  for (const Index& index : indices) taken += axes_taken(index);
  if (taken > std::ssize(source)) {
    fail<IndexError>("{}: {} indices are too many for the shape {}.", function, taken, shape_text(source));
  }
  if (std::ranges::count_if(indices, is<Ellipsis>) > 1)
    fail<IndexError>("{}: only one ellipsis is allowed.", function);

  Resolver resolver(function, source);
  // The axes of the positions replace the indices that pick (tensors and numbers) if those are all
  // neighbours, and otherwise come first.
  int64_t place = 0;
  int runs = 0;
  bool picking = false;
  for (const Index& index : indices) {
    const Tensor* tensor = tensor_in(index);
    const bool picks = tensor != nullptr || is<int64_t>(index);
    if (picks && !picking) place = ++runs == 1 ? resolver.result_rank() : 0;
    picking = picks;
    if (tensor != nullptr) {
      tensor->dtype() == bool_ ? resolver.add_mask(*tensor) : resolver.add_positions(*tensor);
    } else if (picks) {
      resolver.add_number(std::get<int64_t>(index.value()));
    } else if (is<Slice>(index)) {
      resolver.add_slice(std::get<Slice>(index.value()));
    } else if (is<NewAxis>(index)) {
      resolver.add_new_axis();
    } else {
      for (int64_t axis = taken; axis < std::ssize(source); ++axis) resolver.add_slice({});
    }
  }
  while (resolver.next_axis() < std::ssize(source)) resolver.add_slice({});
  return resolver.finish(place);
}

void check_can_pick(std::string_view function, const Shape& source, int64_t axis, const Shape& positions) {
  if (source[axis] > 0 || element_count(positions) == 0) return;
  fail<IndexError>("{}: every position is out of range for axis {} of the shape {}.", function, axis,
                   shape_text(source));
}

}  // namespace weft::detail
