#include "io/encoding.hpp"

#include <iconv.h>
#include <uchardet/uchardet.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <optional>
#include <set>

#include "core/check.hpp"
#include "io/file.hpp"

namespace weft::io {
namespace {

using namespace std::string_view_literals;

class Converter {
 public:
  explicit Converter(std::string name) {
    // An empty name means the locale's, and "//IGNORE" would drop text.
    if (name.empty() || name.find('/') != std::string::npos) return;
    if (open(name)) return;
    std::erase_if(name, [](char letter) { return letter == '-' || letter == '_'; });  // "latin-1"
    if (!name.empty()) open(name);
  }

  explicit operator bool() const { return handle_ != nullptr; }

  /// Moves `bytes` to the end of `text`. False if it had to stop at their new start.
  bool convert(std::string_view& bytes, std::string& text) const {
    char* in = const_cast<char*>(bytes.data());
    size_t left = bytes.size();
    for (bool flushed = false; !flushed;) {
      std::array<char, 4096> buffer;
      char* out = buffer.data();
      size_t room = buffer.size();
      flushed = left == 0;  // a letter may be held back for its accent
      const bool failed =
          ::iconv(handle_.get(), flushed ? nullptr : &in, &left, &out, &room) == static_cast<size_t>(-1) &&
          errno != E2BIG;
      text.append(buffer.data(), out);
      if (failed) break;
    }
    bytes = {in, left};
    return left == 0;
  }

