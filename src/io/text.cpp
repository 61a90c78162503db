#include "io/text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "core/check.hpp"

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

std::string map_text(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                                 &result, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  if (size < 0) fail<ValueError>("the text {} is not UTF-8.", quote(text));
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(size)};
}

}  // namespace

size_t utf8_prefix(std::string_view bytes) {
  for (std::string_view rest = bytes;;) {
    rest = {std::ranges::find_if_not(rest, is_ascii), rest.end()};
    const size_t done = bytes.size() - rest.size();
    if (rest.empty() || take_character(rest) < 0) return done;
  }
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
