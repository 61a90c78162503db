// Dates and times as people write them: 2024-02-01T10:30Z or 01.02.2024 or 1 Feb 2024.
#pragma once

#include "io/table.hpp"

namespace weft::io {

/// Whether 01/02/2024 is in February or in January.
enum class DateOrder : uint8_t { unknown, day_first, month_first };

/// Seconds since 1970 began. A time without an offset counts as UTC.
std::optional<double> parse_date(std::string_view cell, DateOrder order);

/// In either order.
bool is_date(std::string_view cell);

/// Whether a number could be a spreadsheet's count of days, for 1927 to 2173.
constexpr bool is_serial_date(double days) { return days >= 10'000 && days < 100'000; }

/// NaN where a value is missing. Serial dates count too. `order` brings what an earlier file showed, which is
/// used if this one leaves it open, and leaves with what is now known. `advice` ends the error for a cell
/// that is no date.
std::vector<double> read_dates(const Table& table, size_t column, DateOrder& order,
                               std::string_view advice = "");

}  // namespace weft::io
