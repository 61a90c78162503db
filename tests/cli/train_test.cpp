#include <fmt/format.h>

#include "cli/command.hpp"
#include "holdout.hpp"
#include "io/bytes.hpp"

namespace weft::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

WEFT_DEVICE_SUITE(TrainCommand);

TEST_P(TrainCommand, LearnsThePenguinsInAFewEpochs) {
  const json result = trained({penguins, "--target", "species", "--epochs", "10"}, GetParam());
  EXPECT_EQ(result["device"], GetParam());
  EXPECT_EQ(result["steps"], 90);  // 275 rows in batches of 32
  EXPECT_GE(result["test_accuracy"], 0.95);
}

TEST(Train, ClassifiesThePenguinsWithNoOption) {
  for (const char* seed : {"0", "1", "2"}) {
    const json result = trained({penguins, "--target", "species", "--seed", seed});
    EXPECT_EQ(result["task"], "classification");
    EXPECT_EQ(result["rows"], 344);
    EXPECT_GE(result["test_accuracy"], 0.95) << seed;
  }
}

TEST(Train, ReportsARegressionInTheTargetsUnits) {
  const ScratchFolder folder;
  // Each x has two targets 60 apart, so the best possible error is 30. In float32 every x would be equal.
  const std::string data = folder.write("a.csv", csv("x,y", 200, [](int i) {
                                          return fmt::format("{},{}", 1'700'000'000'000 + i / 2,
                                                             1e6 + 5 * (i - i % 2) + 60 * (i % 2));
                                        }));
  const json result = trained({data, "--test", data});
  EXPECT_EQ(result["task"], "regression");
  EXPECT_GE(result["test_rmse"], 29.99);
  EXPECT_LE(result["test_rmse"], 32);
  EXPECT_TRUE(trained({data, "--holdout", "0", "--epochs", "1"})["test_rmse"].is_null());
}

TEST(Train, GivesEachColumnARoleThatCanBeOverridden) {
  const ScratchFolder folder;
  const std::string data = folder.write(
      "a.csv", csv("n,user_id,note,same,day,zip,colour,grade", 40, [](int i) {
        return fmt::format("{},{},note {},1,2024-03-{:02},{},{},{}", i, 7 * i, i, 1 + i % 28, 100 + i % 3,
                           i % 2 == 0 ? "red" : "blue", i < 2 ? "" : std::to_string(i % 4));
      }));
  const json guessed = trained({data, "--epochs", "1"});
  EXPECT_EQ(guessed["columns"],
            json::parse(R"({"n": "ignore", "user_id": "ignore", "note": "ignore", "same": "ignore",
      "day": "date", "zip": "number", "colour": "category", "grade": "target"})"));
  EXPECT_EQ(guessed["task"], "classification");
  EXPECT_EQ(guessed["rows"], 38);
  const std::string log = weft_command({"train", data, "--epochs", "1"}).err;
  EXPECT_THAT(log, HasSubstr("row identifier"));
  EXPECT_THAT(log, HasSubstr("dropped 2 rows"));

  const json told = trained({"--column", "zip=category", "--column", "grade=number", data, "--epochs", "1"});
  EXPECT_EQ(told["columns"]["zip"], "category");
  EXPECT_EQ(told["task"], "regression");
}

TEST(Train, PointsOutSpellingsThatItMergedAndALoneClass) {
  const ScratchFolder folder;
  const std::string data = folder.write(
      "a.csv", csv("x,y", 40, [](int i) {
        return fmt::format("{}.5,{}", i, i == 0 ? "CAT" : i == 1 ? "dgo" : i % 2 == 0 ? "cat" : "dog");
      }));
  const std::string log = weft_command({"train", data, "--epochs", "1"}).err;
  EXPECT_THAT(log, HasSubstr(R"(row 2, column "y": "CAT" was taken for another spelling of "cat")"));
  EXPECT_THAT(log, HasSubstr(R"(row 3, column "y": "dgo" is a class with only this row)"));
}

