// `weft cache`.
#include "weft/cache.hpp"

#include "commands.hpp"
#include "core/bytes.hpp"
#include "core/check.hpp"
#include "runtime/disk_cache.hpp"

namespace weft::cli {

void execute(const CacheArguments& arguments, const Console& console) {
  const std::string folder = runtime::cache_folder();
  if (folder.empty()) {
    console.out << "There is no cache, since none of WEFT_CACHE_DIR, XDG_CACHE_HOME and HOME is set.\n";
    return;
  }
  const auto [entries, bytes] = runtime::DiskCache(folder).contents();
  if (arguments.clear) cache::clear();
  console.out << fmt::format("{}: {}{} entries, {}\n", folder, arguments.clear ? "removed " : "", entries,
                             bytes_text(bytes));
}

}  // namespace weft::cli
