#include "train/data_parallel.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "data/fingerprint.hpp"
#include "distributed/group.hpp"
#include "weft/distributed.hpp"
#include "weft/indexing.hpp"

namespace weft {

int distributed::rank() { return detail::DataParallel(true).rank(); }
int distributed::size() { return detail::DataParallel(true).size(); }

namespace detail {

int64_t batch_rows(const Tensors& batch) {
  for (const Tensor& part : batch) {
    if (part.ndim() > 0) return part.shape()[0];
  }
  return 1;
}

DataParallel::DataParallel(bool distributed) : group_(distributed ? group::launched() : nullptr) {}

int DataParallel::rank() const { return exchanges() ? group_->rank() : 0; }
int DataParallel::size() const { return exchanges() ? group_->size() : 1; }

RowRange DataParallel::share_of(int64_t rows) const {
  if (rank() >= rows) return {0, std::min<int64_t>(rows, 1)};
  const int64_t each = rows / size(), spare = rows % size();
  return {rank() * each + std::min<int64_t>(rank(), spare), each + (rank() < spare ? 1 : 0)};
}

double DataParallel::weight_of(const Tensors& share, int64_t rows) const {
  const bool has_rows =
      rows > 0 && std::ranges::any_of(share, [](const Tensor& part) { return part.ndim() > 0; });
  if (!has_rows) return 1.0 / size();
  return rank() >= rows ? 0 : static_cast<double>(share_of(rows).count) / static_cast<double>(rows);
}

void DataParallel::keep_share(Tensors& batch) const {
  if (size() == 1) return;
  const int64_t rows = batch_rows(batch);
  const RowRange share = share_of(rows);
  for (Tensor& part : batch) {
    if (part.ndim() == 0 || part.shape()[0] != rows) continue;
    part = is_traced(part) ? part(slice(share.first, share.first + share.count)) : copy_rows(part, share);
  }
}

Device DataParallel::device_named(const std::string& name) const {
  return name.find(':') == std::string::npos ? own_card(name) : Device(name);
}

Device DataParallel::own_card(Device first) const {
  if (size() == 1 || first.kind() == Device::Kind::cpu) return first;
  std::vector<Device> cards = devices();
  std::erase_if(cards, [&](Device device) { return device.kind() != first.kind(); });
  return cards.empty() ? first : cards[group_->local_rank() % cards.size()];
}

int64_t DataParallel::least(int64_t value) const {
  return exchanges() ? std::ranges::min(group_->gather({&value, 1})) : value;
}

int64_t DataParallel::of_first(int64_t value) const {
  return exchanges() ? group_->gather({&value, 1})[0] : value;
}

void DataParallel::copy_from_first(HostArray& array) const {
  if (exchanges()) group_->broadcast(array.bytes.data(), std::ssize(array.bytes));
}

void DataParallel::check_same_data(int64_t fingerprint) const {
  check_same(
      "data: each is given every batch whole, and takes its own share of the rows. Do not split or shuffle "
      "the "
      "data by rank",
      {fingerprint});
}

void DataParallel::check_same_batch(const Tensors& batch, int64_t step) const {
  if (size() > 1) check_same_data(fingerprint(batch, (step & (step - 1)) == 0));
}

void DataParallel::check_same(std::string_view what, std::initializer_list<int64_t> values) const {
  if (!exchanges()) return;
  const std::vector<int64_t> all = group_->gather({values.begin(), values.size()});
  for (size_t at = values.size(); at < all.size(); ++at) {
    if (all[at] == all[at % values.size()]) continue;
    fail<ValueError>("Trainer: processes 0 and {} differ, but every process must have the same {}.",
                     at / values.size(), what);
  }
}

}  // namespace detail
}  // namespace weft
