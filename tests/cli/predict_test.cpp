#include <fmt/format.h>

#include "cli/command.hpp"
#include "io/safetensors.hpp"
#include "weft/ops.hpp"
#include "weft/predictor.hpp"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// y = 1000 + 10 x, and 50 more for tea.
std::string train_on_drinks(const ScratchFolder& folder) {
  const std::string data = folder.write("drinks.csv", csv("x,drink,y", 84, [](int i) {
                                          return fmt::format("{},{},{}", i % 21, i % 2 == 0 ? "tea" : "milk",
                                                             1000 + 10 * (i % 21) + (i % 2 == 0 ? 50 : 0));
                                        }));
  trained({data, "--model", "", "--optimizer", "adam", "--lr", "0.05", "--holdout", "0", "--out",
           folder.path("model")});
  return folder.path("model");
}

WEFT_DEVICE_SUITE(PredictCommand);

TEST_P(PredictCommand, WritesTheLabelTheProbabilitiesAndTheInput) {
  const ScratchFolder folder;
  const std::string model = folder.path("model");
  const double accuracy = trained({penguins, "--target", "species", "--test", penguins, "--epochs", "1",
                                   "--out", model})["test_accuracy"];
  EXPECT_EQ(output_of({"predict", model, penguins, "--device", GetParam(), "--out", folder.path("out.csv")}),
            "");
  const Arguments lines = split(folder.read("out.csv"), '\n');
  ASSERT_EQ(lines.size(), 345);
  EXPECT_THAT(lines[0],
              ::testing::StartsWith(
                  "prediction,probability_Adelie,probability_Chinstrap,probability_Gentoo,species,island,"));
  EXPECT_THAT(lines[4], ::testing::EndsWith(",Adelie,Torgersen,NA,NA,NA,NA,NA,2007"));
  int right = 0;
  for (size_t row = 1; row < lines.size(); ++row) {
    const Arguments cells = split(lines[row], ',');
    EXPECT_NEAR(std::stod(cells[1]) + std::stod(cells[2]) + std::stod(cells[3]), 1, 1e-5);
    right += cells[0] == cells[4] ? 1 : 0;
  }
  EXPECT_EQ(right / 344.0, accuracy);
}

TEST(Predict, MatchesColumnsByNameImputesAndWarnsOfUnseenCategories) {
  const ScratchFolder folder;
  const std::string model = train_on_drinks(folder);
  const std::string data = folder.write("new.csv", "prediction;Drink;X\na;tea;2,5\nb;milk;\nc;juice;4\n");
  const CommandResult result = weft_command({"predict", model, data});
  const Arguments lines = split(result.out, '\n');
  ASSERT_EQ(lines.size(), 4) << result.err;
  EXPECT_EQ(lines[0], "prediction,input_prediction,Drink,X");
  EXPECT_NEAR(std::stod(lines[1]), 1075, 1);
  EXPECT_NEAR(std::stod(lines[2]), 1100, 1);  // the mean of x is 10
  EXPECT_NEAR(std::stod(lines[3]), 1065, 1);  // half of the drinks were tea
  EXPECT_THAT(lines[1], ::testing::EndsWith(",a,tea,\"2,5\""));
  EXPECT_THAT(result.err, HasSubstr("row 4, column \"Drink\": the category \"juice\""));

  EXPECT_TRUE(
      refuses(1, {"predict", model, folder.write("less.csv", "x,z\n1,2\n")}, {"no column \"drink\""}));
  EXPECT_TRUE(refuses(1, {"predict", model, folder.write("a.npz", "")}, {"trained on a table"}));
  EXPECT_TRUE(refuses(2, {"predict", model, data, "--out", model}, {"would replace"}));
}

TEST(Predict, RefusesAFileThatIsNoWholeModel) {
  const ScratchFolder folder;
  const io::Archive whole = io::read_safetensors(train_on_drinks(folder));
  const auto refuses_after = [&](const std::function<void(io::Archive&)>& change, const std::string& cause) {
    io::Archive archive = whole;
    change(archive);
    io::add_checksum(archive);
    io::write_safetensors(folder.path("changed"), archive);
    return refuses(1, {"predict", folder.path("changed"), folder.path("drinks.csv")}, {"changed", cause});
  };
  EXPECT_TRUE(refuses_after([](io::Archive& archive) { archive.metadata.clear(); }, "not a model"));
  EXPECT_TRUE(refuses_after([](io::Archive& archive) { archive.metadata["version"] = "3"; }, "Update weft"));
  EXPECT_TRUE(refuses_after([](io::Archive& archive) { archive.metadata["schema"] = "[]"; }, "damaged"));
  EXPECT_TRUE(refuses_after([](io::Archive& archive) { archive.arrays.erase("model.0.bias"); }, "weights"));
  EXPECT_TRUE(refuses(1, {"predict", penguins, penguins}, {"not a safetensors file"}));
}

TEST(Predictor, RunsOnATableInMemoryAndLeavesTheRandomStateAlone) {
  const ScratchFolder folder;
  const std::string model = train_on_drinks(folder);
  const Tensor before = random::state().value();
  const Predictor predictor = Predictor::load(model);
  EXPECT_TRUE(close(random::state().value(), before, 0));
  EXPECT_THAT(predictor.columns(), ElementsAre("drink", "x"));
  EXPECT_TRUE(close(predictor.predict_table({{"x", {"1", "20"}}, {"drink", {"milk", "tea"}}}).values,
                    {1010, 1250}, 1e-3));
  EXPECT_EQ(predictor.predict_table({{"x", {}}, {"drink", {}}}).values.shape(), (Shape{0, 1}));
  EXPECT_EQ(predictor.predict(folder.path("drinks.csv")).values.shape(), (Shape{84, 1}));
  EXPECT_TRUE(raises<ValueError>([&] { predictor.predict_table({{"x", {"1"}}, {"drink", {}}}); }, {"cells"}));
}

TEST(Predictor, RunsOnArraysWithTheirOwnLabelsAndUnits) {
  const ScratchFolder folder;
  const std::string data = folder.path("a.npz"), model = folder.path("model");
  const Tensor x = reshape(linspace(-100, 100, 60), {60, 1});
  const auto predictor_for = [&](const Tensor& y) {
    save(data, {{"x", x}, {"y", y}});
    trained({data, "--model", "", "--optimizer", "adam", "--lr", "0.05", "--out", model, "--overwrite"});
    return Predictor::load(model);
  };
  const Tensor probe = asarray({-80.0, 80.0}, {2, 1});
  const Tensor positive = astype(reshape(x, {60}) > 0, int64);
  EXPECT_THAT(predictor_for(positive * 13 - 3).predict(probe).labels, ElementsAre("-3", "10"));
  EXPECT_THAT(predictor_for(one_hot(positive, 2)).predict(probe).labels, ElementsAre("0", "1"));

  const Predictor two_outputs = predictor_for(concat({x + 500, 2 * x}, {.axis = 1}));
  EXPECT_TRUE(close(two_outputs.predict(probe).values, {420, -160, 580, 160}, 1e-2));
  EXPECT_THAT(output_of({"predict", model, data}), ::testing::StartsWith("prediction,prediction_1\n"));
  EXPECT_TRUE(raises<ShapeError>([&] { two_outputs.predict(zeros({2, 3})); }, {"(3,)", "(1,)"}));
}

}  // namespace
}  // namespace weft::testing
