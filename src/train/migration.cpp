#include "train/migration.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ops/host_values.hpp"

namespace weft::detail {

TensorDict migrate_from_format_1(const TensorDict& state, const std::vector<std::string>& names,
                                 int64_t accumulate) {
  TensorDict old = state, now;
  const auto rename = [&](const std::string& from, const std::string& to) {
    for (auto entry = old.lower_bound(from); entry != old.end() && entry->first.starts_with(from);) {
      now.emplace(to + entry->first.substr(from.size()), entry->second);
      entry = old.erase(entry);
    }
  };
  rename("trainer.epoch_sum.", "trainer.epoch_sum.rows.");

  // It had a sum for every parameter, weighted by rows, and then the rows.
  int64_t rows = 0;
  const auto saved_rows = old.find(fmt::format("trainer.accumulated.{}", names.size()));
  if (saved_rows != old.end() && type_of(saved_rows->second) == Type{int64, {}}) {
    rows = old.extract(saved_rows).mapped().item<int64_t>();
    if (rows > 0) now.emplace("trainer.accumulated.all.rows", host_scalar(static_cast<double>(rows)));
  }
  for (size_t i = 0; i < names.size(); ++i) {
    rename(fmt::format("optimizer.state.{}.", i), fmt::format("optimizer.state.{}.", names[i]));
    if (const auto own = old.extract(fmt::format("trainer.parameter.{}", i)))
      now.emplace(names[i], own.mapped());
    const auto sum = old.extract(fmt::format("trainer.accumulated.{}", i));
    if (sum && rows > 0) now.emplace("trainer.accumulated.rows." + names[i], sum.mapped());
  }

  if (const auto saved = old.find("trainer.progress");
      saved != old.end() && type_of(saved->second) == Type{int64, {9}}) {
    std::vector<int64_t> progress = saved->second.to_vector<int64_t>();
    const int64_t pending = rows > 0 ? std::max<int64_t>(progress[0] % accumulate, 1) : 0;
    progress.insert(progress.end(), {0, 0, 0, pending});
    saved->second = from_host(progress.data(), {int64, {std::ssize(progress)}}, {});
  }
  now.merge(old);
  return now;
}

}  // namespace weft::detail
