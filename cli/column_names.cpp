#include "column_names.hpp"

#include <algorithm>

#include "io/table.hpp"

namespace weft::cli {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view word, Words words) { return std::ranges::find(words, word) != words.end(); }

// In lower case. Both "user_id" and "UserId" have two.
std::vector<std::string> words_of(const std::string& name) {
  std::vector<std::string> words;
  char previous = ' ';
  for (const char letter : name) {
    if (io::is_letter(letter)) {
      if (!io::is_letter(previous) || (previous >= 'a' && letter < 'a')) words.emplace_back();
      words.back() += static_cast<char>(letter | 0x20);
    }
    previous = letter;
  }
  return words;
}

bool ends_with_word(const std::string& name, Words endings) {
  const std::vector<std::string> words = words_of(name);
  return !words.empty() && is_one_of(words.back(), endings);
}

}  // namespace

bool is_identifier_name(const std::string& name) {
  return name == "#" || ends_with_word(name, {"id"}) ||
         is_one_of(io::loose_name(name), {"index", "idx", "row", "rowid", "uuid", "key", "rownumber",
                                          "rownames", "column1", "unnamed0"});
}

bool is_code_name(const std::string& name) {
  return ends_with_word(name, {"id", "code"}) &&
         io::loose_name(name).find("ofcode") == std::string::npos;  // lines of code
}

bool is_postcode_name(const std::string& name) {
  return ends_with_word(name, {"zip", "zipcode", "postcode", "postalcode", "pincode", "plz", "fips"});
}

bool is_date_name(const std::string& name) {
  return std::ranges::any_of(
             words_of(name),
             [](const std::string& word) { return is_one_of(word, {"date", "datetime", "timestamp"}); }) ||
         io::loose_name(name) == "day";
}

bool is_time_name(const std::string& name) {
  return std::ranges::any_of(words_of(name), [](std::string word) {
    if (word.size() > 3 && word.ends_with('s')) word.pop_back();
    return is_one_of(word, {"t", "x", "time", "timestep", "step", "epoch", "period", "cycle", "age", "year",
                            "quarter", "month", "week", "day", "hour", "minute", "second"});
  });
}

}  // namespace weft::cli
