#include "runtime/disk_cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <vector>

#include "core/environment.hpp"
#include "core/hash.hpp"

namespace weft::runtime {
namespace {

namespace fs = std::filesystem;

// Entries and their unfinished copies start with this. No other file in the folder is ever removed.
constexpr std::string_view name_prefix = "weft-entry-";

// An entry is this line, the key and the value.
std::string header(std::string_view key, std::string_view value) {
  const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(value.data()), value.size());
  return fmt::format("weft cache 1 {:016x} {:016x} {:08x}\n", key.size(), value.size(), checksum);
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// Entries are code that we will run.
bool is_trusted(const struct stat& status) {
  const bool ours = status.st_uid == geteuid() || status.st_uid == 0;
  return S_ISREG(status.st_mode) && ours && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

struct CacheFile {
  fs::file_time_type used;
  int64_t bytes;
  fs::path path;
};

std::vector<CacheFile> files_in(const std::string& folder) {
  std::vector<CacheFile> files;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (!at->path().filename().string().starts_with(name_prefix)) continue;
    std::error_code gone;
    const auto bytes = static_cast<int64_t>(at->file_size(gone));
    if (!gone) files.push_back({at->last_write_time(gone), bytes, at->path()});
  }
  return files;
}

void make_private_folder(const fs::path& folder) {
  fs::path reached;
  for (const fs::path& part : folder) mkdir((reached /= part).c_str(), S_IRWXU);
}

}  // namespace

DiskCache::DiskCache(std::string folder, int64_t limit_bytes)
    : folder_(std::move(folder)), limit_(limit_bytes) {}

std::string DiskCache::path_of(std::string_view key) const {
  Hasher hasher;
  for (const char letter : key) hasher.add(static_cast<unsigned char>(letter));
  return fmt::format("{}/{}{:016x}", folder_, name_prefix, hasher.value());
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  std::optional<std::string> value = read(key);
  ++(value ? hits : misses);
  return value;
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const File file(std::fopen(path_of(key).c_str(), "rbe"));
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) return std::nullopt;
  if (!is_trusted(status) || status.st_size > limit_) return std::nullopt;

  std::string entry(status.st_size, '\0');
  const size_t value_start = header({}, {}).size() + key.size();
  if (std::fread(entry.data(), 1, entry.size(), file.get()) < value_start) return std::nullopt;
  std::string value = entry.substr(value_start);
  if (!entry.starts_with(header(key, value).append(key))) return std::nullopt;
  futimens(fileno(file.get()), nullptr);  // `trim` goes by this time
  return value;
}

void DiskCache::store(std::string_view key, std::string_view value) {
  const std::string entry = header(key, value).append(key).append(value);
  if (folder_.empty() || std::ssize(entry) > limit_) return;
  make_private_folder(folder_);

  const std::string path = path_of(key);
  std::string unfinished = path + ".XXXXXX";
  const int descriptor = mkostemp(unfinished.data(), O_CLOEXEC);
  if (descriptor < 0) return;
  // There is no need to sync: the checksum catches an entry that a power cut has torn.
  const bool whole = write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
  if (close(descriptor) != 0 || !whole || std::rename(unfinished.c_str(), path.c_str()) != 0) {
    unlink(unfinished.c_str());
    return;
  }
  bytes_until_trim_ -= std::ssize(entry);
  if (bytes_until_trim_ < 0) trim();
}

DiskCache::Contents DiskCache::contents() const {
  Contents found;
  for (const CacheFile& file : files_in(folder_)) found = {found.entries + 1, found.bytes + file.bytes};
  return found;
}

DiskCache::Contents DiskCache::clear() const {
  Contents left;
  for (const CacheFile& file : files_in(folder_)) {
    std::error_code error;
    fs::remove(file.path, error);
    if (error) left = {left.entries + 1, left.bytes + file.bytes};
  }
  return left;
}

void DiskCache::trim() {
  std::vector<CacheFile> entries = files_in(folder_);
  std::ranges::sort(entries, std::greater(), &CacheFile::used);
  std::error_code error;

  // Listing the folder is slow, so leave room for many more entries.
  const int64_t room = limit_ / 8;
  int64_t total = 0;
  for (const CacheFile& entry : entries) {
    total += entry.bytes;
    if (total > limit_ - room) fs::remove(entry.path, error);
  }
  bytes_until_trim_ = room;
}

std::string cache_folder() {
  if (std::string chosen = environment("WEFT_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string base = environment("XDG_CACHE_HOME"); base.starts_with('/')) return base + "/weft";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/weft";
}

}  // namespace weft::runtime
