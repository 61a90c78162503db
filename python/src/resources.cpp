// Memory and the kernel cache.
#include "bind.hpp"
#include "weft/cache.hpp"
#include "weft/memory.hpp"

namespace weft::python {

void bind_resources(nb::module_& core) {
  using Three = nb::typed<nb::tuple, int64_t, int64_t, int64_t>;
  core.def("memory_stats", [](const std::string& device) -> Three {
    const memory::Stats stats = memory::stats(device);
    return nb::make_tuple(stats.in_use, stats.reserved, stats.peak);
  });
  def(core, "reset_peak", memory::reset_peak, "device"_a, "Sets the peak to what is in use now.");
  def(core, "trim", memory::trim, "device"_a,
      "Gives back the freed blocks, and the working memory of compiled functions that are not running.");
  def(core, "set_limit", memory::set_limit, "bytes"_a.none(), "device"_a,
      "From now on weft reserves at most this much, and raises MemoryError for more. None lifts the limit.");
  core.def("cache_stats", []() -> Three {
    const cache::Stats stats = cache::stats();
    return nb::make_tuple(stats.hits, stats.misses, stats.bytes);
  });
  core.def("clear_cache", cache::clear);
}

}  // namespace weft::python