 private:
  bool open(const std::string& name) {
    iconv_t handle = ::iconv_open("UTF-8", name.c_str());
    if (reinterpret_cast<intptr_t>(handle) != -1) handle_.reset(handle);
    return handle_ != nullptr;
  }

  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> handle_{nullptr, ::iconv_close};
};

// Without a byte-order mark, UTF-16 shows by the zero half of each of its first ASCII letters.
std::string unicode_form(std::string_view bytes) {
  const auto zeros_at = [&](size_t at) {
    return bytes.size() >= 4 && bytes[at] == 0 && bytes[at + 2] == 0 && bytes[1 - at] != 0 &&
           bytes[3 - at] != 0;
  };
  if (bytes.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (bytes.starts_with("\xfe\xff") || zeros_at(0)) return "UTF-16BE";
  return bytes.starts_with("\xff\xfe") || zeros_at(1) ? "UTF-16LE" : "";
}

// What is UTF-8 stays, since a file that was edited on two systems can hold both.
std::string from_western(std::string_view bytes) {
  const Converter windows{std::string(western_encoding)}, latin("ISO-8859-1");
  std::string text;
  while (true) {
    const size_t valid = utf8_prefix(bytes);
    text += bytes.substr(0, valid);
    if (valid == bytes.size()) return text;
    std::string_view byte = bytes.substr(valid, 1);
    if (!windows || !windows.convert(byte, text)) latin.convert(byte, text);  // Windows leaves five bytes out
    bytes.remove_prefix(valid + 1);
  }
}

// The first distinct words that are not UTF-8. A table's numbers and repeats would only mislead a detector.
std::set<std::string_view> legacy_words(std::string_view bytes) {
  constexpr size_t most_words = 1000, longest_word = 200;
  const auto ends_word = [](char letter) { return is_ascii(letter) && letter < '@'; };
  std::set<std::string_view> words;
  while (!bytes.empty() && words.size() < most_words) {
    const std::string_view word(bytes.begin(), std::ranges::find_if(bytes, ends_word));
    if (utf8_prefix(word) < word.size()) words.insert(word.substr(0, longest_word));
    bytes.remove_prefix(std::min(word.size() + 1, bytes.size()));
  }
  return words;
}

// Western words have ASCII letters between their accents. Japanese letters begin with the bytes that Windows
// has for signs, some of which nobody uses, and of which only the apostrophe comes before an accent.
bool could_be_western(std::string_view word) {
  if (word.find_first_of("\x81\x82\x83\x8d\x8f\x90\x9d") != std::string_view::npos) return false;
  const auto is_sign_before_accent = [](uint8_t first, uint8_t second) {
    return first > 0x80 && first < 0xa0 && first != 0x92 && second > 0x80;
  };
  if (std::ranges::adjacent_find(word, is_sign_before_accent) != word.end()) return false;
  return std::ranges::any_of(word, is_ascii) || word.find_first_not_of(word[0]) == std::string_view::npos;
}

// It may be of any alphabet.
bool is_lone_letter(std::string_view word) {
  return word.size() == 1 && static_cast<uint8_t>(word[0]) >= 0xc0;
}

bool reads_as_western(const std::string& encoding, std::string_view bytes) {
  const Converter converter(encoding);
  const std::string western = from_western(bytes);
  std::string text;
  return converter && converter.convert(bytes, text) && text == western;
}

// uchardet goes by the statistics of languages. On a table's few words it tells well that they are not
// Western, but often not what they are, so its answer is only advice. It calls a few ideographs Western for
// want of a better idea, and takes Western words for some encodings that no spreadsheet writes.
void check_western(const std::string& path, std::string_view bytes) {
  constexpr std::array no_objection{"WINDOWS-1252"sv,
                                    "ISO-8859-1"sv,
                                    "ISO-8859-15"sv,
                                    "ISO-8859-3"sv,
                                    "ISO-8859-4"sv,
                                    "ISO-8859-10"sv,
                                    "IBM852"sv,
                                    "VISCII"sv,
                                    "MAC-CENTRALEUROPE"sv,
                                    "UTF-8"sv,
                                    ""sv};
  std::set<std::string_view> words = legacy_words(bytes);
  std::string sample;
  for (const std::string_view word : words) sample.append(word) += ' ';
  const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
  uchardet_handle_data(detector.get(), sample.data(), sample.size());
  uchardet_data_end(detector.get());
  const std::string name = uchardet_get_charset(detector.get());
  const bool objects = std::ranges::count(no_objection, name) == 0 && !reads_as_western(name, sample);
  std::erase_if(words, is_lone_letter);
  if (!objects && 3 * std::ranges::count_if(words, could_be_western) > 2 * std::ssize(words)) return;
  damaged(path,
          fmt::format(
              "it is not UTF-8, and its text leaves the encoding in doubt{}. Pass --encoding NAME, such as "
              "WINDOWS-1252 (Western), WINDOWS-1250 (Central European), WINDOWS-1251 (Cyrillic), "
              "WINDOWS-1254 (Turkish), CP932 (Japanese) or GB18030 (Chinese), or save it as UTF-8.",
              objects ? " (it may be " + name + ")" : ""));
}

void refuse_binary(const std::string& path, std::string_view text) {
  const std::string_view start = text.substr(0, 4096);
  const auto is_control = [](char letter) { return static_cast<unsigned char>(letter) < '\t'; };
  if (std::ranges::count_if(start, is_control) > std::ssize(start) / 8)
    damaged(path, "it is not a table of text, nor in a format that weft knows. Save it as CSV in UTF-8.");
}

}  // namespace

bool is_encoding(const std::string& name) { return static_cast<bool>(Converter(name)); }

std::string to_utf8(const std::string& path, std::string_view bytes, const std::string& encoding) {
  const Converter converter(encoding);
  if (!converter)
    damaged(path, fmt::format("this system cannot read {}. Save it as UTF-8.", quote(encoding)));
  std::string text;
  if (converter.convert(bytes, text) && utf8_prefix(text) == text.size()) return text;
  damaged(path, fmt::format("line {} is not in {}. The file is truncated or damaged, or it needs --encoding "
                            "with another name.",
                            std::ranges::count(text, '\n') + 1, printable(encoding)));
}

Decoded decode_text(const std::string& path, std::string bytes, const EncodingHints& hints, Notes& notes) {
  Decoded result;
  if (const std::string form = unicode_form(bytes); !form.empty()) {
    result.text = to_utf8(path, bytes, form);
  } else if (!hints.asked.empty() && !bytes.starts_with("\ufeff")) {
    result = {to_utf8(path, bytes, hints.asked), hints.asked};
  } else if (utf8_prefix(bytes) == bytes.size()) {
    result.text = std::move(bytes);
  } else {
    refuse_binary(path, bytes);
    if (hints.earlier.empty()) check_western(path, bytes);
    result.encoding = hints.earlier.empty() ? western_encoding : hints.earlier;
    result.text =
        result.encoding == western_encoding ? from_western(bytes) : to_utf8(path, bytes, result.encoding);
    notes.push_back(
        fmt::format("{} is not UTF-8, so it was read as {}. If its text looks wrong, pass --encoding NAME.",
                    path, result.encoding));
  }
  refuse_binary(path, result.text);
  size_t marks = 0;
  while (result.text.compare(marks, 3, "\ufeff") == 0) marks += 3;
  result.text.erase(0, marks);
  return result;
}

}  // namespace weft::io
