// What a column's name says about its values.
#pragma once

#include <string>

namespace weft::cli {

/// Such as "id", "index" or "PassengerId".
bool is_identifier_name(const std::string& name);
/// Such as "store_id" or "area code": its numbers tell things apart and measure nothing.
bool is_code_name(const std::string& name);
bool is_postcode_name(const std::string& name);
bool is_date_name(const std::string& name);
/// Such as "year" or "time_step": counting is how it measures.
bool is_time_name(const std::string& name);

}  // namespace weft::cli
