// What decides the target is used, and what is unlike the training data is pointed out.
#include <fmt/format.h>

#include <random>

#include "cli/command.hpp"
#include "model/lookup.hpp"
#include "weft/ops.hpp"
#include "weft/predictor.hpp"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Cell = std::function<std::string(int)>;

bool is_yes(int row) { return row >= 50; }

/// Trains on a column of noise and the one that decides, and saves "model".
nlohmann::json train_on_column(const ScratchFolder& folder, const std::string& name, const Cell& cell) {
  const std::string data =
      folder.write("a.csv", csv("noise," + name + ",y", 100, [&](int i) {
                     return fmt::format("{}.5,{},{}", i % 5, cell(i), is_yes(i) ? "yes" : "no");
                   }));
  return trained({data, "--epochs", "60", "--out", folder.path("model"), "--overwrite"});
}

Cell either(const std::string& yes, const std::string& no) {
  return [=](int row) { return is_yes(row) ? yes : no; };
}

TEST(Columns, ThatDecideAreUsed) {
  const ScratchFolder folder;
  for (const auto& [name, cell, role] : std::vector<std::tuple<std::string, Cell, std::string>>{
           {"mark", either("x", ""), "category"},
           {"flag", either("", "1"), "category"},
           {"region", either("NA", "EU"), "category"},
           {"year", [](int i) { return std::to_string(1900 + i); }, "number"},
           {"day", [](int i) { return std::to_string(1 + i); }, "number"},
           {"dose", [](int i) { return std::to_string(20 + i); }, "number"},
           {"income", [](int i) { return is_yes(i) ? "" : std::to_string(i % 9); }, "number"},
           {"left", [](int i) { return is_yes(i) ? "" : fmt::format("2024-03-1{}", i % 9); }, "date"},
           {"complaint", [](int i) { return is_yes(i) ? fmt::format("text {}", i) : ""; }, "category"},
           {"area", [](int i) { return fmt::format("00{}", 501 + 2 * (i % 3) + (is_yes(i) ? 1 : 0)); },
            "category"},
           {"order date", [](int i) { return std::to_string(45000 + 3 * i); }, "date"},
           {"zip", either("90210", "10001"), "category"},
           {"store_id", either("7", "8"), "category"}}) {
    const nlohmann::json result = train_on_column(folder, name, cell);
    EXPECT_EQ(result["columns"][name], role) << name;
    EXPECT_GE(result["test_accuracy"], 0.9) << name;
  }
}

TEST(Columns, ThatOnlyCountTheRowsDoNotGiveTheClassAway) {
  const ScratchFolder folder;
  for (const char* name : {"Id", "patient", ""}) {
    EXPECT_EQ(train_on_column(
                  folder, name,
                  [](int i) { return std::to_string(i + 1); })["columns"][*name != 0 ? name : "column 2"],
              "ignore");
  }
}

TEST(Columns, HaveNAAsAValueInQuotesOrAmongCodes) {
  const ScratchFolder folder;
  const auto classes_of = [&](const Arguments& labels) {
    const std::string data = folder.write(
        "a.csv", csv("x,y", 24, [&](int i) { return fmt::format("{}.5,{}", i, labels[i % labels.size()]); }));
    const int rows = trained({data, "--epochs", "1", "--out", folder.path("model"), "--overwrite"})["rows"];
    return std::pair(rows, Predictor::load(folder.path("model")).classes());
  };
  EXPECT_EQ(classes_of({"NA", "EU"}), std::pair(24, Arguments{"EU", "NA"}));
  EXPECT_EQ(classes_of({"NA", "EMEA", "APAC"}), std::pair(24, Arguments{"NA", "APAC", "EMEA"}));
  EXPECT_EQ(classes_of({"\"NA\"", "\"Asia\"", "NA"}), std::pair(16, Arguments{"NA", "Asia"}));
  EXPECT_EQ(classes_of({"NA", "YES", "NO"}), std::pair(16, Arguments{"NO", "YES"}));
  EXPECT_EQ(classes_of({"NA", "M", "F"}), std::pair(16, Arguments{"F", "M"}));
}

TEST(Columns, ThatAreUnlikeTheTrainingDataAreNamedInAWarning) {
  const ScratchFolder folder;
  const auto warnings = [&](const Arguments& cells) {
    const Prediction result =
        Predictor::load(folder.path("model"))
            .predict_table({{"noise", Arguments(cells.size(), "1.5")}, {"mass", cells}});
    EXPECT_EQ(result.labels.size(), cells.size());
    return result.warnings;
  };
  const auto is_far = ElementsAre(HasSubstr("column \"mass\" has values from"));
  train_on_column(folder, "mass", [](int i) { return std::to_string(3000 + 30 * i); });
  EXPECT_THAT(warnings({"2900", "", "6100"}), IsEmpty());
  EXPECT_THAT(warnings({"4.2"}), is_far);
  EXPECT_THAT(warnings({"4000", "4000000"}), is_far);
  EXPECT_THAT(warnings({"", "NA"}), ElementsAre(HasSubstr("column \"mass\" is empty in every row")));
  // 0 to 1 lies within 0 to 255.
  train_on_column(folder, "mass", [](int i) { return std::to_string(i * 37 % 256); });
  EXPECT_THAT(warnings({"0", "1"}), IsEmpty());
  EXPECT_THAT(warnings({"0", "0.1", "0.3", "0.5", "0.8", "1"}), is_far);
}