TEST(Train, DependsOnTheSeedButNotOnHowTheTableWasSaved) {
  const ScratchFolder folder;
  const std::string clean =
      folder.write("a.csv", csv("a,b,y", 30, [](int i) {
                     return fmt::format("{}.5,{},{}", i % 7, i % 3 == 0 ? "café" : "tea", i % 2);
                   }));
  const std::string messy = folder.write("b.csv", "Title\r\n\r\n" + csv("y;b;a\r", 30, [](int i) {
                                                    return fmt::format("{}.0;{};{},5\r", i % 2,
                                                                       i == 3       ? "Cafe\u0301"
                                                                       : i % 3 == 0 ? "café"
                                                                                    : "tea",
                                                                       i % 7);
                                                  }));
  const json expected = trained({clean, "--epochs", "2"});
  EXPECT_EQ(trained({messy, "--epochs", "2", "--target", "y"}), expected);
  EXPECT_NE(trained({clean, "--epochs", "2", "--seed", "1"}), expected);
}

TEST(Train, TestsOnTheT10kPairOfAFolder) {
  const ScratchFolder folder;
  std::string images, labels;
  for (int i = 0; i < 40; ++i) {
    images += little(uint64_t{200} << (8 * (i % 4)), 4);
    labels += static_cast<char>(i % 4);
  }
  folder.write("train-images-idx3-ubyte.gz", deflated(idx(8, {40, 2, 2}, images), true));
  folder.write("train-labels-idx1-ubyte", idx(8, {40}, labels));
  folder.write("t10k-images-idx3-ubyte", idx(8, {4, 2, 2}, images.substr(0, 16)));
  folder.write("t10k-labels-idx1-ubyte", idx(8, {4}, little(0x00020100, 4)));  // the last label is wrong
  for (const char* optimizer : {"adam", "sgd"}) {
    EXPECT_EQ(trained({folder.path(), "--epochs", "40", "--optimizer", optimizer})["test_accuracy"], 0.75);
  }
  folder.write("train-labels-idx1-ubyte", idx(8, {39}, labels.substr(1)));
  EXPECT_TRUE(refuses(1, {"train", folder.path()}, {"40 rows", "(39,)"}));
}

TEST(Train, ConvolvesImagesAndFinishesALastBatchOfOneRow) {
  const ScratchFolder folder;
  std::string images, labels;
  for (int i = 0; i < 9; ++i) {  // a stroke across or down, in three places
    for (int pixel = 0; pixel < 25; ++pixel)
      images += (i % 2 == 0 ? pixel / 5 : pixel % 5) == 1 + i % 3 ? 'x' : ' ';
    labels += static_cast<char>(i % 2);
  }
  for (const std::string part : {"train", "t10k"}) {
    folder.write(part + "-images-idx3-ubyte", idx(8, {9, 5, 5}, images));
    folder.write(part + "-labels-idx1-ubyte", idx(8, {9}, labels));
  }
  const std::string model = folder.path("model");
  const char* layers = "conv(4, 2) batchnorm relu maxpool(2) linear(8) batchnorm dropout(0.1)";
  EXPECT_EQ(trained({folder.path(), "--model", layers, "--batch-size", "4", "--out", model})["test_accuracy"],
            1);
  EXPECT_EQ(split(output_of({"predict", model, folder.path()}), '\n').size(), 10);
  EXPECT_TRUE(refuses(1, {"train", folder.path(), "--model", "conv(4,3) maxpool(4)"}, {"maxpool", "(3, 3)"}));
  EXPECT_TRUE(refuses(1, {"train", folder.path(), "--model", "linear(4) conv(4,3)"}, {"before linear"}));
  EXPECT_TRUE(refuses(1, {"train", penguins, "--model", "conv(4,3)"}, {"is a table"}));
  EXPECT_TRUE(refuses(2, {"train", penguins, "--model", "conv(4)"}, {"conv(16,3)"}));
}

TEST(Train, ConvolvesByDefaultWhereRowsAreImages) {
  const ScratchFolder folder;
  folder.write("train-labels-idx1-ubyte", idx(8, {4}, little(0x01000100, 4)));
  const auto plan_for = [&](const std::string& images) {
    folder.write("train-images-idx3-ubyte", images);
    const CommandResult result =
        weft_command({"train", folder.path(), "--epochs", "1", "--holdout", "0", "--device", "cpu"});
    EXPECT_EQ(result.status, 0) << result.err;
    return result.err;
  };
  const std::string pixels(size_t{4} * 16 * 16 * 3, 'x');
  EXPECT_THAT(plan_for(idx(8, {4, 16, 16, 3}, pixels)), ::testing::HasSubstr("model \"conv("));
  EXPECT_THAT(plan_for(idx(8, {4, 96, 8}, pixels)), ::testing::HasSubstr("model \"linear("));
}

