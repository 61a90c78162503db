// Comparing and showing UTF-8 text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::io {

/// Remarks for the user about what was assumed or left out.
using Notes = std::vector<std::string>;

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_letter(char letter) { return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z'; }
constexpr bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }
constexpr bool is_ascii(char letter) { return (letter & 0x80) == 0; }

/// How many of the first bytes are whole UTF-8 characters.
size_t utf8_prefix(std::string_view bytes);

/// Without white space, no-break spaces or NULs at either end.
std::string_view trim(std::string_view text);

/// One spelling for text that looks the same: accents composed, and full-width letters, special spaces and
/// the minus sign as ASCII.
std::string plain_form(std::string_view text);
std::string fold_case(std::string_view text);

/// With control characters as escapes, safe for a terminal.
std::string printable(std::string_view text);
/// For a message: printable, shortened and in quotes.
std::string quote(std::string_view text);

}  // namespace weft::io
