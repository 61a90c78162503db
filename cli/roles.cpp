#include "roles.hpp"

#include <algorithm>
#include <unordered_map>

#include "column_names.hpp"
#include "commands.hpp"
#include "core/check.hpp"
#include "model/categories.hpp"

namespace weft::cli {
namespace {

using model::Role;

// How many cells are of one kind, and how many different ones.
struct Count {
  size_t cells = 0;
  size_t distinct = 0;

  void add(size_t repeats) {
    cells += repeats;
    ++distinct;
  }
};

struct Profile {
  Count all, blanks, numbers, dates;  // blanks, such as "-", are missing only among numbers and dates
  size_t missing = 0;
  bool whole = true;
  bool padded = false;  // whole numbers, some with a leading zero
  double low = INFINITY, high = -INFINITY;

  bool is_unique() const { return all.distinct == all.cells; }
  bool seldom_repeats() const { return all.distinct > 20 && 2 * all.distinct > all.cells; }

  // A few stray cells do not turn numbers into categories: they are reported when the column is read.
  bool mostly(const Count& kind) const {
    const size_t cells = all.cells - blanks.cells;
    const size_t strays = all.distinct - blanks.distinct - kind.distinct;
    if (kind.cells > 0 && strays == 0) return true;
    return kind.distinct > 5 && (10 * kind.cells >= 9 * cells || (2 * kind.cells > cells && strays <= 3));
  }
};

Profile profile_of(const io::Table& table, size_t column) {
  std::unordered_map<std::string_view, size_t> repeats;
  const model::MissingCells missing(table, column);
  for (size_t row = 0; row < table.size(); ++row) {
    if (!missing.contains(row)) ++repeats[table.cell(row, column)];
  }
  Profile profile;
  std::map<std::string, Count> by_unit;
  for (const auto& [cell, count] : repeats) {
    profile.all.add(count);
    auto number = io::parse_number(cell, table.decimal_mark == ',' ? ',' : '.');
    if (!number) number = io::parse_number(cell);
    if (number) {
      by_unit[number->unit].add(count);
      profile.whole &= number->value == std::floor(number->value);
      profile.padded |= cell.size() > 1 && cell[0] == '0' && std::ranges::all_of(cell, io::is_digit);
      profile.low = std::min(profile.low, number->value);
      profile.high = std::max(profile.high, number->value);
    } else if (io::is_missing_number(cell)) {
      profile.blanks.add(count);
    } else if (io::is_date(cell)) {
      profile.dates.add(count);
    }
  }
  for (const auto& [unit, count] : by_unit) {
    if (count.cells > profile.numbers.cells) profile.numbers = count;
  }
  profile.padded &= profile.whole;
  profile.missing = table.size() - profile.all.cells;
  return profile;
}

constexpr std::string_view row_identifier = "it looks like a row identifier";
constexpr std::string_view row_counter = "it counts the rows, like a row identifier";

// Numbers such as 00501, whose size means nothing.
bool holds_codes(const std::string& name, const Profile& profile) {
  constexpr double least_postcode = 1000;
  if (!profile.whole || profile.low < 0) return false;
  if (is_postcode_name(name) && profile.high >= least_postcode) return true;
  return is_code_name(name) || (profile.padded && !profile.seldom_repeats());
}

// In a table that is sorted by class, a row's number would give the class away.
bool counts_rows(const io::Table& table, size_t column) {
  const std::optional<io::Quantity> first = io::parse_number(table.cell(0, column));
  if (table.size() < 10 || !first || (first->value != 0 && first->value != 1)) return false;
  for (size_t row = 1; row < table.size(); ++row) {
    const std::optional<io::Quantity> number = io::parse_number(table.cell(row, column));
    if (!number || number->value != first->value + static_cast<double>(row)) return false;
  }
  return !is_time_name(table.names[column]);
}

Choice choose_feature(const io::Table& table, size_t column, bool classifies) {
  const auto ignore = [](std::string_view reason) { return Choice{Role::ignore, std::string(reason)}; };
  const Profile profile = profile_of(table, column);
  const std::string name = table.has_names ? table.names[column] : "";
  if (profile.all.distinct == 0) return ignore("it has no values");
  if (profile.all.cells == 1) return ignore("it has a value in only one row");
  if (profile.all.distinct == 1)
    return profile.missing > 1 ? Choice{Role::category} : ignore("it has only one value");
  if (profile.mostly(profile.dates)) return {Role::date};
  const bool numeric = profile.mostly(profile.numbers);
  if (numeric && is_date_name(name) && io::is_serial_date(profile.low) && io::is_serial_date(profile.high))
    return {Role::date, "as a spreadsheet counts them"};
  const bool is_text = !numeric || holds_codes(name, profile);
  const bool identifies = profile.is_unique() && (is_text || profile.whole) && is_identifier_name(name);
  if (!is_text && !identifies)
    return classifies && counts_rows(table, column) ? ignore(row_counter) : Choice{Role::number};
  if (identifies || profile.seldom_repeats() || (profile.is_unique() && table.size() >= 10)) {
    if (!model::is_rare(profile.missing, table.size()))
      return {Role::category, "its values seldom repeat, so only whether it has one counts", true};
    return ignore(profile.is_unique() ? row_identifier : "most of its values occur only once");
  }
  return {Role::category, numeric ? "its numbers look like codes" : ""};
}

Role choose_target(const io::Table& table, size_t column) {
  const Profile profile = profile_of(table, column);
  if (profile.mostly(profile.numbers)) {
    if (2 * profile.all.distinct <= profile.all.cells && holds_codes(table.names[column], profile))
      return Role::category;
    const bool few = profile.whole && are_few_labels(profile.numbers.distinct, profile.numbers.cells);
    return few ? Role::category : Role::number;
  }
  if (profile.mostly(profile.dates)) return Role::date;
  if (profile.all.distinct > 20 && profile.is_unique()) {
    fail<ValueError>(
        "{}: the target, column {}, has another text in every row, so there are no classes to "
        "learn. Choose another with --target.",
        table.path, io::quote(table.names[column]));
  }
  return Role::category;
}

}  // namespace

std::pair<std::string, Role> parse_override(const std::string& text) {
  const size_t sign = text.rfind('=');
  const auto role = sign == std::string::npos ? std::nullopt : model::role_named(text.substr(sign + 1));
  if (!role)
    fail<UsageError>("--column takes NAME=ignore, number, category or date, not {}.", io::quote(text));
  return {text.substr(0, sign), *role};
}

std::vector<Choice> choose_roles(const io::Table& table, size_t target,
                                 const std::vector<std::string>& overrides) {
  std::vector<std::optional<Role>> given(table.names.size());
  for (const std::string& text : overrides) {
    const auto [name, role] = parse_override(text);
    given[table.column(name)] = role;
  }
  if (!given[target]) given[target] = choose_target(table, target);
  std::vector<Choice> choices;
  for (size_t column = 0; column < given.size(); ++column) {
    if (given[column]) {
      choices.push_back({*given[column], given[column] == Role::ignore ? "as asked" : ""});
    } else {
      choices.push_back(choose_feature(table, column, given[target] == Role::category));
    }
  }
  if (const Role role = choices[target].role; role == Role::ignore || role == Role::date) {
    fail<UsageError>(
        "the target, column {}, must be a number or a category, but its role is \"{}\". Choose "
        "another with --target.",
        io::quote(table.names[target]), model::name_of(role));
  }
  // Beside the target alone, 1, 2, 3 is the input: y as a function of x.
  if (std::ranges::count(choices, Role::ignore, &Choice::role) + 1 == std::ssize(choices)) {
    for (Choice& choice : choices) {
      if (choice.reason == row_counter) choice = {Role::number};
    }
  }
  return choices;
}

}  // namespace weft::cli
