#include "data/loader.hpp"

#include <cstring>
#include <limits>
#include <numeric>

#include "backends/registry.hpp"
#include "core/check.hpp"
#include "core/number.hpp"
#include "data/fingerprint.hpp"
#include "data/mapped_rows.hpp"
#include "io/mapping.hpp"
#include "ops/gather.hpp"
#include "ops/host_values.hpp"
#include "ops/random_bits.hpp"
#include "tensor/apply.hpp"
#include "tensor/context.hpp"
#include "weft/random.hpp"

namespace weft {
namespace {

/// An epoch's key is this far from the last one's, so that near seeds share no shuffle.
constexpr uint64_t epoch_stride = 0xd1342543de82ef95;

/// How much of an epoch's order is held at a time, so that memory does not grow with the rows.
constexpr int64_t ordered_at_once = 1 << 16;

DType row_number_type(int64_t rows) { return rows <= std::numeric_limits<int32_t>::max() ? int32 : int64; }

std::vector<int64_t> numbers_in(detail::RowRange rows) {
  std::vector<int64_t> numbers(rows.count);
  std::iota(numbers.begin(), numbers.end(), rows.first);
  return numbers;
}

bool has_negative(const Tensor& array) {
  const std::shared_ptr<Buffer> buffer = detail::buffer_on(array, Device());
  const auto any_of = [&]<class T>(const T* first) {
    return std::any_of(first, first + array.size(), [](T value) { return value < 0; });
  };
  return array.dtype() == int32 ? any_of(reinterpret_cast<const int32_t*>(buffer->data()))
                                : any_of(reinterpret_cast<const int64_t*>(buffer->data()));
}

int64_t common_rows(const Tensors& arrays) {
  if (arrays.empty()) fail<ValueError>("Loader: it needs at least one array.");
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (detail::is_traced(arrays[i])) fail<ValueError>("Loader: make it outside the compiled function.");
    if (arrays[i].ndim() == 0) fail<ShapeError>("Loader: array {} is a scalar, so it has no rows.", i);
    if (arrays[i].shape()[0] != arrays[0].shape()[0]) {
      fail<ShapeError>(
          "Loader: the arrays must have equally many rows, but array 0 has shape {} and {} has {}. Rows of "
          "different lengths go in a Ragged.",
          shape_text(arrays[0].shape()), i, shape_text(arrays[i].shape()));
    }
  }
  return arrays[0].shape()[0];
}

}  // namespace

