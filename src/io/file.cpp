#include "io/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/bytes.hpp"
#include "core/check.hpp"
#include "core/host_memory.hpp"

namespace weft::io {
namespace {

// macOS refuses to move 2 GiB or more in one call.
constexpr size_t max_transfer = size_t{1} << 30;

[[noreturn]] void system_failure(std::string_view action, const std::string& path, int code = errno) {
  fail<IoError>("cannot {} \"{}\": {}.", action, path, std::generic_category().message(code));
}

template <class Call>
auto retry_interrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// On macOS, fsync leaves the bytes in the drive's cache. Not every file system can do more.
int sync_to_disk(int descriptor) {
#ifdef F_FULLFSYNC
  if (::fcntl(descriptor, F_FULLFSYNC) == 0) return 0;
#endif
  return ::fsync(descriptor);
}

// Makes a rename durable. Some file systems cannot, and the file is whole either way.
void sync_folder(const std::string& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  sync_to_disk(descriptor);
  ::close(descriptor);
}

// A file without a name leaves nothing behind if the process is killed. -1 where the system has none.
int open_unnamed([[maybe_unused]] const std::string& folder, [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  if (exists("/proc/self/fd")) return ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
#endif
  return -1;
}

// Tries names beside `target` until `create` does not say that one exists. Empty if it fails otherwise.
template <class Create>
std::string temporary_beside(const std::string& target, const Create& create) {
  static std::atomic<uint64_t> serial = 0;
  while (true) {
    std::string name = fmt::format("{}.weft-{}-{}.tmp", folder_of(target), ::getpid(), serial++);
    if (create(name.c_str()) >= 0) return name;
    if (errno != EEXIST) return "";
  }
}

}  // namespace

bool has_extension(std::string_view path, std::string_view extension) {
  if (path.size() < extension.size()) return false;
  return ::strncasecmp(&path[path.size() - extension.size()], &extension[0], extension.size()) == 0;
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

bool is_folder(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_regular_file(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::vector<std::string> list_folder(const std::string& folder) {
  const auto close = [](DIR* listing) { ::closedir(listing); };
  const std::unique_ptr<DIR, decltype(close)> listing(::opendir(folder.c_str()));
  if (!listing) system_failure("list", folder);
  std::vector<std::string> names;
  while (const dirent* entry = ::readdir(listing.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names);
  return names;
}

std::string join_path(const std::string& folder, const std::string& name) {
  return folder + (folder.empty() || folder.ends_with('/') ? "" : "/") + name;
}

bool same_file(const std::string& first, const std::string& second) {
  struct stat a{}, b{};
  return ::stat(first.c_str(), &a) == 0 && ::stat(second.c_str(), &b) == 0 && S_ISREG(a.st_mode) &&
         a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

void damaged(const std::string& path, std::string_view cause) { fail<ValueError>("{}: {}", path, cause); }

void check_fits_memory(const std::string& path, int64_t bytes, std::string_view what) {
  // Asking reads several files, which would slow the reading of many small arrays.
  constexpr int64_t always_fits = int64_t{8} << 20;
  if (bytes <= always_fits) return;
  if (const int64_t memory = host_memory(); bytes > memory) {
    fail<MemoryError>("{}: {} needs {}, but the machine and its control group allow {} of memory.", path,
                      what, bytes_text(bytes), bytes_text(memory));
  }
}

InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) system_failure("read", path_);
  struct stat status{};
  const int code = ::fstat(descriptor_, &status) != 0 ? errno : S_ISDIR(status.st_mode) ? EISDIR : 0;
  if (code != 0) {
    ::close(descriptor_);
    system_failure("read", path_, code);
  }
  if (S_ISREG(status.st_mode)) size_ = status.st_size;
}

InputFile::~InputFile() { ::close(descriptor_); }

Bytes InputFile::read(int64_t offset, int64_t count, std::string_view what) const {
  if (offset < 0 || count < 0 || offset > size_ || count > size_ - offset) {
    damaged(path_, fmt::format("the file is truncated or damaged: {} needs {} bytes at byte {}, but the "
                               "file has {}.",
                               what, static_cast<uint64_t>(count), static_cast<uint64_t>(offset), size_));
  }
  check_fits_memory(path_, count, what);
  Bytes bytes(count);
  read_into(offset, bytes);
  return bytes;
}

void InputFile::read_into(int64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = retry_interrupted([&] {
      return ::pread(descriptor_, destination.data(), std::min(destination.size(), max_transfer), offset);
    });
    if (count < 0) system_failure("read", path_);
    if (count == 0) damaged(path_, "the file became shorter while it was being read.");
    offset += count;
    destination = destination.subspan(count);
  }
}

std::string InputFile::read_all(int64_t limit) const {
  const auto check_size = [&](int64_t size) {
    if (size > limit) damaged(path_, fmt::format("the file is over the limit of {} MiB.", limit >> 20));
  };
  check_size(size_);
  std::string content;
  content.reserve(size_);
  std::string chunk(size_t{1} << 16, '\0');
  while (true) {
    const ssize_t count = retry_interrupted([&] { return ::read(descriptor_, chunk.data(), chunk.size()); });
    if (count < 0) system_failure("read", path_);
    if (count == 0) return content;
    check_size(std::ssize(content) + count);
    content.append(chunk, 0, count);
  }
}

std::shared_ptr<std::byte> InputFile::map() const {
  void* start = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (start == MAP_FAILED) system_failure("map", path_);
  return {static_cast<std::byte*>(start), [size = size_](std::byte* mapped) { ::munmap(mapped, size); }};
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)), target_(path_) {
  if (path_.empty()) system_failure("write", path_, ENOENT);
  struct stat earlier{};
  const bool replaces = ::stat(path_.c_str(), &earlier) == 0;
  if (replaces && !S_ISREG(earlier.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) system_failure("write", path_);
    return;
  }
  if (replaces) {
    std::array<char, PATH_MAX> resolved{};
    if (::access(path_.c_str(), W_OK) != 0 || ::realpath(path_.c_str(), resolved.data()) == nullptr) {
      system_failure("write", path_);
    }
    target_ = resolved.data();
  }
  const mode_t mode = replaces ? earlier.st_mode & 0777 : 0666;
  descriptor_ = open_unnamed(folder_of(target_), mode);
  is_unnamed_ = descriptor_ >= 0;
  if (!is_unnamed_) {
    temporary_ = temporary_beside(target_, [&](const char* name) {
      return descriptor_ = ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    });
  }
  if (descriptor_ < 0) system_failure("write", path_);
  if (replaces) ::fchmod(descriptor_, mode);  // the umask may have narrowed it
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = retry_interrupted(
        [&] { return ::write(descriptor_, bytes.data(), std::min(bytes.size(), max_transfer)); });
    if (count < 0) system_failure("write", path_);
    size_ += count;
    bytes.remove_prefix(count);
  }
}

void OutputFile::commit() {
  if (temporary_.empty() && !is_unnamed_) return;
  if (sync_to_disk(descriptor_) != 0) system_failure("write", path_);
  if (std::exchange(is_unnamed_, false)) {
    const std::string link = fmt::format("/proc/self/fd/{}", descriptor_);
    temporary_ = temporary_beside(target_, [&](const char* name) {
      return ::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
    });
  }
  if (temporary_.empty() || ::close(std::exchange(descriptor_, -1)) != 0 ||
      ::rename(temporary_.c_str(), target_.c_str()) != 0) {
    system_failure("write", path_);
  }
  temporary_.clear();
  sync_folder(folder_of(target_));
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(path);
  file.write(content);
  file.commit();
}

void check_writable(const std::string& path) {
  // Opening and closing a pipe would tell its reader that nothing more is coming.
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode)) return;
  const OutputFile probe(path);
}

}  // namespace weft::io
