// `weft cache`.
#include "weft/cache.hpp"

#include "commands.hpp"
#include "compiler/disk_cache.hpp"
#include "core/bytes.hpp"
#include "core/check.hpp"

namespace weft::cli {

void execute(const CacheArguments& arguments, const Console& console) {
  const std::string folder = compiler::cache_folder();
  if (folder.empty()) {
    console.out << "There is no cache, since none of WEFT_CACHE_DIR, XDG_CACHE_HOME and HOME is set.\n";
    return;
  }
  const auto [entries, bytes] = compiler::DiskCache(folder).contents();
  if (arguments.clear) cache::clear();
  console.out << fmt::format("{}: {}{} entries, {}\n", folder, arguments.clear ? "removed " : "", entries,
                             bytes_text(bytes));
}

}  // namespace weft::cli
