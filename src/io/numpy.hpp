// NumPy's .npy (one array) and .npz (a zip of them). Arrays of objects are refused, never unpickled.
#pragma once

#include <optional>

#include "io/arrays.hpp"
#include "io/stream.hpp"

namespace weft::io {

void load_npy(const std::string& path, const Destination& destination);
void load_npz(const std::string& path, const Destinations& destinations);
HostArray read_npy(const std::string& path);
/// The type and the offset of an array that can be used where it lies. A ValueError for any other.
std::pair<Type, int64_t> locate_npy(const InputFile& file);

/// An .npz of which only some arrays are wanted. The others may hold anything.
class NpzFile {
 public:
  explicit NpzFile(const std::string& path);

  const std::map<std::string, Extent>& members() const { return members_; }
  void load(const std::string& name, const Destination& destination) const;
  /// One text for each row, in UTF-8. Nothing if the array does not hold text.
  std::optional<std::vector<std::string>> read_texts(const std::string& name) const;

 private:
  InputFile file_;
  std::map<std::string, Extent> members_;
};

void write_npy(const std::string& path, const ArrayView& array);
void write_npz(const std::string& path, const ArrayViews& arrays);

}  // namespace weft::io
