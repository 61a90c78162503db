// From the bytes of a text file to UTF-8.
#pragma once

#include "io/text.hpp"

namespace weft::io {

/// What Western Windows programs write. It extends Latin-1.
inline constexpr std::string_view western_encoding = "WINDOWS-1252";

/// Names that iconv knows, or empty. A byte-order mark counts for more than either.
struct EncodingHints {
  std::string asked;
  /// For a file that is not Unicode: what an earlier file had.
  std::string earlier;
};

struct Decoded {
  std::string text;
  std::string encoding;  // empty for Unicode that shows as such
};

/// A ValueError for bytes that are no text, or whose encoding is in doubt.
Decoded decode_text(const std::string& path, std::string bytes, const EncodingHints& hints, Notes& notes);

bool is_encoding(const std::string& name);

/// A ValueError that gives the line where the bytes are not in that encoding.
std::string to_utf8(const std::string& path, std::string_view bytes, const std::string& encoding);

}  // namespace weft::io
