#include "io/dates.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "core/check.hpp"
#include "io/numbers.hpp"

namespace weft::io {
namespace {

constexpr size_t min_date_bytes = 6, max_date_bytes = 100;

// A run of digits, or a month's name.
struct Part {
  int value = 0;
  size_t digits = 0;
  bool is_name() const { return digits == 0 && value > 0; }
};

class DateParser {
 public:
  explicit DateParser(std::string_view text) : rest_(text) {}

  std::optional<double> parse(DateOrder order) {
    const std::optional<double> day = take_day(order);
    if (!day || rest_.empty()) return day;
    take(",");
    if (!take("t") && !take(" ")) return std::nullopt;
    const std::optional<double> time = take_time();
    const std::optional<double> offset = take_offset();
    if (!time || !offset || !rest_.empty()) return std::nullopt;
    return *day + *time - *offset;
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  Part take_number(size_t most_digits) {
    Part part;
    for (; part.digits < most_digits && !rest_.empty() && is_digit(rest_[0]); rest_.remove_prefix(1)) {
      part = {10 * part.value + (rest_[0] - '0'), part.digits + 1};
    }
    return part;
  }

  Part take_part() {
    static constexpr std::array<std::string_view, 12> months{"january",   "february", "march",    "april",
                                                             "may",       "june",     "july",     "august",
                                                             "september", "october",  "november", "december"};
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    for (int month = 0; word.size() >= 3 && month < 12; ++month) {
      if (months[month].starts_with(word) && take(word)) return {.value = month + 1};
    }
    return take_number(4);
  }

  char take_gap() {
    if (take(", ") || take(". ")) return ' ';
    for (const char gap : {'-', '/', '.', ' '}) {
      if (take({&gap, 1})) return gap;
    }
    return 0;
  }

  std::optional<double> take_day(DateOrder order) {
    const Part first = take_part();
    const char gap = take_gap();
    const Part second = take_part();
    const char second_gap = take_gap();
    const Part third = take_part();
    const bool named = first.is_name() || second.is_name();
    if (gap == 0 || second_gap == 0 || (!named && (gap != second_gap || gap == ' '))) return std::nullopt;

    Part year = third, month = second, day = first;
    if (first.digits == 4) {
      std::swap(year, day);
    } else if (first.is_name() || (!named && gap != '.' && order == DateOrder::month_first)) {
      std::swap(month, day);
    }
    // 1.2.24 is more likely a version than a day.
    const bool short_year =
        year.digits == 2 && (named || gap == '/' || (day.digits == 2 && month.digits == 2));
    if ((year.digits != 4 && !short_year) || day.digits == 0 || day.digits > 2 || month.digits > 2)
      return std::nullopt;
    if (short_year) year.value += year.value < 69 ? 2000 : 1900;
    const auto date = std::chrono::year(year.value) / month.value / day.value;
    if (!date.ok()) return std::nullopt;
    return 86400.0 * static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
  }

  std::optional<double> take_time() {
    Part hour = take_number(2);
    const Part minute = take(":") ? take_number(2) : Part();
    const Part second = take(":") ? take_number(2) : Part{0, 2};
    double fraction = 0;
    if (take(".") || take(",")) {
      const Part digits = take_number(9);
      fraction = digits.value / std::pow(10.0, digits.digits);
    }
    take(" ");
    if (const bool afternoon = take("pm"); afternoon || take("am")) {
      if (hour.value < 1 || hour.value > 12) return std::nullopt;
      hour.value = hour.value % 12 + (afternoon ? 12 : 0);
    }
    if (hour.digits == 0 || minute.digits != 2 || second.digits != 2) return std::nullopt;
    if (hour.value > 24 || minute.value > 59 || second.value > 60) return std::nullopt;
    return 3600 * hour.value + 60 * minute.value + second.value + fraction;
  }

  std::optional<double> take_offset() {
    take(" ");
    if (!take("z") && !take("utc")) take("gmt");
    const bool west = take("-");
    if (!west && !take("+")) return 0;
    const Part hours = take_number(2);
    take(":");
    const Part minutes = take_number(2);
    if (hours.digits == 0 || hours.value > 14 || minutes.value > 59) return std::nullopt;
    return (west ? -60 : 60) * (60 * hours.value + minutes.value);
  }

  std::string_view rest_;
};

std::optional<double> parse_serial_date(std::string_view cell, char decimal_mark) {
  constexpr double start_of_1970 = 25'569;
  const std::optional<Quantity> days = parse_number(cell, decimal_mark == ',' ? ',' : '.');
  if (!days || !days->unit.empty() || !is_serial_date(days->value)) return std::nullopt;
  return (days->value - start_of_1970) * 86'400;
}

DateOrder choose_order(const Table& table, size_t column, DateOrder earlier) {
  std::optional<size_t> witness, doubtful;
  DateOrder found = earlier;
  for (size_t row = 0; row < table.size(); ++row) {
    const auto by_day = parse_date(table.cell(row, column), DateOrder::day_first);
    const auto by_month = parse_date(table.cell(row, column), DateOrder::month_first);
    if (by_day == by_month) continue;
    if (by_day && by_month) {
      doubtful = doubtful.value_or(row);
      continue;
    }
    const DateOrder order = by_day ? DateOrder::day_first : DateOrder::month_first;
    if (witness && order != found) {
      table.reject(row, column,
                   fmt::format("has its day and month in another order than {} in row {}. Write "
                               "dates as year-month-day.",
                               quote(table.cell(*witness, column)), table.rows[*witness] + 1));
    }
    witness = row;
    found = order;
  }
  if (doubtful && found == DateOrder::unknown) {
    table.reject(*doubtful, column,
                 "could have the day or the month first, and no other date tells. Write dates "
                 "as year-month-day.");
  }
  return found;
}

}  // namespace

std::optional<double> parse_date(std::string_view cell, DateOrder order) {
  if (cell.size() < min_date_bytes || cell.size() > max_date_bytes) return std::nullopt;
  return DateParser(fold_case(plain_form(cell))).parse(order);
}

bool is_date(std::string_view cell) {
  return parse_date(cell, DateOrder::day_first) || parse_date(cell, DateOrder::month_first);
}

std::vector<double> read_dates(const Table& table, size_t column, DateOrder& order, std::string_view advice) {
  order = choose_order(table, column, order);
  std::vector<double> seconds(table.size(), NAN);
  for (size_t row = 0; row < table.size(); ++row) {
    if (is_missing_number(table.cell(row, column))) continue;
    std::optional<double> date = parse_date(table.cell(row, column), order);
    if (!date) date = parse_serial_date(table.cell(row, column), table.decimal_mark);
    if (!date) table.reject(row, column, fmt::format("is not a date. Write it as year-month-day{}.", advice));
    seconds[row] = *date;
  }
  return seconds;
}

}  // namespace weft::io
