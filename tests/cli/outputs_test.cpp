// No call loses a file.
#include <fmt/format.h>

#include "cli/command.hpp"
#include "io/bytes.hpp"

namespace weft::testing {
namespace {

using ::testing::StartsWith;

struct Outputs : ::testing::Test {
  Arguments train_with(const Arguments& more) const {
    Arguments arguments{"train", data, "--epochs", "1", "--device", "cpu"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return arguments;
  }

  const ScratchFolder folder;
  const std::string table = csv("x,y", 30, [](int i) { return fmt::format("{}.5,{}.25", i, i); });
  const std::string data = folder.write("data.csv", table);
  const std::string model = folder.path("model");
};

TEST_F(Outputs, AModelIsReplacedOnlyWhenAsked) {
  output_of(train_with({"--out", model}));
  const std::string first = folder.read("model");
  EXPECT_TRUE(refuses(2, train_with({"--out", model, "--seed", "1"}), {"--resume", "--overwrite"}));
  EXPECT_TRUE(refuses(2, train_with({"--plot", model}), {"--overwrite"}));
  EXPECT_TRUE(folder.read("model") == first);
  output_of(train_with({"--out", model, "--seed", "1", "--overwrite"}));
  EXPECT_FALSE(folder.read("model") == first);
}

TEST_F(Outputs, AnotherFileSurvivesEvenResume) {
  const std::string notes = folder.write("notes", table);
  EXPECT_TRUE(refuses(2, train_with({"--out", notes}), {"--overwrite"}));
  EXPECT_TRUE(refuses(1, train_with({"--out", notes, "--resume"}), {"not a safetensors file"}));
  EXPECT_TRUE(refuses(2, train_with({"--out", folder.path("model.onnx")}), {".onnx", ".safetensors"}));
  EXPECT_EQ(folder.read("notes"), table);
}

TEST_F(Outputs, AnEmptyFileAnEarlierPlotAndEarlierPredictionsAreReplaced) {
  folder.write("model", "");
  output_of(train_with({"--out", model, "--plot", folder.path("loss.svg")}));
  output_of(train_with({"--plot", folder.path("loss.svg")}));
  const std::string out = folder.path("out.csv");
  output_of({"predict", model, data, "--out", out});
  output_of({"predict", model, folder.write("one.csv", "X\n2\n"), "--out", out});
  EXPECT_EQ(split(folder.read("out.csv"), '\n').size(), 2);

  for (const std::string& own : {table, std::string("prediction,actual\n1,2\n")}) {
    folder.write("out.csv", own);
    EXPECT_TRUE(refuses(2, {"predict", model, data, "--out", out}, {"--overwrite"}));
    EXPECT_EQ(folder.read("out.csv"), own);
  }
  output_of({"predict", model, data, "--out", out, "--overwrite"});
  EXPECT_THAT(folder.read("out.csv"), StartsWith("prediction,x,y\n"));
}

TEST_F(Outputs, AnInputIsNeverReplaced) {
  output_of(train_with({"--out", model}));
  std::filesystem::create_symlink(data, folder.path("link"));
  std::filesystem::create_hard_link(data, folder.path("twin"));
  for (const std::string& name : {data, folder.path("link"), folder.path("twin")}) {
    EXPECT_TRUE(refuses(2, train_with({"--out", name, "--overwrite"}), {"would replace"}));
    EXPECT_TRUE(refuses(2, train_with({"--plot", name, "--overwrite"}), {"would replace"}));
    EXPECT_TRUE(refuses(2, {"predict", model, data, "--out", name, "--overwrite"}, {"would replace"}));
  }
  EXPECT_TRUE(refuses(2, train_with({"--out", folder.path("new"), "--plot", folder.path("./new")}),
                      {"would replace"}));
  EXPECT_EQ(folder.read("data.csv"), table);

  folder.write("train-images-idx3-ubyte", idx(8, {2, 1, 1}, "ab"));
  const std::string labels = folder.write("train-labels-idx1-ubyte", idx(8, {2}, "ab"));
  EXPECT_TRUE(refuses(2, {"train", folder.path(), "--out", labels, "--overwrite"}, {"would replace"}));
}

}  // namespace
}  // namespace weft::testing
