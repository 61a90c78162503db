#include "io/table.hpp"

#include <gmock/gmock.h>

#include <random>

#include "io/cells.hpp"
#include "io/dates.hpp"
#include "io/numbers.hpp"
#include "support/devices.hpp"
#include "support/scratch_folder.hpp"

namespace weft::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::IsNan;

std::vector<double> numbers_of(const std::string& bytes, io::NumberStyle style = {}) {
  return io::read_numbers(table_of(bytes), 0, style);
}

std::vector<double> dates_of(const std::string& bytes, io::DateOrder order = io::DateOrder::unknown) {
  return io::read_dates(table_of(bytes), 0, order);
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(Tables, AreTheSameHoweverTheyWereSaved) {
  const Cells clean{{"name", "x", "y"}, {"Zoé", "1", "2"}, {"b", "3", ""}, {"c", "5", "6"}};
  const std::string body = "name,x,y\nZoé,1,2\nb,3,\nc,5,6\n";
  for (const std::string& bytes : {
           body,
           "\ufeff" + body,
           "name,x,y\nZo\xe9,1,2\nb,3,\nc,5,6\n"s,
           utf16(u"\ufeffname\tx\ty\r\nZoé\t1\t2\r\nb\t3\t\r\nc\t5\t6\r\n", false),
           utf16(u"\ufeffname,x,y\nZoé,1,2\nb,3,\nc,5,6", true),
           utf16(u"name,x,y\nZoé,1,2\nb,3,\nc,5,6", false),
           "name;x;y\r\nZoé;1;2\rb;3;\nc;5;6"s,
           "sep=|\nname|x|y\nZoé|1|2\nb|3|\nc|5|6\n"s,
           "\"name\", \"x\", \"y\"\n\"Zoé\",\"1\",\"2\"\n b , 3\u00a0,\"\"\nc\0,5,6\n"s,
           "Survey, 2024\n\n" + body,
           "Survey,,\n,,\nExported,2024-01-31,\n" + body,
           ",name,x,y,\n,Zoé,1,2,\n  \n,,,,\n,b,3,,\n\n,c,5,6,\n,,,,\n"s,
           "name,x,y\nZoé,1,2\nname,x,y\nb,3,\nc,5,6\n"s,
           body + "Total,9,8\n",
           "```csv\n" + body + "```\n",
       }) {
    EXPECT_EQ(cells_of(bytes), clean) << io::printable(bytes);
  }
}

TEST(Tables, FindTheirHeaderInUnusualPlaces) {
  EXPECT_THAT(table_of(",a,b\n0,1,2\n1,3,4\n").names, ElementsAre("column 1", "a", "b"));
  EXPECT_THAT(table_of("a,,c\n0,1,2\n1,3,4\n").names, ElementsAre("a", "column 2", "c"));
  EXPECT_THAT(table_of("0,1,2,kind\n4.5,1,2,a\n1,3,4,b\n").names, ElementsAre("0", "1", "2", "kind"));
  EXPECT_THAT(table_of("By,Ann\nFor,Bo\n\nx,y\n1,2\n3,4\n5,6\n7,8\n").names, ElementsAre("x", "y"));
  EXPECT_THAT(table_of("Title\na,b\nx,y\nz,w\n").names, ElementsAre("a", "b"));
  EXPECT_EQ(cells_of("x\n1\n2\n"), (Cells{{"x"}, {"1"}, {"2"}}));
  EXPECT_EQ(cells_of(utf16(u"\ufeffa,b\n🐧,5\" nail\n", false)), (Cells{{"a", "b"}, {"🐧", "5\" nail"}}));
  EXPECT_EQ(cells_of("a,b\n\x80 \x93q\x94,c\n")[1][0], "€ “q”");
}

TEST(Tables, NameTheRowTheColumnAndTheCause) {
  for (const auto& [bytes, words] : std::vector<std::pair<std::string, std::vector<std::string>>>{
           {"", {"empty"}},
           {"a,b\n", {"no rows"}},
           {"1.5,2\n3,4\n", {"row 1", "column names"}},
           {"a,b,c\n1,2,3\n\n4,5,6\n7,8", {"row 5", "column \"c\"", "truncated"}},
           {"a,b\n1,2\n3,4,5\n6,7\n8,9\n", {"row 3", "column 3", "quotes"}},
           {"a,b\n1,2\n3,\"x\n", {"row 3", "column 2", "never closes"}},
           {"a,b\n1,2\n\"x\"y,2\n", {"row 3", "column 1", "closing quote"}},
           {"a,a\n1,2\n", {"row 1", "column 2", "twice"}},
           {"a,b\nmm,kg\n1,2\n3,4\n", {"rows 1 and 2", "units"}},
           {"PK\3\4", {"workbook", "CSV"}},
           {utf16(u"\ufeffa,b", false) + "x", {"truncated", "UTF-16"}},
           {std::string(io::max_columns, ','), {"100000 columns"}}}) {
    EXPECT_TRUE(raises<ValueError>([&bytes = bytes] { table_of(bytes); }, words));
  }
}

TEST(Tables, MatchNamesLooselyOnlyWhenThatIsSafe) {
  const io::Table table = table_of("Body Mass (g),a,A,b_1,B1\n1,2,9,4,5\n");
  EXPECT_EQ(table.find("body_mass_g"), 0);
  EXPECT_EQ(table.find("A"), 2);
  EXPECT_EQ(table.find("b1"), std::nullopt);
  EXPECT_TRUE(raises<ValueError>([&] { table.column("mass"); }, {"no column \"mass\"", "\"Body Mass (g)\""}));
}

TEST(CsvCells, ReadBackAsTheSameText) {
  std::mt19937 generator(2);
  const std::string letters = "ab,;\t\"\n |";
  for (int trial = 0; trial < 200; ++trial) {
    std::string text = "<";
    for (int i = 0; i < 6; ++i) text += letters[generator() % letters.size()];
    text += '>';
    EXPECT_EQ(cells_of("a,b\n" + io::csv_cell(text) + ",1\n")[1][0], text);
  }
  EXPECT_EQ(io::csv_cell("=1+1"), "'=1+1");
  EXPECT_EQ(io::csv_cell("-1.5"), "-1.5");
}

TEST(Numbers, AreReadAsPeopleWriteThem) {
  EXPECT_THAT(numbers_of("a;b\n1,5;x\n1.234;x\n-2 000,25;x\nNA;x\n-;x\n"),
              ElementsAre(1.5, 1234, -2000.25, IsNan(), IsNan()));
  EXPECT_THAT(numbers_of("a,b\n\"1,234.5\",x\n(7),x\n8-,x\n−9,x\n１２,x\n+.5e1,x\n"),
              ElementsAre(1234.5, -7, -8, -9, 12, 5));
  EXPECT_THAT(numbers_of("a,b\n$3,x\n-$4.10,x\n"), ElementsAre(3, -4.1));
  EXPECT_THAT(numbers_of("a,b\n3 kg,x\n4kg,x\n"), ElementsAre(3, 4));
  EXPECT_THAT(numbers_of("a,b\n1.234,x\n"), ElementsAre(1.234));
  EXPECT_THAT(numbers_of("a;b\n1.234;0,5\n"), ElementsAre(1234));
  EXPECT_THAT(numbers_of("a;b\n1.234;x\n", {.decimal_mark = '.'}), ElementsAre(1.234));
  for (const char* text : {"1.2.3", "10²", "1,23,4", "e5", "--1", "0x1F", "1 2"}) {
    EXPECT_FALSE(io::parse_number(text)) << text;
  }
}

TEST(Numbers, RoundAsTheStandardLibraryDoes) {
  std::mt19937_64 generator(3);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = std::to_string(generator() >> (generator() % 64));
    text.insert(generator() % (text.size() + 1), ".");
    EXPECT_EQ(io::parse_number(text).value().value, std::stod(text)) << text;
  }
}

