#include "io/text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "core/check.hpp"
#include "io/file.hpp"

namespace weft::io {
namespace {

using namespace std::string_view_literals;

void append(std::string& text, int32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(code, bytes.data()));
}

// Takes one character from the front. A byte that is not UTF-8 comes back negated.
int32_t take_character(std::string_view& text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  int32_t code = 0;
  const auto size = utf8proc_iterate(bytes, std::ssize(text), &code);
  text.remove_prefix(size > 0 ? size : 1);
  return size > 0 ? code : -int32_t{bytes[0]};
}

std::string from_utf16(const std::string& path, std::string_view bytes, bool big_endian) {
  const auto take_unit = [&]() -> int32_t {
    if (bytes.size() < 2) damaged(path, "the file is truncated: it ends inside a UTF-16 character.");
    const int32_t first = static_cast<uint8_t>(bytes[0]), second = static_cast<uint8_t>(bytes[1]);
    bytes.remove_prefix(2);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  while (!bytes.empty()) {
    int32_t code = take_unit();
    if (code >= 0xd800 && code < 0xe000) {
      const int32_t low = take_unit();
      if (code >= 0xdc00 || low < 0xdc00 || low >= 0xe000) damaged(path, "its UTF-16 text is damaged.");
      code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
    }
    append(text, code);
  }
  return text;
}

// Byte by byte, since a file that was edited on two systems can hold both.
std::string from_utf8_or_windows(const std::string& path, std::string_view bytes, Notes& notes) {
  // Where Windows-1252 differs from Latin-1: the bytes 0x80 to 0x9f.
  constexpr std::u16string_view windows = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
  static_assert(windows.size() == 32);
  std::string text;
  bool utf8 = true;
  while (!bytes.empty()) {
    const int32_t code = take_character(bytes);
    utf8 &= code >= 0;
    append(text, code >= 0 ? code : -code < 0xa0 ? windows[-code - 0x80] : -code);
  }
  if (!utf8) notes.push_back(path + " is not UTF-8, so it was read as Windows-1252 (Latin-1).");
  return text;
}

std::string map_text(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                                 &result, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  if (size < 0) fail<ValueError>("the text {} is not UTF-8.", quote(text));
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(size)};
}

void refuse_binary(const std::string& path, std::string_view start) {
  if (start.starts_with("PK\3\4") || start.starts_with("\xd0\xcf\x11\xe0")) {
    damaged(path, "it is a workbook or an archive, not a table of text. Save it as CSV.");
  }
  if (start.starts_with("\x1f\x8b")) damaged(path, "it is compressed. Unpack it with gunzip first.");
  const auto is_control = [](char letter) { return static_cast<unsigned char>(letter) < '\t'; };
  if (std::ranges::count_if(start, is_control) > std::ssize(start) / 8) {
    damaged(path, "it is not a table of text in UTF-8, UTF-16 or Latin-1. Save it as CSV in UTF-8.");
  }
}

}  // namespace

std::string decode_text(const std::string& path, std::string bytes, Notes& notes) {
  const std::string_view view = bytes;
  // Without a byte-order mark, UTF-16 shows by the zero half of each of its first ASCII letters.
  const auto zeros_at = [&](size_t at) {
    return view.size() >= 4 && view[at] == 0 && view[at + 2] == 0 && view[1 - at] != 0 && view[3 - at] != 0;
  };
  if (const bool big = view.starts_with("\xfe\xff") || zeros_at(0);
      big || view.starts_with("\xff\xfe") || zeros_at(1)) {
    bytes = from_utf16(path, view, big);
    refuse_binary(path, std::string_view(bytes).substr(0, 4096));
  } else {
    refuse_binary(path, view.substr(0, 4096));
    if (!std::ranges::all_of(view, is_ascii)) bytes = from_utf8_or_windows(path, view, notes);
  }
  while (bytes.starts_with("\ufeff")) bytes.erase(0, 3);
  return bytes;
}

std::string_view trim(std::string_view text) {
  static constexpr std::array spaces{" "sv,  "\t"sv,     "\r"sv,     "\n"sv,
                                     "\0"sv, "\u00a0"sv, "\u3000"sv, "\ufeff"sv};
  for (size_t before = 0; !text.empty() && before != text.size();) {
    if (text.front() > ' ' && text.back() > ' ' && is_ascii(text.front()) && is_ascii(text.back())) break;
    before = text.size();
    for (const std::string_view space : spaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string plain_form(std::string_view text) {
  if (std::ranges::all_of(text, is_ascii)) return std::string(text);
  // Not Unicode's compatibility form, which would turn 10² into 102.
  const std::string composed = map_text(text, UTF8PROC_COMPOSE);
  std::string plain;
  for (std::string_view rest = composed; !rest.empty();) {
    constexpr int32_t wide_first = U'！', wide_last = U'～';
    int32_t code = take_character(rest);
    if (code >= wide_first && code <= wide_last) code += '!' - wide_first;
    if (code == U'−') code = '-';
    if (code == U'’') code = '\'';
    append(plain, utf8proc_category(code) == UTF8PROC_CATEGORY_ZS ? ' ' : code);
  }
  return plain;
}

std::string fold_case(std::string_view text) {
  if (!std::ranges::all_of(text, is_ascii)) return map_text(text, UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD);
  std::string folded(text);
  for (char& letter : folded) {
    if (is_letter(letter)) letter |= 0x20;
  }
  return folded;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const int32_t code = take_character(text);
    if (code < 0 || utf8proc_category(code) == UTF8PROC_CATEGORY_CC) {
      result += fmt::format("\\x{:02x}", std::abs(code));
    } else {
      append(result, code);
    }
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr int longest = 60;
  std::string_view rest = text;
  for (int count = 0; count < longest && !rest.empty(); ++count) take_character(rest);
  return '"' + printable(text.substr(0, text.size() - rest.size())) + (rest.empty() ? "\"" : "...\"");
}

}  // namespace weft::io
