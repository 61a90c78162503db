// Reading files, and writing them whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::io {

using Bytes = std::vector<std::byte>;

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Whether `path` ends in `extension` (".npz"), in any letter case.
bool has_extension(std::string_view path, std::string_view extension);
/// With a slash at its end.
std::string folder_of(const std::string& path);
std::string join_path(const std::string& folder, const std::string& name);
bool exists(const std::string& path);
bool is_folder(const std::string& path);
bool is_regular_file(const std::string& path);
/// Sorted, and without the hidden names.
std::vector<std::string> list_folder(const std::string& folder);
/// Whether both paths lead to one regular file.
bool same_file(const std::string& first, const std::string& second);

/// A ValueError that names the file.
[[noreturn]] void damaged(const std::string& path, std::string_view cause);

class InputFile {
 public:
  explicit InputFile(std::string path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& path() const { return path_; }
  /// Zero for a pipe.
  int64_t size() const { return size_; }

  /// Checks the range against the file before allocating; `what` names it in the error.
  Bytes read(int64_t offset, int64_t count, std::string_view what) const;
  void read_into(int64_t offset, std::span<std::byte> destination) const;
  /// Everything, from a pipe too. A ValueError past `limit` bytes.
  std::string read_all(int64_t limit) const;
  /// The whole file, for reading. It may outlive this object.
  std::shared_ptr<std::byte> map() const;

 private:
  std::string path_;
  int descriptor_;
  int64_t size_ = 0;
};

/// A MemoryError if this process could never hold that many bytes.
void check_fits_memory(const std::string& path, int64_t bytes, std::string_view what);

/// Collects bytes beside `path`, and replaces it on `commit`. Without a commit, nothing has changed.
///
/// A link is followed, and an earlier file's permissions are kept. A pipe or a device is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  int64_t size() const { return size_; }
  void commit();

 private:
  std::string path_;
  std::string target_;
  std::string temporary_;
  bool is_unnamed_ = false;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

void write_file(const std::string& path, std::string_view content);

/// Raises now the IoError that writing to `path` would raise later. Changes nothing.
void check_writable(const std::string& path);

}  // namespace weft::io