TEST(Numbers, ThatCouldBeMisreadAreRefused) {
  for (const auto& [bytes, cause] :
       std::vector<std::pair<std::string, std::string>>{{"a;b\n7;x\n1.234;x\n", "could be 1.234 or 1234"},
                                                        {"a,b\n7,x\n\"1,234\",x\n", "could be 1234 or 1.234"},
                                                        {"a;b\n1.5;x\n2,5;x\n", "decimal mark"},
                                                        {"a,b\n3 kg,x\n4 g,x\n", "\"kg\""},
                                                        {"a,b\n3%,x\n0.04,x\n", "\"%\""},
                                                        {"a,b\n3,x\n1e999,x\n", "finite"},
                                                        {"a,b\n3,x\n#DIV/0!,x\n4,x\n5,x\n", "#DIV/0!"}}) {
    EXPECT_TRUE(raises<ValueError>([&bytes = bytes] { numbers_of(bytes); }, {"row 3, column \"a\"", cause}));
  }
}

constexpr double leap_day = 1'709'164'800;  // 2024-02-29

TEST(Dates, AreReadAsPeopleWriteThem) {
  for (const char* text : {"2024-02-29", "2024/2/29", "29.02.2024", "29/02/2024", "2/29/24", "29 Feb 2024",
                           "29-FEB-24", "February 29, 2024", "2024-02-29T00:00:00Z", "2024-02-29 05:30+05:30",
                           "2024-02-28T19:00:00-0500", "2/29/2024 12:00 AM", "45351"}) {
    EXPECT_THAT(dates_of("a;b\n"s + text + ";x\n"), ElementsAre(leap_day)) << text;
  }
  EXPECT_THAT(dates_of("a,b\n2024-02-29 1:02:03.5 pm,x\n,x\n"), ElementsAre(leap_day + 46'923.5, IsNan()));
  for (const char* text : {"2023-02-29", "1.2.24", "20240229", "2024-02-29 25:00", "12-34-56"}) {
    EXPECT_FALSE(io::is_date(text)) << text;
  }
}

TEST(Dates, TakeTheOrderOfDayAndMonthFromEvidenceOnly) {
  constexpr double march_first = leap_day + 86'400;
  EXPECT_THAT(dates_of("a,b\n01/03/2024,x\n29/02/2024,x\n"), ElementsAre(march_first, leap_day));
  EXPECT_THAT(dates_of("a,b\n03/01/2024,x\n", io::DateOrder::month_first), ElementsAre(march_first));
  EXPECT_TRUE(
      raises<ValueError>([] { dates_of("a,b\n03/01/2024,x\n"); }, {"row 2, column \"a\"", "month first"}));
  EXPECT_TRUE(raises<ValueError>([] { dates_of("a,b\n13/01/2024,x\n01/13/2024,x\n"); }, {"row 3", "row 2"}));
}

}  // namespace
}  // namespace weft::testing
