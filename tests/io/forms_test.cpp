// Tables in the forms that other programs write, and files that are something else.
#include <gmock/gmock.h>

#include "core/host_memory.hpp"
#include "io/bytes.hpp"
#include "io/cells.hpp"
#include "support/devices.hpp"
#include "weft/io.hpp"
#include "weft/ops.hpp"

namespace weft::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

TEST(Tables, AreTheSameGzippedSpacedOrInJson) {
  const Cells clean{{"name", "x", "y"}, {"a b", "1.5", "2"}, {"c", "3", "NA"}, {"d", "5", "6"}};
  const std::string body = "name,x,y\na b,1.5,2\nc,3,NA\nd,5,6\n";
  const std::string lines = R"({"name": "a b", "x": 1.5, "y": 2})"
                            "\r\n\n"
                            R"({"y": "NA", "x": 3, "name": "c"})"
                            "\n"
                            R"({"name": "\u0064", "x": 5, "y": 6})";
  for (const std::string& bytes : {
           deflated(body, true),
           deflated(body.substr(0, 12), true) + deflated(body.substr(12), true),
           "name x y\n\"a b\" 1.5 2\nc 3 NA\nd 5 6\n"s,
           "  name     x   y \r\n  \"a b\"  1.5   2\r\n  c  \t  3  NA\r\n\r\n  d        5   6  "s,
           "# name x y\n\"a b\" 1.5 2\nc 3 NA\nd 5 6\n"s,
           lines,
           deflated("\ufeff" + lines, true),
           R"([{"name": "a b", "x": 1.5, "y": 2}, {"name": "c", "x": 3, "y": "NA"},
               {"name": "d", "x": 5, "y": 6}])"s,
       }) {
    EXPECT_EQ(cells_of(bytes), clean) << io::printable(bytes);
  }
}

