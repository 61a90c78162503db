// Operators that read or write at positions that come from data.
#include <algorithm>

#include "onnx/operators/step.hpp"
#include "tensor/context.hpp"

namespace weft::onnx {
namespace {

/// One fixed position is a view, whose gradient needs no scatter.
Tensor gathered(const Step& s) {
  if (!s.is_number(1)) return take(s[0], s[1], {s.axis(0)});
  std::vector<Index> indices(s.axis(0), all);
  indices.emplace_back(s.integer_at(1));
  return subscript(s[0], indices);
}

/// The subscripts of the elements that `positions` picks along an axis.
std::vector<Index> element_subscripts(const Tensor& positions, int64_t axis) {
  std::vector<Index> indices;
  for (int64_t each = 0; each < positions.ndim(); ++each)
    indices.emplace_back(each == axis ? positions
                                      : along(arange(positions.shape()[each]), each, positions.ndim()));
  return indices;
}

/// The last axis of `positions` holds subscripts, which follow those of the shared leading axes.
std::vector<Index> tuple_subscripts(const Tensor& positions, int64_t batch_axes) {
  require(batch_axes >= 0 && batch_axes < positions.ndim(), "the indices have too few axes.");
  require(positions.shape().back() <= most_axes, "the indices name too many axes.");
  std::vector<Index> indices;
  for (int64_t axis = 0; axis < batch_axes; ++axis)
    indices.emplace_back(along(arange(positions.shape()[axis]), axis, positions.ndim() - 1));
  for (const Tensor& part : unstack(positions, {-1})) indices.emplace_back(part);
  return indices;
}

Tensor scattered(const Step& s, std::vector<Index> indices) {
  const IndexedUpdate place(s[0], std::move(indices));
  const std::string reduction = s.choice("reduction", {"none", "add", "max", "min"});
  if (reduction == "none") return place.set(s[2]);
  return reduction == "add" ? place.add(s[2]) : reduction == "max" ? place.max(s[2]) : place.min(s[2]);
}

Tensor scattered_elements(const Step& s) {
  const Tensor &positions = s.ranked(1, s[0].ndim(), s[0].ndim()), &column = s.unexpanded(1);
  const int64_t axis = s.axis(0), count = positions.shape()[axis];
  Shape whole = s[0].shape(), narrow(whole.size(), 1);
  whole[axis] = narrow[axis] = count;
  if (column.shape() != narrow || positions.shape() != whole)
    return scattered(s, element_subscripts(positions, axis));
  std::vector<Index> indices(axis, all);
  indices.emplace_back(reshape(column, {count}));
  return scattered(s, std::move(indices));
}

Tensor cache_update(const Step& s) {
  const int64_t axis = s.axis(-2), rank = s[0].ndim(), size = s[0].shape()[axis];
  const int64_t length = s.ranked(1, rank, rank).shape()[axis];
  require(axis > 0, "the first axis is the batch.");
  Tensor place = along(arange(size), axis, rank);
  if (s.has(2)) place = place - along(s[2], 0, rank);
  if (s.choice("mode", {"linear", "circular"}) == "circular") place = place % size;
  const Tensor source = broadcast_to(clip(place, 0, length - 1), s[0].shape());
  return length == 0 ? s[0]
                     : where((place >= 0) & (place < length), take_along_axis(s[1], source, {axis}), s[0]);
}

Tensor one_hot_of(const Step& s) {
  const int64_t depth = s.integer_at(1), rank = s[0].ndim() + 1,
                axis = axis_among(s.integer("axis", -1), rank);
  const Tensor given = expand_dims(astype(s[0], int64), {axis});
  return where(where(given < 0, given + depth, given) == along(arange(depth), axis, rank), s[2](1), s[2](0));
}

Tensor reversed_sequences(const Step& s) {
  const int64_t rank = s.ranked(0, 2).ndim(), time = axis_among(s.integer("time_axis", 0), rank);
  const Tensor steps = along(arange(s[0].shape()[time]), time, rank);
  const Tensor lengths = along(s[1], axis_among(s.integer("batch_axis", 1), rank), rank);
  const Tensor source = where(steps < lengths, lengths - 1 - steps, steps);
  return take_along_axis(s[0], broadcast_to(source, s[0].shape()), {time});
}

Tensors largest(const Step& s) {
  const int64_t axis = s.axis(-1), k = s.has(1) ? s.integer_at(1) : s.integer("k");
  require(k >= 0 && k <= s[0].shape()[axis], "it asks for more elements than there are.");
  const Tensor positions = cut(argsort(s[0], {axis, s.flag("largest", true)}), axis, 0, k);
  return {take_along_axis(s[0], positions, {axis}), positions};
}

Tensor nonzero_of(const Step& s) {
  const Tensor data = s.data_at(0);
  const detail::EagerScope now;
  return stack(nonzero(data.ndim() == 0 ? reshape(data, {1}) : data));
}

Tensor compressed(const Step& s) {
  const Ints keeps = s.data_at(1).to_vector<int64_t>();
  Ints kept;
  for (int64_t i = 0; i < std::ssize(keeps); ++i) {
    if (keeps[i] != 0) kept.push_back(i);
  }
  const Tensor positions = table(kept, {std::ssize(kept)});
  return s.has("axis") ? take(s[0], positions, {s.axis(0)}) : take(reshape(s[0], {s[0].size()}), positions);
}

Tensors distinct(const Step& s) {
  const Tensor data = s.data_at(0);
  const int64_t axis = s.has("axis") ? s.axis(0) : 0;
  const auto as_rows = [&](const Tensor& x) { return s.has("axis") ? x : reshape(x, {x.size()}); };
  Ints firsts, inverse, counts;
  {
    const detail::EagerScope now;
    const Tensor rows = moveaxis(as_rows(data), axis, 0);
    // Ranks keep the order of elements of any type.
    const Ints ranks = unique_inverse(rows).inverse_indices.to_vector<int64_t>();
    const int64_t count = rows.shape()[0], width = count == 0 ? 0 : rows.size() / count;
    std::map<Ints, Ints> places;
    for (int64_t i = 0; i < count; ++i)
      places[{ranks.begin() + i * width, ranks.begin() + (i + 1) * width}].push_back(i);
    std::vector<Ints> groups;
    for (const auto& [row, group] : places) groups.push_back(group);
    if (!s.flag("sorted", true)) std::ranges::sort(groups);
    inverse.resize(count);
    for (const Ints& group : groups) {
      for (const int64_t place : group) inverse[place] = std::ssize(firsts);
      firsts.push_back(group[0]);
      counts.push_back(std::ssize(group));
    }
  }
  const auto vector = [](const Ints& values) { return table(values, {std::ssize(values)}); };
  return {take(as_rows(s[0]), vector(firsts), {axis}), vector(firsts), vector(inverse), vector(counts)};
}

}  // namespace

Operators indexing_operators() {
  using S = const Step&;
  return {
      {"Compress", "axis", compressed},
      {"Gather", "axis", gathered},
      {"GatherElements", "axis",
       [](S s) {
         return subscript(s[0], element_subscripts(s.ranked(1, s[0].ndim(), s[0].ndim()), s.axis(0)));
       }},
      {"GatherND", "batch_dims",
       [](S s) { return subscript(s[0], tuple_subscripts(s[1], s.integer("batch_dims", 0))); }},
      {"NonZero", "", nonzero_of},
      {"OneHot", "axis", one_hot_of, "12"},
      {"ReverseSequence", "batch_axis time_axis", reversed_sequences},
      {"Scatter", "axis", scattered_elements},
      {"ScatterElements", "axis reduction", scattered_elements},
      {"ScatterND", "reduction", [](S s) { return scattered(s, tuple_subscripts(s[1], 0)); }},
      {"TensorScatter", "axis mode", cache_update},
      {"TopK", "axis k largest sorted", largest, "1"},
      {"Unique", "axis sorted", distinct},
  };
}

}  // namespace weft::onnx
