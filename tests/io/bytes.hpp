// Files built byte by byte from their specifications, without weft's writers.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "core/host_array.hpp"

namespace weft::testing {

inline std::string little(uint64_t value, int size) {
  std::string bytes;
  for (int i = 0; i < size; ++i, value /= 256) bytes += static_cast<char>(value % 256);
  return bytes;
}

inline std::string big(uint64_t value, int size) {
  const std::string bytes = little(value, size);
  return {bytes.rbegin(), bytes.rend()};
}

template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
std::vector<T> elements(const HostArray& array) {
  const auto* first = reinterpret_cast<const T*>(array.bytes.data());
  const size_t count = array.bytes.size() / sizeof(T);
  return {first, first + count};
}

/// With gzip's wrapper, or bare as in a zip file.
inline std::string deflated(std::string bytes, bool gzip) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, gzip ? MAX_WBITS + 16 : -MAX_WBITS, 8,
               Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

inline std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                       bool fortran = false) {
  const std::string header = "{'descr': " + descr + ", 'fortran_order': " + (fortran ? "True" : "False") +
                             ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY" + little(1, 2) + little(header.size(), 2) + header + data;
}

/// A zip file of one deflated member, without the 64-bit extension.
inline std::string zipped(const std::string& name, const std::string& content) {
  const std::string data = deflated(content, false);
  const uint64_t checksum = crc32(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
  const std::string common = little(20, 2) + little(0, 2) + little(8, 2) + little(0, 4) +
                             little(checksum, 4) + little(data.size(), 4) + little(content.size(), 4) +
                             little(name.size(), 2) + little(0, 2);
  const std::string member = "PK\3\4" + common + name + data;
  const std::string entry = "PK\1\2" + little(20, 2) + common + std::string(14, '\0') + name;
  return member + entry + "PK\5\6" + little(0, 4) + little(1, 2) + little(1, 2) + little(entry.size(), 4) +
         little(member.size(), 4) + little(0, 2);
}

inline std::string idx(int type, const std::vector<uint64_t>& shape, const std::string& data) {
  std::string bytes = big(type, 3) + big(shape.size(), 1);
  for (const uint64_t size : shape) bytes += big(size, 4);
  return bytes + data;
}

inline std::string safetensors(const std::string& header, const std::string& data) {
  return little(header.size(), 8) + header + data;
}

}  // namespace weft::testing