WEFT_DEVICE_SUITE(LookedUpCategories);

TEST_P(LookedUpCategories, GiveWhatTheirFlagsWould) {
  std::mt19937 random(5);
  std::map<std::string, Arguments> cells;
  constexpr int rows = 200;
  for (int row = 0; row < rows; ++row) {
    cells["a"].push_back(row % 9 == 0 ? "" : fmt::format("a{}", random() % 40));
    cells["b"].push_back(fmt::format("{}", random() % 100));
    cells["c"].push_back(fmt::format("c{}", random() % 3));
    cells["d"].push_back(fmt::format("d{}", row < 150 ? random() % 20 : 99));
  }
  const io::Table table = io::make_table(cells);
  io::Notes notes;
  std::vector<model::Column> columns;
  for (size_t at = 0; at < 4; ++at) {
    columns.push_back(model::fit_column(table, at, at == 1 ? model::Role::number : model::Role::category,
                                        model::all_rows(150), notes));
  }
  std::vector<float> flags;
  for (size_t row = 0; row < rows; ++row) {
    for (const model::Column& column : columns) {
      const std::string& cell = cells[column.name][row];
      const bool is_known = std::ranges::count(column.categories, cell) > 0;
      if (column.name == "b") flags.push_back(column.scales[0].apply(std::stod(cell)));
      for (size_t i = 0; i < column.categories.size(); ++i)
        flags.push_back(is_known ? (cell == column.categories[i] ? 1 : 0) - column.scales[i].mean : 0);
      if (column.missing)
        flags.push_back(is_known || cell.empty() ? (cell.empty() ? 1 : 0) - column.missing->mean : 0);
    }
  }
  const Tensor expected = asarray(flags, {rows, std::ssize(flags) / rows}).to(GetParam());
  const Tensor stored = model::encode_table(columns, table, model::all_rows(rows), notes).to(GetParam());
  EXPECT_EQ(stored.shape(), (Shape{rows, 7}));
  EXPECT_TRUE(close(model::expander(columns)(stored), expected, 1e-6));
  const nn::Linear layer(expected.shape()[1], 5);
  layer.to(Device(GetParam()));
  EXPECT_TRUE(close(model::with_lookup(layer, columns)(stored), layer(expected), 1e-3));
}

TEST_P(LookedUpCategories, AreLearnedWhateverTheFirstLayer) {
  const ScratchFolder folder;
  const std::string data = folder.write(
      "a.csv", csv("town,y", 400, [](int i) { return fmt::format("town {},{}", i % 20, i % 20 % 3); }));
  for (const char* layers : {"linear(8) relu", "dropout(0.1)"})
    EXPECT_EQ(
        trained({data, "--model", layers, "--epochs", "4", "--lr", "0.05"}, GetParam())["test_accuracy"], 1)
        << layers;
}

TEST(Rows, ComeOutOfPredictOneForEachThatGoesIn) {
  const ScratchFolder folder;
  const std::string model = folder.path("model");
  trained({folder.write("a.csv", csv("a,y", 20, [](int i) { return fmt::format("{},{}.5", i, 2 * i); })),
           "--epochs", "1", "--out", model});
  for (const auto& [text, cells] : std::vector<std::pair<std::string, Arguments>>{
           {"a\n1\n\"\"\n3\n", {"1", "", "3"}},
           {"a\n\n1\n\n3\n\"\"\n\n\n", {"", "1", "", "3", ""}},
           {"a\r\r\n1\r\r\n3\r\r\n", {"1", "3"}},
           {"a,b\n1,p\n,\n\n3,q\n,\n", {"1,p", ",", "3,q", ","}},
           {"a,b\n1,p\n,\n,\n", {"1,p"}},
           {"firm,a\nShell,1\nBP,2\nTotal,7\n", {"Shell,1", "BP,2", "Total,7"}},
           {"firm,a\nShell,1\nBP,2\nTotal,3\n", {"Shell,1", "BP,2"}},
           {"{\"a\": 1}\n{}\n{\"a\": null}\n", {"1", "", ""}}}) {
    Arguments lines = split(output_of({"predict", model, folder.write("new.csv", text)}), '\n');
    lines.erase(lines.begin());
    for (std::string& line : lines) line.erase(0, line.find(',') + 1);
    EXPECT_EQ(lines, cells) << text;
  }
}

TEST(Rows, WithoutNamesAreMatchedByPlaceWithOrWithoutTheTarget) {
  const ScratchFolder folder;
  const std::string model = folder.path("model");
  const std::string data =
      folder.write("a.data", csv("no,red,big", 59, [](int i) {
                     return fmt::format("{},{},{}", i % 2 == 0 ? "yes" : "no", i % 2 == 0 ? "green" : "red",
                                        i % 3 == 0 ? "small" : "big");
                   }));
  EXPECT_EQ(trained({data, "--target", "column 1", "--out", model})["rows"], 60);
  EXPECT_EQ(trained({data, "--resume", "--out", model})["rows"], 60);
  const Predictor predictor = Predictor::load(model);
  EXPECT_EQ(predictor.predict(data).labels.size(), 60);
  EXPECT_THAT(predictor.predict(folder.write("b.data", "green,big\nred,big\n")).labels,
              ElementsAre("yes", "no"));
  EXPECT_TRUE(refuses(1, {"predict", model, folder.write("c.data", "a,b,c,d\n")}, {"4 columns", "the 3"}));
}

}  // namespace
}  // namespace weft::testing
