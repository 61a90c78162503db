// A part of a file read from start to end, whether it is compressed or not.
#pragma once

#include <memory>
#include <optional>

#include "io/file.hpp"

struct z_stream_s;

namespace weft::io {

inline constexpr int64_t max_arrays = 100'000;
/// A ValueError if a file has, or would have, more.
void check_array_count(const std::string& path, int64_t count);

inline constexpr int64_t max_deflate_ratio = 1032;
inline constexpr int64_t stream_chunk = 1 << 20;

enum class Coding : uint8_t { stored, deflate, gzip };

struct Extent {
  int64_t offset = 0;
  int64_t size = 0;  // in the file
  Coding coding = Coding::stored;
  std::optional<uint32_t> checksum;  // CRC-32 of the unpacked bytes
  std::optional<int64_t> unpacked;   // their number, which is never exceeded
};

class Stream {
 public:
  Stream(const InputFile& file, const Extent& extent);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  const std::string& path() const { return file_.path(); }

  /// An error unless that many bytes could follow, and would fit in memory.
  void require(int64_t count, std::string_view what) const;
  /// At most `stream_chunk` bytes.
  void read_into(std::span<std::byte> destination, std::string_view what);
  /// Exactly `count` bytes. Memory grows only as compressed data really arrives, so a header cannot lie.
  Bytes read(int64_t count, std::string_view what);
  /// Checks that nothing follows `what`, and the checksum.
  void finish(std::string_view what);

  /// Unpacks a whole file that has been read, perhaps from a pipe. A ValueError past `limit` bytes.
  static std::string gunzip(const InputFile& file, std::string_view packed, int64_t limit);

 private:
  size_t inflate_into(std::span<std::byte> destination);

  const InputFile& file_;
  Extent rest_;
  uint32_t checksum_ = 0;
  std::unique_ptr<z_stream_s> inflater_;
  Bytes input_;
  bool ended_ = false;
};

uint32_t update_checksum(uint32_t checksum, std::string_view bytes);

/// An unsigned integer of up to 8 bytes.
uint64_t little_endian(std::span<const std::byte> bytes);
void append_little_endian(std::string& bytes, uint64_t value, int size);

}  // namespace weft::io