TEST(Tables, InJsonHaveAColumnForEachValueThatIsNested) {
  EXPECT_EQ(cells_of(R"({"a": {"b": true}, "v": [1e-3, NaN], "NaN": "NaN"})"
                     "\n"
                     R"({"c": 12345678901234567890123})"),
            (Cells{{"a.b", "v.0", "v.1", "NaN", "c"},
                   {"true", "1e-3", "", "NaN", ""},
                   {"", "", "", "", "12345678901234567890123"}}));
  std::string sparse = R"({"v": [0)";
  for (int i = 1; i < 90'000; ++i) sparse += ",0";
  sparse += "]}\n";
  for (int i = 0; i < 3000; ++i) sparse += "{}\n";
  for (const auto& [bytes, words] : std::vector<std::pair<std::string, std::vector<std::string>>>{
           {"{\"a\": 1}\n\n{\"a\": ", {"row 3", "truncated"}},
           {"{\"a\": 1}\n[1]", {"row 2", "no object"}},
           {"{\"a\": 1}\0{\"a\": 2}"s, {"row 1", "NUL"}},
           {R"({"a": 1, "a": 2})", {"\"a\" twice"}},
           {R"({"a": [[[[[[[[1]]]]]]]]})", {"8 deep"}},
           {"{\"" + std::string(1001, 'k') + "\": 1}", {"1000 bytes"}},
           {sparse, {"268435456 cells"}}}) {
    EXPECT_TRUE(raises<ValueError>([&bytes = bytes] { table_of(bytes); }, words));
  }
}

TEST(Tables, FromRHaveTheirRowNamesInAColumn) {
  const Cells clean{{"column 1", "x", "y"}, {"1", "0.5", "a"}, {"2", "1.5", "b"}, {"3", "2.5", "a"}};
  EXPECT_EQ(cells_of("\"x\" \"y\"\n\"1\" 0.5 \"a\"\n\"2\" 1.5 \"b\"\n\"3\" 2.5 \"a\"\n"), clean);
  EXPECT_EQ(cells_of("x\ty\n1\t0.5\ta\n2\t1.5\tb\n3\t2.5\ta\n"), clean);
  EXPECT_EQ(cells_of("x,y,\n1,0.5,a,\n2,1.5,b,\n3,2.5,a,\n"), clean);
  EXPECT_EQ(cells_of("x,y\n1,0.5,a\n2,1.5,b\n3,2.5,a\n"), clean);
  EXPECT_THAT(cells_of("\"x\",\"y\"\n\"Fiat\",\"p\",\"a\"\n\"Volvo\",\"q\",\"b\"\n")[1],
              ElementsAre("Fiat", "p", "a"));
  // Neither a title nor a decimal comma is taken for that.
  EXPECT_THAT(table_of("Survey, 2024\nid,x,y\n1,0.5,a\n2,1.5,b\n3,2.5,a\n").names,
              ElementsAre("id", "x", "y"));
  EXPECT_TRUE(raises<ValueError>([] { table_of("id,price\n1,3,5\n2,4,25\n3,1,5\n"); }, {"row 2", "quotes"}));
}

TEST(Tables, WithoutNamesKeepEveryRow) {
  for (const std::string& text :
       {"p,x,s\ne,x,y\np,x,s\ne,b,s\np,b,y\n"s, "p,,s\ne,x,y\np,x,s\ne,b,s\np,b,y\n"s,
        "P,X,S\ne,x,y\np,x,s\ne,b,s\np,b,y\n"s,
        "5.1,3.5,setosa\n4.9,3,setosa\n7,3.2,virginica\n6,2,virginica\n5,3,setosa\n"s,
        "?,p,s\n1,e,y\n2,p,s\n3,e,s\n4,p,y\n"s, "0.5 2 1\n0.25 3 0\n0.75 1 1\n1 2 0\n0 4 1\n"s}) {
    const io::Table table = table_of(text);
    EXPECT_THAT(table.names, ElementsAre("column 1", "column 2", "column 3")) << text;
    EXPECT_EQ(table.size(), 5) << text;
  }
}

TEST(Tables, AskWhereTheFirstRowCouldBeNamesOrData) {
  const std::string paired = "red,yes\nblue,no\nred,yes\nblue,no\n";
  EXPECT_TRUE(raises<ValueError>([&] { table_of(paired); }, {"row 1", "--target \"column 2\""}));
  EXPECT_EQ(table_of(paired, {.loose_names = {"column2"}}).size(), 4);
  EXPECT_TRUE(
      raises<ValueError>([] { table_of("400,410,420\n1,2,3\n500,900,700\n"); }, {"row 1", "column names"}));
  const std::string smokers = "name,smoker\nAnn,smoker\nBo,never\nCy,smoker\nDi,never\n";
  EXPECT_TRUE(raises<ValueError>([&] { table_of(smokers); }, {"could be data or the column names"}));
  EXPECT_THAT(table_of(smokers, {.loose_names = {"smoker"}}).names, ElementsAre("name", "smoker"));
  EXPECT_THAT(table_of("tea,milk\ntea,\n,milk\n,milk\ntea,\n").names, ElementsAre("tea", "milk"));
}

TEST(Tables, OfOneColumnKeepItsSpacesAndValuesLikeItsName) {
  EXPECT_EQ(cells_of("full name\nAnn Lee\nBo Chan\n", {.loose_names = {"fullname"}}),
            (Cells{{"full name"}, {"Ann Lee"}, {"Bo Chan"}}));
  EXPECT_EQ(table_of("x\nx\n\"\"\nx\n", {.loose_names = {"x"}, .keeps_empty_rows = true}).size(), 3);
}

TEST(Tables, KeepALastRowNamedTotalUnlessItHoldsSums) {
  const std::string body = "firm,staff,price\nShell,10,1.5\nBP,20,2.5\n";
  EXPECT_EQ(table_of(body + "Total,30,2\n").size(), 2);
  EXPECT_EQ(table_of(body + "Sum,,4.00\n").size(), 2);
  EXPECT_EQ(table_of(body + "Total,15,2\n").size(), 3);
  EXPECT_EQ(table_of("firm,land\nShell,UK\nTotal,France\n").size(), 2);
}

TEST(Encodings, AreFoundOrAskedFor) {
  const auto word_in = [](const std::string& first, const std::string& second,
                          const io::EncodingHints& hints = {}) {
    return cells_of("x,kind\n1," + first + "\n2," + second + "\n", {.encoding = hints})[1][1];
  };
  EXPECT_EQ(word_in("ni\xf1o", "a\xf1o"), "niño");
  EXPECT_EQ(word_in("p\xe4\xe4", "y\xf6"), "pää");
  EXPECT_EQ(word_in("\x80\x80", "\x80"), "€€");
  EXPECT_EQ(word_in("Zoé", "Zo\xe9"), "Zoé");
  EXPECT_EQ(word_in("citt\xe0", "per\xf2"), "città");
  EXPECT_EQ(word_in("cr\xe8me", "c\x9cur"), "crème");
  EXPECT_EQ(word_in("Troms\xf8", "\xc5lesund"), "Tromsø");
  EXPECT_EQ(word_in("S\xe3o Paulo", "Bras\xedlia"), "São Paulo");
  EXPECT_EQ(word_in("Z\xfcrich", "Gen\xe8ve"), "Zürich");
  EXPECT_TRUE(raises<ValueError>([&] { word_in("\352\356\370\352\340", "\361\356\341\340\352\340"); },
                                 {"--encoding"}));  // кошка собака
  EXPECT_TRUE(raises<ValueError>([&] { word_in("\202\315\202\242", "\202\242\202\242\202\246"); },
                                 {"--encoding"}));  // はい いいえ
  EXPECT_TRUE(raises<ValueError>([&] { word_in("m\352\277czyzna", "kobieta"); },
                                 {"--encoding"}));  // mężczyzna kobieta
  EXPECT_TRUE(
      raises<ValueError>([&] { word_in("\277\363\263ty", "bia\263y"); }, {"--encoding"}));  // żółty biały
  EXPECT_TRUE(raises<ValueError>([&] { word_in("ko\350ka", "pes"); }, {"--encoding"}));     // kočka pes
  EXPECT_TRUE(
      raises<ValueError>([&] { word_in("\350erven\341", "\236lut\341"); }, {"--encoding"}));  // červená žlutá
  EXPECT_TRUE(raises<ValueError>([&] { word_in("kad\375n", "erkek"); }, {"--encoding"}));     // kadın erkek
  EXPECT_TRUE(raises<ValueError>([&] { word_in("evet", "hay\375r"); }, {"--encoding"}));      // evet hayır
  EXPECT_TRUE(raises<ValueError>([&] { word_in("\354", "\346"); }, {"--encoding"}));          // м ж
  EXPECT_EQ(word_in("pr\352t \340 porter", "non"), "prêt à porter");
  const std::string cat = "\x94\x4c", dog = "\x8c\xa2";
  EXPECT_TRUE(raises<ValueError>([&] { word_in(cat, dog); }, {"--encoding"}));
  EXPECT_TRUE(raises<ValueError>([&] { word_in("\x97\xc7\x95\x69", "\x95\x73\x97\xc7"); }, {"--encoding"}));
  EXPECT_EQ(word_in(cat, dog, {.asked = "shift-jis"}), "猫");
  EXPECT_EQ(word_in(cat, dog, {.earlier = "CP932"}), "猫");
  EXPECT_EQ(word_in("猫", "犬", {.earlier = "CP932"}), "猫");
  EXPECT_TRUE(
      raises<ValueError>([&] { word_in("a", "\x94", {.asked = "UTF-8"}); }, {"line 3", "--encoding"}));
  EXPECT_TRUE(io::is_encoding("latin-1"));
  EXPECT_FALSE(io::is_encoding("UTF-8//IGNORE"));
}

TEST(OtherFormats, AreNamedWithTheWayForward) {
  const ScratchFolder folder;
  for (const auto& [bytes, words] : std::vector<std::pair<std::string, std::vector<std::string>>>{
           {"PAR1\x15\4\x15", {"Parquet", "to_csv"}},
           {zipped("[Content_Types].xml", "<Types/>"), {"a workbook", "CSV"}},
           {zipped("model/data.pkl", "\x80\2"), {"PyTorch", "save_file"}},
           {zipped("a.csv", "x,y"), {"zip", "unzip"}},
           {"BZh91AY&SY", {"bzip2", "bunzip2"}},
           {"\x89PNG\r\n\x1a\n", {"PNG", "folder"}},
           {"\xff\xd8\xff\xe0", {"JPEG", "folder"}},
           {"version https://git-lfs.github.com/spec/v1\n", {"git lfs pull"}}}) {
    EXPECT_TRUE(raises<ValueError>([&bytes = bytes] { table_of(bytes); }, words));
    EXPECT_TRUE(raises<ValueError>([&bytes = bytes] { table_of(deflated(bytes, true)); }, words));
    EXPECT_TRUE(raises<ValueError>([&, &bytes = bytes] { load(folder.write("a.bin", bytes)); }, words));
  }
  EXPECT_THAT(table_of("BMI,PAR1\n1,2\n").names, ElementsAre("BMI", "PAR1"));
  EXPECT_TRUE(
      raises<ValueError>([] { table_of(deflated("a,b\n1,2\n", true).substr(0, 20)); }, {"truncated"}));
}

TEST(OtherFormats, DoNotLendTheirExtensionToSafetensors) {
  const ScratchFolder folder;
  for (const char* name : {"m.onnx", "m.PT", "m.csv", "m.h5", "m.safetensors.gz"}) {
    EXPECT_TRUE(raises<ValueError>([&] { save(folder.path(name), {{"a", ones({2})}}); }, {".safetensors"}));
    EXPECT_FALSE(std::filesystem::exists(folder.path(name)));
  }
  // Release 0.1.0 did write such files.
  for (const char* name : {"old.pt", "old.json"}) {
    const std::string path =
        folder.write(name, safetensors(R"({"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})", "\7"));
    EXPECT_EQ(load(path).at("a").item<int>(), 7);
    save(path, {{"b", ones({2})}});
    EXPECT_TRUE(load(path).contains("b"));
  }
}

TEST(Room, IsTheLeastThatAnyControlGroupAllows) {
  const ScratchFolder root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup/job/task", "sys/fs/cgroup/memory/old"})
    std::filesystem::create_directories(root.path(folder));
  EXPECT_EQ(control_group_memory(root.path()), std::nullopt);
  root.write("proc/self/cgroup", "0::/job/task\n");
  root.write("sys/fs/cgroup/job/task/memory.max", "max\n");
  EXPECT_EQ(control_group_memory(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/memory.max", "9000\n");
  EXPECT_EQ(control_group_memory(root.path()), 5000);
  root.write("proc/self/cgroup", "5:cpu,cpuacct:/job\n4:memory:/old\n");
  root.write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(control_group_memory(root.path()), 7000);
}

}  // namespace
}  // namespace weft::testing
