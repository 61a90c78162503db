// Files that are made to cost much time or memory.
#include "io/bytes.hpp"
#include "io/numpy.hpp"
#include "io/safetensors.hpp"
#include "io/table.hpp"
#include "support/devices.hpp"
#include "support/npz.hpp"
#include "support/scratch_folder.hpp"

namespace weft::testing {
namespace {

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(Limits, ASafetensorsHeaderHasBoundedEntriesAndValues) {
  const ScratchFolder folder;
  const auto read = [&](const std::string& header) {
    return io::read_safetensors(folder.write("a", safetensors(header, "")));
  };
  std::string entries;
  for (int i = 0; i < 100'000; ++i)
    entries += '"' + std::to_string(i) + R"(":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},)";
  entries.pop_back();
  EXPECT_EQ(read('{' + entries + '}').arrays.size(), 100'000);
  EXPECT_TRUE(
      raises<ValueError>([&] { read('{' + entries + R"(,"more":0})"); }, {"limit of 100000 entries"}));
  EXPECT_TRUE(raises<ValueError>([&] { read(R"({"a":{"shape":[)" + repeated("0,", 2'000'000) + "0]}}"); },
                                 {"limit of 2000000 values"}));
}

TEST(Limits, AZipMemberUnpacksToNoMoreThanItsDirectorySays) {
  const ScratchFolder folder;
  std::string zip = zipped("a.npy", npy("'|u1'", "(100000,)", std::string(100'000, '\0')));
  zip.replace(zip.find("PK\1\2") + 24, 4, little(1000, 4));
  EXPECT_TRUE(raises<ValueError>([&] { read_npz(folder.write("a.npz", zip)); }, {"needs 100000 bytes"}));
}

// Looking at each of the header's cells for each row would take 10^10 steps.
TEST(Limits, AHeaderWithManyEmptyCellsCostsNothingForEachRow) {
  const ScratchFolder folder;
  io::Notes notes;
  const std::string text =
      "a,b" + std::string(99'990, ',') + '\n' + repeated("1,2\n", 100'000) + repeated("a,b\n", 100'000);
  const io::Table table = io::read_table(folder.write("a.csv", text), notes);
  EXPECT_EQ(table.names.size(), 2);
  EXPECT_EQ(table.size(), 100'000);
}

// So would looking for sums, or for the last column that is used, in rows that lack nearly all columns.
TEST(Limits, ShortRowsUnderAWideOneAreRefusedOrReadAtOnce) {
  const ScratchFolder folder;
  io::Notes notes;
  std::string names = "a";
  for (int i = 1; i < 50'000; ++i) names += ",n" + std::to_string(i);
  const std::string rows = repeated("x,1\n", 200'000);
  const std::string totals = folder.write("a.csv", names + '\n' + rows + "Total" + repeated(",7", 49'999));
  EXPECT_TRUE(raises<ValueError>([&] { io::read_table(totals, notes); }, {"row 2", "ends after 2"}));
  const std::string padded = folder.write("b.csv", "x,1" + std::string(49'999, ',') + '\n' + rows);
  EXPECT_EQ(io::read_table(padded, notes, {.numbering = io::Numbering{2, 1}}).size(), 200'001);
}

}  // namespace
}  // namespace weft::testing