TEST(Holdout, TakesTheSameShareOfEachClassAndLeavesEachARow) {
  std::vector<size_t> rows;
  std::vector<int64_t> classes;
  for (size_t row = 0; row < 101; ++row) {
    rows.push_back(row);
    classes.push_back(row < 90 ? 0 : row < 100 ? 1 : 2);
  }
  for (int seed = 0; seed < 10; ++seed) {
    const cli::Split parts = cli::hold_out(rows, classes, 0.5, seed);
    std::vector<int> counts(3);
    for (const size_t row : parts.test) ++counts[classes[row]];
    EXPECT_THAT(counts, ::testing::ElementsAre(45, 5, 0));
    std::vector<size_t> together;
    std::ranges::merge(parts.train, parts.test, std::back_inserter(together));
    EXPECT_EQ(together, rows);
  }
}

TEST(Command, EndsWithStatus2AfterAWrongCall) {
  EXPECT_TRUE(refuses(2, {}, {"train, predict, export, devices or cache"}));
  EXPECT_TRUE(refuses(2, {"train"}, {"DATA"}));
  for (const Arguments& wrong : std::vector<Arguments>{{"--epochs", "0", "--epochs"},
                                                       {"--epochs", "many", "many"},
                                                       {"--lr", "nan", "positive"},
                                                       {"--holdout", "20", "below 1"},
                                                       {"--optimizer", "lion", "adamw"},
                                                       {"--device", "tpu", "cuda:N"},
                                                       {"--column", "sex=text", "category"},
                                                       {"--model", "linear(8) rleu", "\"rleu\""},
                                                       {"--model", "linear(1.5)", "width"},
                                                       {"--model", "linear(8", "bracket"},
                                                       {"--model", "dropout(1)", "probability"},
                                                       {"--resume", "--json", "--out"},
                                                       {"--epoch", "3", "--epoch"}}) {
    EXPECT_TRUE(refuses(2, {"train", penguins, wrong[0], wrong[1]}, {wrong[2]}));
  }
}

TEST(Command, EndsWithStatus1AfterBadDataAndLosesNothing) {
  const ScratchFolder folder;
  const std::string model = folder.write("model", "old");
  const std::string text =
      csv("x,y", 30, [](int i) { return i == 9 ? "oops,1" : fmt::format("{}.5,{}", i, i % 2); });
  const std::string dirty = folder.write("a.csv", text);
  EXPECT_TRUE(refuses(1, {"train", dirty, "--out", model, "--overwrite"},
                      {"row 11, column \"x\"", "\"oops\"", "x=category"}));
  EXPECT_TRUE(refuses(1, {"train", folder.path("none.csv")}, {"none.csv", "No such file"}));
  EXPECT_TRUE(refuses(1, {"train", penguins, "--target", "kind"}, {"\"kind\"", "\"species\""}));
  EXPECT_TRUE(refuses(1, {"train", penguins, "--out", folder.path("no/model")}, {"cannot write"}));
  EXPECT_TRUE(refuses(1, {"train", penguins, "--device", "cuda:99"}, {"cuda"}));
  EXPECT_TRUE(refuses(1, {"train", penguins, "--model", "linear(999999) linear(999999)"}, {"parameters"}));
  EXPECT_TRUE(refuses(1,
                      {"train", penguins, "--target", "body_mass_g", "--optimizer", "sgd", "--lr", "1e9",
                       "--out", model, "--overwrite"},
                      {"the loss became", "--lr"}));
  EXPECT_TRUE(refuses(2, {"train", dirty, "--out", folder.path("./a.csv")}, {"would replace"}));
  EXPECT_EQ(folder.read("model"), "old");
  EXPECT_EQ(folder.read("a.csv"), text);
}

TEST(Command, PrintsItsHelpItsVersionAndTheDevices) {
  EXPECT_THAT(output_of({"train", "--help"}), HasSubstr("--holdout FRACTION"));
  EXPECT_THAT(output_of({"--version"}), ::testing::StartsWith("weft 0."));
  EXPECT_THAT(output_of({"devices"}), ::testing::StartsWith("cpu "));
  size_t usable = 0;
  for (const json& device : json::parse(output_of({"devices", "--json"}))) {
    usable += device["usable"] == true ? 1 : 0;
    EXPECT_TRUE(device["usable"] == true || device["problem"].is_string());
  }
  EXPECT_EQ(usable, devices().size());
}

}  // namespace
}  // namespace weft::testing
