#include "backends/cuda/driver/kernels.hpp"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "core/check.hpp"
#include "core/counters.hpp"

namespace weft::cuda {

void KernelTable::add_missing(std::span<const gpu::Source> sources) {
  std::set<std::string_view> distinct;
  for (const gpu::Source& source : sources) {
    if (!entries_.contains(source.text)) distinct.insert(source.text);
  }
  const std::vector<std::string_view> texts(distinct.begin(), distinct.end());
  const std::vector<std::string> cubins = compiler_.compile(texts);
  for (size_t i = 0; i < texts.size(); ++i) {
    Entry entry{.text = std::make_shared<const std::string>(texts[i])};
    driver().load_module(&entry.module, cubins[i].data());
    driver().find_kernel(&entry.handle, entry.module, "weft_kernel");
    entries_.emplace(*entry.text, entry);
  }
}

void KernelTable::drop_unused() {
  const auto is_unused = [](const auto& item) { return item.second.text.use_count() == 1; };
  if (std::cmp_less_equal(std::ranges::count_if(entries_, is_unused), most_unused_)) return;
  // Launches of a program that is gone may still be queued.
  std::vector<Entry> unused;
  for (auto item = entries_.begin(); item != entries_.end();) {
    const bool goes = is_unused(*item);
    if (goes) unused.push_back(item->second);
    item = goes ? entries_.erase(item) : std::next(item);
  }
  ++counters().waits;
  driver().wait_for_stream(context_.stream());
  for (const Entry& entry : unused) driver().unload_module(entry.module);
}

std::vector<LoadedKernel> KernelTable::load(std::span<const gpu::Source> sources) {
  const std::lock_guard lock(mutex_);
  const Context::Scope scope(context_);
  add_missing(sources);
  std::vector<LoadedKernel> kernels;
  for (const gpu::Source& source : sources) {
    expect(source.blocks > 0 && source.blocks <= std::numeric_limits<int>::max(),
           "a kernel's blocks fit a grid");
    Entry& entry = entries_.at(source.text);
    if (source.shared_bytes > entry.allowed_shared_bytes) {
      driver().set_kernel_attribute(entry.handle, cu::max_dynamic_shared_bytes, source.shared_bytes);
      entry.allowed_shared_bytes = source.shared_bytes;
    }
    if (source.cluster > cu::portable_cluster)
      driver().set_kernel_attribute(entry.handle, cu::large_clusters, 1);
    kernels.push_back({.handle = entry.handle,
                       .text = entry.text,
                       .blocks = static_cast<unsigned>(source.blocks),
                       .threads = static_cast<unsigned>(source.threads),
                       .shared_bytes = static_cast<unsigned>(source.shared_bytes),
                       .scalars = source.scalars,
                       .maps = source.maps,
                       .reversible = source.reversible});
  }
  drop_unused();
  return kernels;
}

}  // namespace weft::cuda
