// Arrays on their way into and out of files.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "core/host_array.hpp"

namespace weft::io {

using Arrays = std::map<std::string, HostArray>;

/// Elements in the host's memory that something else owns.
struct ArrayView {
  Type type;
  std::span<const std::byte> bytes;
};
using ArrayViews = std::map<std::string, ArrayView>;

inline ArrayViews views_of(const Arrays& arrays) {
  ArrayViews views;
  for (const auto& [name, array] : arrays) views[name] = {array.type, array.bytes};
  return views;
}

/// Gives the memory for an array that is being read, of which the first `bytes` must be ready to be written.
/// It is asked again as more arrives, so a header that lies costs no memory, and answers with one address.
using Destination = std::function<std::byte*(const Type& type, int64_t bytes)>;
using Destinations = std::function<Destination(const std::string& name)>;

inline Destination into(HostArray& array) {
  return [&array](const Type& type, int64_t bytes) {
    array.type = type;
    array.bytes.reserve(type.bytes());
    array.bytes.resize(bytes);
    return array.bytes.data();
  };
}

inline Destinations into(Arrays& arrays) {
  return [&arrays](const std::string& name) { return into(arrays[name]); };
}

}  // namespace weft::io