namespace detail {

Tensor copy_rows(const Tensor& array, RowRange rows) {
  Type type = type_of(array);
  if (io::is_mapped(array) && rows.count > 0) return take_mapped_rows(array, numbers_in(rows));
  if (rows.count == type.shape[0]) return array;
  type.shape[0] = rows.count;
  const int64_t bytes = type.bytes();
  Tensor part = allocate_tensor(type, placement_of(array));
  if (bytes > 0) {
    const std::byte* source = array.state().buffer->data() + rows.first * (bytes / rows.count);
    backend_for(array.device()).copy(part.state().buffer->data(), source, bytes);
  }
  return part;
}

bool LoaderState::is_streamed() const {
  return !ragged.empty() || std::ranges::any_of(arrays, io::is_mapped);
}

std::vector<TensorState> LoaderState::batch_types() const {
  std::vector<TensorState> batch;
  for (size_t i = 0; i < arrays.size(); ++i) {
    batch.push_back({type_of(arrays[i]), placement_of(arrays[i])});
    if (ragged.contains(i)) {
      Type& type = batch.back().type = type_of(ragged.at(i).values());
      type.shape[0] = ceil_div(type.shape[0], rows);
      type.shape.insert(type.shape.begin(), rows);
    }
    batch.back().type.shape[0] = rows_in(0);
  }
  return batch;
}

int64_t LoaderState::not_negative() {
  if (known_not_negative) return *known_not_negative;
  int64_t bits = 0;
  for (size_t i = 0; i < std::min<size_t>(arrays.size(), 63); ++i) {
    const Tensor& array = arrays[i];
    if (!is_integer(array.dtype()) || ragged.contains(i)) continue;
    const bool is_unsigned = kind_of(array.dtype()) == NumberKind::unsigned_integer;
    if (is_unsigned || (!io::is_mapped(array) && !is_composite(array.dtype()) && !has_negative(array)))
      bits |= int64_t{1} << i;
  }
  return known_not_negative.emplace(bits);
}

int64_t LoaderState::fingerprint() {
  if (known_fingerprint) return *known_fingerprint;
  Tensors all = arrays;
  for (const auto& [array, own] : ragged) all.push_back(own.values());
  return known_fingerprint.emplace(detail::fingerprint(all));
}

int64_t LoaderState::shuffle_seed() {
  if (!seed) {
    const EagerScope eager;
    seed = random::integers({}, 0, int64_t{1} << 62, {.device = Device()}).item<int64_t>();
  }
  return *seed;
}

Tensor shuffle_key(int64_t seed, int64_t epoch) {
  return host_scalar(static_cast<int64_t>(seed + epoch * epoch_stride));
}

Tensor shuffled_rows(const Tensor& key, int64_t rows, int64_t used_rows, int64_t epochs,
                     Placement placement) {
  TensorNest nest("Loader");
  const ir::Expr epoch = nest.loop(epochs), i = nest.loop(used_rows);
  const ir::Expr row = shuffled(nest.at(key, {}) + epoch * epoch_stride, i, rows);
  return nest.run({epoch, i}, row, {row_number_type(rows), {epochs * used_rows}}, placement);
}

Epoch::Epoch(LoaderState& loader, int64_t number, bool shuffle) : loader_(loader), number_(number) {
  if (shuffle) key_ = shuffle_key(loader.shuffle_seed(), number);
  for (const Tensor& array : loader.arrays) {
    if (io::is_mapped(array)) expect_order(array, shuffle);
  }
}

Tensor Epoch::order_of(RowRange places) {
  if (places.first < ordered_.first || places.first + places.count > ordered_.first + ordered_.count) {
    const int64_t count = std::min(std::max(ordered_at_once, loader_.options.batch_size), loader_.used_rows);
    const RowRange next{std::min(places.first, loader_.used_rows - count), count};
    const EagerScope eager;
    TensorNest nest("Loader");
    const ir::Expr i = nest.loop(count);
    const ir::Expr row = shuffled(nest.at(key_, {}), nest.at(host_scalar(next.first), {}) + i, loader_.rows);
    order_ =
        nest.run({i}, row, {row_number_type(loader_.rows), {count}}, Placement{loader_.arrays[0].device()});
    ordered_ = next;
  }
  return copy_rows(order_, {places.first - ordered_.first, places.count});
}

std::vector<int64_t> Epoch::rows_at(RowRange places) {
  return key_.defined() ? order_of(places).to_vector<int64_t>() : numbers_in(places);
}

// The rows of some batches are sorted and dealt out again, and those batches are shuffled. A short one stays
// last.
std::vector<int64_t> Epoch::grouped_rows(int64_t position) {
  const int64_t together = std::clamp<int64_t>(loader_.batches() / 4, 4, 64),
                first = position - position % together;
  if (first != first_group_) {
    std::vector<int64_t> rows;
    for (int64_t batch = first; batch < std::min(first + together, loader_.batches()); ++batch)
      std::ranges::copy(rows_at({batch * loader_.options.batch_size, loader_.rows_in(batch)}),
                        std::back_inserter(rows));
    std::ranges::stable_sort(rows, {},
                             [&](int64_t row) { return loader_.ragged.begin()->second.length(row); });
    groups_.clear();
    for (auto next = rows.begin(); next != rows.end(); next += std::ssize(groups_.back()))
      groups_.emplace_back(next, next + loader_.rows_in(first + std::ssize(groups_)));
    for (size_t left = rows.size() / loader_.options.batch_size; key_.defined() && left > 1; --left)
      groups_[left - 1].swap(groups_[ir::random_bits(key_.item<int64_t>(), ~(first + left)) % left]);
    first_group_ = first;
  }
  return groups_[position - first];
}

// Each process pads its part to the longest row of the whole batch.
Tensors Epoch::padded_batch(int64_t position, RowRange part) {
  const std::vector<int64_t> whole =
      loader_.options.group_by_length
          ? grouped_rows(position)
          : rows_at({position * loader_.options.batch_size, loader_.rows_in(position)});
  const std::vector<int64_t> rows(whole.begin() + part.first, whole.begin() + part.first + part.count);
  Tensors parts;
  for (const Tensor& array : loader_.arrays) {
    if (const auto found = loader_.ragged.find(parts.size()); found != loader_.ragged.end()) {
      int64_t width = 0;
      for (const int64_t row : whole) width = std::max(width, found->second.length(row));
      parts.push_back(found->second.padded(rows, width));
      continue;
    }
    parts.push_back(io::is_mapped(array) ? take_mapped_rows(array, rows)
                                         : gather_rows(array, positions_like(array, rows, {part.count})));
  }
  return parts;
}

Tensors Epoch::batch(int64_t position, RowRange part) {
  if (!loader_.ragged.empty()) return padded_batch(position, part);
  const RowRange places{position * loader_.options.batch_size + part.first, part.count};
  const Tensor rows = key_.defined() ? order_of(places) : Tensor();
  Tensors parts;
  parts.reserve(loader_.arrays.size());
  for (const Tensor& array : loader_.arrays) {
    parts.push_back(!rows.defined()        ? copy_rows(array, places)
                    : io::is_mapped(array) ? take_mapped_rows(array, rows.to_vector<int64_t>())
                                           : gather_rows(array, rows));
  }
  return parts;
}

}  // namespace detail

