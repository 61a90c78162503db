#include "weft/cache.hpp"

#include "compiler/disk_cache.hpp"
#include "core/check.hpp"

namespace weft::cache {

using compiler::DiskCache;

Stats stats() {
  return {.hits = DiskCache::hits,
          .misses = DiskCache::misses,
          .bytes = DiskCache(compiler::cache_folder()).contents().bytes};
}

void clear() {
  const std::string folder = compiler::cache_folder();
  if (const int64_t left = DiskCache(folder).clear().entries; left > 0)
    fail<IoError>(R"({} entries of the cache in "{}" could not be removed. Check the folder's permissions.)",
                  left, folder);
}

}  // namespace weft::cache
