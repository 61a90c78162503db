#include "train/averaging.hpp"

#include <array>

#include "compiler/exchanges.hpp"
#include "nn/module_state.hpp"
#include "tensor/call.hpp"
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
  const auto exchange = [&](const char* name, int64_t bucket,
                            const std::function<Tensors(const Tensors&)>& alone) {
    Tensors inputs;
    for (const size_t i : buckets[bucket]) inputs.push_back(arrays[i]);
    if (token.defined()) inputs.push_back(token);
    return call({name, {bucket, std::ssize(buckets[bucket])}, alone}, inputs);
  };
  for (int64_t bucket = 0; bucket < std::ssize(buckets); ++bucket) {
    token = exchange(compiler::all_reduce_start, bucket,
                     [](const Tensors& /*inputs*/) { return Tensors{zeros({})}; })[0];
  }
  for (int64_t bucket = 0; bucket < std::ssize(buckets); ++bucket) {
    const Tensors sums = exchange(compiler::all_reduce_finish, bucket, [](const Tensors& inputs) {
      return Tensors(inputs.begin(), inputs.end() - 1);
    });
    for (size_t i = 0; i < sums.size(); ++i) arrays[buckets[bucket][i]] = sums[i];
  }
}

}  // namespace

Averaging::Averaging(const Team& team, const nn::Module& model, const Tensors& share, int64_t rows)
    : team_(team), weight_(team.weight_of(share, rows)) {
  if (!team.exchanges()) return;
  shift_random_state(team.rank());
  for (const auto& [name, variable] : state_variables(model)) {
    if (is_floating(variable.dtype())) before_.emplace_back(variable, variable.value().state().value);
  }
}

void Averaging::finish(TensorDict& values, std::span<Tensor> gradients) const {
  if (!team_.exchanges()) return;
  shift_random_state(-team_.rank());
  std::vector<std::pair<Variable, Tensor>> assigned;
  for (const auto& [variable, value] : before_) {
    if (variable.value().state().value != value) assigned.emplace_back(variable, variable.value());
  }

  std::vector<Tensor*> places;
  for (auto& [name, value] : values) places.push_back(&value);
  for (auto& [variable, value] : assigned) places.push_back(&value);
  // The backward pass reaches the last layers first.
  for (size_t i = gradients.size(); i-- > 0;) places.push_back(&gradients[i]);

  Tensors terms;
  for (const Tensor* place : places)
    terms.push_back(astype(*place, place->dtype() == float64 ? float64 : float32) * weight_);
  sum_over_processes(terms);
  for (size_t i = 0; i < places.size(); ++i) {
    *places[i] = is_floating(places[i]->dtype()) ? astype(terms[i], places[i]->dtype()) : terms[i];
  }
  for (const auto& [variable, value] : assigned) variable.assign(value);
}

}  // namespace weft::detail
