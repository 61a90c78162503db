#include "notation/lexer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

namespace weft::notation {
namespace {

constexpr std::array<std::string_view, 7> long_symbols{":=", "**", "//", "==", "!=", "<=", ">="};
constexpr std::string_view short_symbols = "+-*/%^<>=&|~()[],:;";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool starts_name(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return code == '_' || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO);
}

bool continues_name(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  const bool is_subscript_digit = code >= 0x2080 && code <= 0x2089;
  return starts_name(code) || code == '\'' || is_subscript_digit || category == UTF8PROC_CATEGORY_ND ||
         category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC;
}

size_t end_of_name(std::string_view text, size_t at) {
  while (at < text.size()) {
    const auto [code, bytes] = character_at(text, at);
    if (code < 0 || !continues_name(code)) break;
    at += bytes;
  }
  return at;
}

size_t end_of_number(std::string_view text, size_t at) {
  const auto is_among = [&](size_t position, std::string_view set) {
    return position < text.size() && set.find(text[position]) != std::string_view::npos;
  };
  while (is_among(at, "0123456789.")) ++at;
  if (!is_among(at, "eE")) return at;
  size_t exponent = at + (is_among(at + 1, "+-") ? 2 : 1);
  while (is_among(exponent, "0123456789")) at = ++exponent;
  return at;
}

Token token_at(std::string_view text, size_t at) {
  const std::string_view pair = text.substr(at, 2);
  if (is_digit(pair[0]) || (pair[0] == '.' && is_digit(pair.back()))) {
    const size_t end = end_of_number(text, at);
    const bool is_imaginary = text.substr(end, end_of_name(text, end) - end) == "j";
    return {Token::Kind::number, {at, is_imaginary ? end + 1 : end}};
  }
  if (std::ranges::count(long_symbols, pair) > 0) return {Token::Kind::symbol, {at, at + 2}};
  if (short_symbols.find(pair[0]) != std::string_view::npos) return {Token::Kind::symbol, {at, at + 1}};
  const auto [code, bytes] = character_at(text, at);
  if (code < 0) fail_at(text, {at, at + 1}, "the text is not UTF-8.");
  if (!starts_name(code))
    fail_at(text, {at, at + bytes}, "the character U+{:04X} has no meaning here.", code);
  return {Token::Kind::name, {at, end_of_name(text, at)}};
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  bool starts_line = false;
  for (size_t at = 0; at < text.size();) {
    if (text[at] == '#') {
      at = std::min(text.find('\n', at), text.size());
    } else if (std::string_view(" \t\r\n").find(text[at]) != std::string_view::npos) {
      starts_line |= text[at++] == '\n';
    } else {
      at = tokens.emplace_back(token_at(text, at)).place.end;
      tokens.back().starts_line = std::exchange(starts_line, false);
    }
  }
  const size_t end = tokens.empty() ? 0 : tokens.back().place.end;
  tokens.push_back({Token::Kind::end, {end, end}});
  return tokens;
}

}  // namespace weft::notation
