#include "io/stream.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>

#include "core/check.hpp"

namespace weft::io {
namespace {

constexpr int64_t input_chunk = 1 << 16;

}  // namespace

void check_array_count(const std::string& path, int64_t count) {
  if (count > max_arrays) damaged(path, fmt::format("it is over the limit of {} entries.", max_arrays));
}

Stream::Stream(const InputFile& file, const Extent& extent) : file_(file), rest_(extent) {
  if (extent.offset < 0 || extent.size < 0 || extent.offset > file.size() ||
      extent.size > file.size() - extent.offset) {
    damaged(path(), "the file is truncated or damaged: a part of it lies past its end.");
  }
  if (extent.coding == Coding::stored) return;
  inflater_ = std::make_unique<z_stream>();
  if (inflateInit2(inflater_.get(), extent.coding == Coding::gzip ? MAX_WBITS + 16 : -MAX_WBITS) != Z_OK) {
    fail<MemoryError>("{}: there is no memory left to unpack it.", path());
  }
}

Stream::~Stream() {
  if (inflater_) inflateEnd(inflater_.get());
}

size_t Stream::inflate_into(std::span<std::byte> destination) {
  z_stream& z = *inflater_;
  z.next_out = reinterpret_cast<Bytef*>(destination.data());
  z.avail_out = destination.size();
  while (z.avail_out > 0 && !ended_) {
    if (z.avail_in == 0 && rest_.size > 0) {
      input_ = file_.read(rest_.offset, std::min(rest_.size, input_chunk), "compressed data");
      rest_.offset += std::ssize(input_);
      rest_.size -= std::ssize(input_);
      z.next_in = reinterpret_cast<Bytef*>(input_.data());
      z.avail_in = input_.size();
    }
    const int status = inflate(&z, Z_NO_FLUSH);
    if (status == Z_STREAM_END) {
      // A gzip file may be several, one after another.
      ended_ = rest_.coding != Coding::gzip || z.avail_in + rest_.size == 0;
      if (!ended_) inflateReset(&z);
    } else if (status == Z_BUF_ERROR) {
      damaged(path(), "the file is truncated: its compressed data ends early.");
    } else if (status != Z_OK) {
      damaged(path(), fmt::format("its compressed data is damaged ({}).", z.msg != nullptr ? z.msg : "zlib"));
    }
  }
  return destination.size() - z.avail_out;
}

void Stream::require(int64_t count, std::string_view what) const {
  // The 16 bytes allow for input that zlib has taken but not yet turned into output.
  const int64_t possible =
      inflater_ ? (rest_.size + inflater_->avail_in + 16) * max_deflate_ratio : rest_.size;
  const int64_t most = std::min(possible, rest_.unpacked.value_or(possible));
  if (count < 0 || count > most) {
    damaged(path(),
            fmt::format("the file is truncated or damaged: {} needs {} bytes, but at most {} are there.",
                        what, count, most));
  }
  check_fits_memory(path(), count, what);
}

void Stream::read_into(std::span<std::byte> destination, std::string_view what) {
  const int64_t count = std::ssize(destination);
  require(count, what);
  if (rest_.unpacked) *rest_.unpacked -= count;
  if (!inflater_) {
    file_.read_into(rest_.offset, destination);
    rest_.offset += count;
    rest_.size -= count;
  } else if (inflate_into(destination) < destination.size()) {
    damaged(path(), fmt::format("the file is truncated: it ends inside {}.", what));
  }
  if (rest_.checksum) checksum_ = update_checksum(checksum_, as_text(destination));
}

Bytes Stream::read(int64_t count, std::string_view what) {
  require(count, what);
  Bytes bytes;
  bytes.reserve(count);
  while (std::ssize(bytes) < count) {
    const int64_t done = std::ssize(bytes);
    bytes.resize(std::min(count, done + stream_chunk));
    read_into(std::span(bytes).subspan(done), what);
  }
  return bytes;
}

std::string Stream::gunzip(const InputFile& file, std::string_view packed, int64_t limit) {
  Stream stream(file, {.coding = Coding::gzip});
  stream.inflater_->next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.inflater_->avail_in = packed.size();
  std::string content;
  for (Bytes chunk(input_chunk); !stream.ended_;) {
    content += as_text(std::span(chunk).first(stream.inflate_into(chunk)));
    if (std::ssize(content) > limit)
      damaged(file.path(), fmt::format("unpacked, the file is over the limit of {} MiB.", limit >> 20));
  }
  return content;
}

void Stream::finish(std::string_view what) {
  std::array<std::byte, 1> more{};
  if (inflater_ ? inflate_into(more) > 0 : rest_.size > 0) {
    damaged(path(), fmt::format("more data follows {} than its header describes.", what));
  }
  if (rest_.checksum && *rest_.checksum != checksum_) {
    damaged(path(), fmt::format("the file is damaged: {} does not match its checksum.", what));
  }
}

uint32_t update_checksum(uint32_t checksum, std::string_view bytes) {
  if (bytes.empty()) return checksum;  // zlib takes a null pointer as a request to start again
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

uint64_t little_endian(std::span<const std::byte> bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | std::to_integer<uint64_t>(bytes[i]);
  return value;
}

void append_little_endian(std::string& bytes, uint64_t value, int size) {
  for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
}

}  // namespace weft::io
