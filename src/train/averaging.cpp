#include "train/averaging.hpp"

#include <array>

#include "tensor/call.hpp"
#include "tensor/pairs.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/random.hpp"

namespace weft::detail {
namespace {

/// Large enough that a message's latency does not count, and small enough that the last one is soon done.
constexpr int64_t bucket_bytes = 4 << 20;

/// Moves the seed and leaves the count of draws.
void shift_random_state(int64_t ranks) {
  if (ranks == 0) return;
  const std::array<int64_t, 2> shift{static_cast<int64_t>(ranks * uint64_t{0xd1342543de82ef95}), 0};
  random::state().assign(random::state() + from_host(shift.data(), {int64, {2}}, {}));
}

/// Positions in `arrays`, in their order. A bucket has one type.
std::vector<std::vector<size_t>> fill_buckets(const Tensors& arrays) {
  std::vector<std::vector<size_t>> buckets;
  for (const DType dtype : {float32, float64}) {
    int64_t bytes = bucket_bytes;
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].dtype() != dtype || arrays[i].size() == 0) continue;
      if (bytes >= bucket_bytes) {
        buckets.emplace_back();
        bytes = 0;
      }
      buckets.back().push_back(i);
      bytes += type_of(arrays[i]).bytes();
    }
  }
  return buckets;
}

/// The arrays come in the order in which they will be ready, as far as that is known.
void sum_over_processes(Tensors& arrays) {
  const std::vector<std::vector<size_t>> buckets = fill_buckets(arrays);
  Tensor token;
  const auto exchange = [&](bool is_start, int64_t bucket,
                            const std::function<Tensors(const Tensors&)>& alone) {
    Tensors inputs;
    for (const size_t i : buckets[bucket]) inputs.push_back(arrays[i]);
    if (token.defined()) inputs.push_back(token);
    return call({ir::calls::Collective{bucket, std::ssize(buckets[bucket]), is_start}, alone}, inputs);
  };
  for (int64_t bucket = 0; bucket < std::ssize(buckets); ++bucket) {
    token =
        exchange(/*is_start=*/true, bucket, [](const Tensors& /*inputs*/) { return Tensors{zeros({})}; })[0];
  }
  for (int64_t bucket = 0; bucket < std::ssize(buckets); ++bucket) {
    const Tensors sums = exchange(/*is_start=*/false, bucket, [](const Tensors& inputs) {
      return Tensors(inputs.begin(), inputs.end() - 1);
    });
    for (size_t i = 0; i < sums.size(); ++i) arrays[buckets[bucket][i]] = sums[i];
  }
}

}  // namespace

Averaging::Averaging(const DataParallel& parallel, const Tensors& share, int64_t rows)
    : parallel_(parallel), weight_(parallel.weight_of(share, rows)) {
  if (parallel.exchanges()) shift_random_state(parallel.rank());
}

void Averaging::finish(Measured& measured, const std::vector<std::pair<Variable, Tensor>>& assigned) const {
  if (!parallel_.exchanges()) return;
  shift_random_state(-parallel_.rank());
  // A process without a share of its own has repeated another's row.
  const double own = weight_ > 0 ? 1 : 0;
  struct Place {
    Tensor* value;
    double weight;
    const Tensor* count = nullptr;  // what it is a mean of, unless that is the rows
  };
  std::vector<Place> places;
  const auto place_in = [&](const std::string& key, const Term& term, Tensor& value) {
    places.push_back(
        {&value, key == rows_term ? weight_ : own, term.count.defined() ? &term.count : nullptr});
  };
  for (auto& [name, terms] : measured) {
    for (auto& [key, term] : terms) {
      if (term.count.defined()) places.push_back({&term.count, own});
      place_in(key, term, term.value);
    }
  }
  std::vector<std::pair<Variable, Tensor>> averaged;
  for (const auto& [variable, before] : assigned) {
    if (is_floating(variable.dtype())) averaged.emplace_back(variable, variable.value());
  }
  for (auto& [variable, value] : averaged) places.push_back({&value, weight_});
  // The backward pass reaches the last layers first.
  for (auto& [key, term] : measured.at("loss")) {
    for (size_t i = term.gradients.size(); i-- > 0;) {
      if (term.gradients[i].defined()) place_in(key, term, term.gradients[i]);
    }
  }

  // Counts travel in the loss's type, so that they need no message of their own.
  const DType count_type = measured.at("loss").begin()->second.value.dtype() == float64 ? float64 : float32;
  Tensors sums;
  for (size_t i = 0; i < places.size(); ++i) {
    const auto& [value, weight, count] = places[i];
    const bool is_count = i + 1 < places.size() && places[i + 1].count == value;
    const Tensor own = in_pairs(*value);
    const Tensor wide = astype(own, is_count ? count_type : own.dtype() == float64 ? float64 : float32);
    sums.push_back(count != nullptr ? times_count(wide, *count * weight) : wide * weight);
  }
  sum_over_processes(sums);
  // Each count comes before what it divides.
  for (size_t i = 0; i < places.size(); ++i) {
    const auto& [value, weight, count] = places[i];
    const Tensor whole = out_of_pairs(count != nullptr ? over_count(sums[i], *count) : sums[i], *value);
    *value = is_floating(value->dtype()) ? astype(whole, value->dtype()) : whole;
  }
  for (const auto& [variable, value] : averaged) variable.assign(value);
}

}  // namespace weft::detail
