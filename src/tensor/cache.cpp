#include "weft/cache.hpp"

#include "core/check.hpp"
#include "runtime/disk_cache.hpp"

namespace weft::cache {

using runtime::DiskCache;

Stats stats() {
  return {.hits = DiskCache::hits,
          .misses = DiskCache::misses,
          .bytes = DiskCache(runtime::cache_folder()).contents().bytes};
}

void clear() {
  const std::string folder = runtime::cache_folder();
  if (const int64_t left = DiskCache(folder).clear().entries; left > 0)
    fail<IoError>(R"({} entries of the cache in "{}" could not be removed. Check the folder's permissions.)",
                  left, folder);
}

}  // namespace weft::cache