namespace data {

Loader::Loader(Tensors arrays, const LoaderOptions& options) {
  const int64_t rows = common_rows(arrays);
  if (options.batch_size < 1) {
    fail<ValueError>("Loader: batch_size must be positive, but it is {}.", options.batch_size);
  }
  if (options.group_by_length) fail<ValueError>("Loader: group_by_length needs an array that is Ragged.");
  if (rows == 0) fail<ValueError>("Loader: the arrays have no rows.");
  if (options.drop_last && rows < options.batch_size) {
    fail<ValueError>("Loader: with drop_last, {} rows fill no batch of {}.", rows, options.batch_size);
  }
  LoaderOptions kept = options;
  kept.batch_size = std::min(options.batch_size, rows);
  const int64_t used_rows = options.drop_last ? rows - rows % kept.batch_size : rows;
  state_ = std::make_shared<detail::LoaderState>(
      detail::LoaderState{std::move(arrays), kept, rows, used_rows, options.seed});
}

Loader Loader::padding(const std::vector<std::variant<Tensor, Ragged>>& arrays,
                       const LoaderOptions& options) {
  Tensors plain;
  std::map<size_t, Ragged> ragged;
  for (const auto& array : arrays) {
    const Ragged* rows = std::get_if<Ragged>(&array);
    if (rows != nullptr) ragged.emplace(plain.size(), *rows);
    plain.push_back(rows != nullptr ? rows->lengths() : std::get<Tensor>(array));
  }
  LoaderOptions ungrouped = options;
  ungrouped.group_by_length &= ragged.empty();
  Loader loader(std::move(plain), ungrouped);
  loader.state_->options.group_by_length = options.group_by_length;
  loader.state_->ragged = std::move(ragged);
  return loader;
}

const Tensors& Loader::arrays() const { return state_->arrays; }
const LoaderOptions& Loader::options() const { return state_->options; }
const detail::FormPointer& Loader::form() const { return state_->form; }
void Loader::set_form(detail::FormPointer form) const { state_->form = std::move(form); }
int64_t Loader::size() const { return state_->batches(); }

Pass Loader::pass() const {
  detail::Cursor& cursor = state_->cursor;
  detail::Epoch epoch(*state_, cursor.epoch + (cursor.batch > 0 ? 1 : 0), state_->options.shuffle);
  cursor = {epoch.number() + 1, 0};
  return [state = state_, epoch, next = int64_t{0}]() mutable -> std::optional<Tensors> {
    if (next == state->batches()) return std::nullopt;
    return epoch.batch(next++);
  };
}

}  // namespace data
}  // namespace weft
