// Runs that are stopped in every way, and go on.
#include <fmt/format.h>

#include <random>

#include "cli/command.hpp"
#include "support/full_disk.hpp"
#include "support/processes.hpp"
#include "weft/io.hpp"

namespace weft::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

Arguments saved_run(const ScratchFolder& folder, const std::string& name, const std::string& epochs) {
  return {penguins,
          "--target",
          "species",
          "--model",
          "linear(8) layernorm tanh dropout(0.2)",
          "--resume",
          "--epochs",
          epochs,
          "--out",
          folder.path(name),
          "--plot",
          folder.path(name + ".svg")};
}

TEST(Resume, GivesTheUnbrokenRunBitForBit) {
  const ScratchFolder folder;
  const json whole = trained(saved_run(folder, "whole", "5"));
  trained(saved_run(folder, "parts", "2"));
  EXPECT_EQ(trained(saved_run(folder, "parts", "5")), whole);
  EXPECT_TRUE(folder.read("parts") == folder.read("whole"));
  EXPECT_EQ(folder.read("parts.svg"), folder.read("whole.svg"));
  EXPECT_THAT(folder.read("whole.svg"), ::testing::ContainsRegex("points=\"([0-9.]+,[0-9.]+ ){5}\""));
  EXPECT_EQ(trained({penguins, "--resume", "--out", folder.path("parts")}), whole);

  const std::string model = folder.path("parts");
  EXPECT_TRUE(refuses(2, {"train", penguins, "--resume", "--out", model, "--lr", "0.5"}, {"--lr 0.003"}));
  EXPECT_TRUE(
      refuses(1, {"train", penguins, "--resume", "--out", model, "--target", "island"}, {"other rows"}));
  EXPECT_TRUE(folder.read("parts") == folder.read("whole"));
}

// Sends this process SIGTERM when the log reaches the second epoch.
struct TerminatingLog : std::stringbuf {
  int sync() override {
    return str().find("epoch 2/") != std::string::npos && !std::exchange(sent, true) ? std::raise(SIGTERM)
                                                                                     : 0;
  }
  bool sent = false;
};

TEST(Resume, FinishesARunThatASignalStopped) {
  const ScratchFolder folder;
  Arguments arguments = saved_run(folder, "stopped", "5");
  arguments.insert(arguments.begin(), {"train", "--device", "cpu"});
  TerminatingLog log;
  std::ostream stream(&log);
  EXPECT_EQ(cli::run(arguments, stream, stream), 1);
  EXPECT_THAT(log.str(), HasSubstr("stopped in epoch 3 of 5"));
  EXPECT_EQ(trained(saved_run(folder, "stopped", "5")), trained(saved_run(folder, "whole", "5")));
}

Words as_process(Arguments arguments) {
  const std::string command = this_program().parent_path() / "../bin/weft";
  arguments.insert(arguments.begin(), {command, "train", "--json", "--device", "cpu", "--save-every", "0"});
  return arguments;
}

/// The steps in a saved model; 0 if there is none.
int64_t saved_steps(const std::string& path) {
  return std::filesystem::exists(path) ? load(path).at("trainer.progress").to_vector<int64_t>()[0] : 0;
}

TEST(Resume, FiftyKillsAtRandomMomentsLoseNothing) {
  const ScratchFolder folder;
  const json whole = trained(saved_run(folder, "whole", "30"));
  const int64_t steps = whole["steps"];
  const std::string model = folder.path("killed");
  std::mt19937 random(1);
  int kills = 0;
  for (int attempt = 0; kills < 50 && attempt < 1000; ++attempt) {
    std::filesystem::remove(model);
    // It saves all the time, so a kill often comes in the middle of that.
    Child run(as_process(saved_run(folder, "killed", "30")));
    const int64_t reached = std::uniform_int_distribution<int64_t>(1, steps)(random);
    ASSERT_TRUE(wait_until([&] { return run.has_ended() || saved_steps(model) >= reached; }));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
    run.send(SIGKILL);
    ASSERT_THAT(run.wait(), ::testing::AnyOf(0, -SIGKILL)) << run.err();
    kills += saved_steps(model) < steps ? 1 : 0;
    ASSERT_EQ(trained(saved_run(folder, "killed", "30")), whole);
    ASSERT_TRUE(folder.read("killed") == folder.read("whole"));
  }
  EXPECT_EQ(kills, 50);
}

TEST(Resume, ASignalInTheMiddleOfAnEpochSavesFirst) {
  const ScratchFolder folder;
  const std::string data = folder.write("a.csv", csv("a,y", 20'000, [](int i) {
                                          return std::to_string(i % 97) + ".5," + std::to_string(i % 3);
                                        }));
  const auto slow_run = [&](const std::string& name) {
    return Arguments{data,      "--batch-size",           "1",        "--epochs", "2",
                     "--model", "linear(8) dropout(0.1)", "--resume", "--out",    folder.path(name)};
  };
  trained(slow_run("whole"));
  Child run(as_process(slow_run("stopped")));
  ASSERT_TRUE(wait_until([&] { return run.has_ended() || saved_steps(folder.path("stopped")) > 0; }));
  run.send(SIGTERM);
  if (run.wait() == 0) GTEST_SKIP() << "it finished before the signal came";
  EXPECT_THAT(run.err(), HasSubstr("The model is saved"));
  trained(slow_run("stopped"));
  EXPECT_TRUE(folder.read("stopped") == folder.read("whole"));
}

TEST(Resume, AFullDiskLeavesTheEarlierModelWhole) {
  const ScratchFolder folder;
  trained(saved_run(folder, "model", "2"));
  const std::string earlier = folder.read("model");
  Arguments longer = saved_run(folder, "model", "4");
  longer.insert(longer.begin(), {"train", "--device", "cpu", "--save-every", "0"});
  const auto without_room = [&] {
    const FullDisk full(earlier.size() / 2);
    return refuses(1, longer, {"Training goes on", "epoch 4/4", "weft: cannot write"});
  };
  EXPECT_TRUE(without_room());
  EXPECT_TRUE(folder.read("model") == earlier);
  EXPECT_EQ(trained(saved_run(folder, "model", "4")), trained(saved_run(folder, "whole", "4")));
}

// Every later version must read this file.
TEST(Resume, AModelOfFormat1StillPredictsAndGoesOn) {
  const ScratchFolder folder;
  std::filesystem::copy("tests/cli/data/model-1.safetensors", folder.path("model"));
  EXPECT_THAT(split(output_of({"predict", folder.path("model"), penguins}), '\n').at(1),
              ::testing::StartsWith("Adelie,"));
  EXPECT_NEAR(trained(saved_run(folder, "model", "6"))["train_loss"], 0.427371, 1e-4);
}

// A new run reads nearly every column of this otherwise than format 1 did, and keeps the last row. It is in
// Shift-JIS.
std::string write_towns(const ScratchFolder& folder) {
  const auto row = [](int i) {
    return fmt::format("{},{},00{},{},{},{},{},{}", i % 13 == 0 ? "" : fmt::format("t{}", i * 7 % 20),
                       1900 + i, 501 + i % 3,
                       i % 4 == 0   ? "NA"
                       : i % 4 == 1 ? "EU"
                                    : "AS",
                       i % 5 == 0 ? "x" : "", i % 3 == 0 ? "\x8c\xa2" : "\x94\x4c",
                       i % 11 == 0 ? "" : fmt::format("{}.5", i % 17), i * 7 % 20 < 10 ? "no" : "yes");
  };
  return folder.write("towns.csv", csv("town,year,zip,region,flag,pet,mass,y", 120, row) +
                                       "Total,1,00501,EU,x,\x94\x4c,2.5,no\n");
}

// The figures are those of the release that wrote each file.
TEST(Resume, AModelKeepsTheColumnsAndRowsThatItsRunBeganWith) {
  for (const auto& [name, probability, loss] :
       {std::tuple("model-1-towns", 0.4620461, 0.4128298), {"model-2-towns", 0.5919231, 0.3660870}}) {
    const ScratchFolder folder;
    const std::string data = write_towns(folder), model = folder.path("model");
    std::filesystem::copy(fmt::format("tests/cli/data/{}.safetensors", name), model);
    const Arguments lines = split(output_of({"predict", model, data}), '\n');
    EXPECT_NEAR(std::stod(split(lines.at(2), ',').at(1)), probability, 1e-6) << name;
    const std::string other =
        folder.write("other.csv", folder.read("towns.csv") + "t1,1,00501,EU,x,,2.5,no\n");
    EXPECT_TRUE(refuses(1, {"train", other, "--resume", "--out", model}, {"other rows"}));
    trained({data, "--resume", "--out", model, "--epochs", "4"});
    EXPECT_NEAR(trained({data, "--resume", "--out", model, "--epochs", "6"})["train_loss"], loss, 1e-5)
        << name;
  }
}

TEST(Mpirun, FourProcessesReportAndSaveOnceWhatOneWould) {
  if (!has_mpirun()) GTEST_SKIP() << "no mpirun";
  const ScratchFolder folder;
  // The last of the 275 rows' batches has two.
  const Arguments arguments{penguins,       "--target", "species", "--epochs",          "3",
                            "--batch-size", "21",       "--out",   folder.path("model")};
  const json alone = trained(arguments);
  const TensorDict expected = load(folder.path("model"));
  std::filesystem::remove(folder.path("model"));
  Child job(under_mpirun(4, as_process(arguments)));
  ASSERT_EQ(job.wait(), 0) << job.err();
  for (const char* key : {"train_loss", "test_loss", "test_accuracy", "steps"}) {
    EXPECT_NEAR(json::parse(job.out())[key], alone[key], 1e-5) << key;
  }
  EXPECT_EQ(job.err().find("epoch 3/3"), job.err().rfind("epoch 3/3"));
  for (const auto& [name, tensor] : load(folder.path("model")))
    EXPECT_TRUE(close(tensor, expected.at(name), 1e-4)) << name;
}

TEST(Mpirun, ADeadProcessEndsTheJobWhichCanBeResumed) {
  if (!has_mpirun()) GTEST_SKIP() << "no mpirun";
  const ScratchFolder folder;
  const std::string model = folder.path("broken");
  // One of the processes notes its id.
  Words endless{"sh", "-c", R"(echo $$ > "$0.$$" && mv "$0.$$" "$0" && exec "$@")", folder.path("id")};
  std::ranges::copy(as_process(saved_run(folder, "broken", "1000000")), std::back_inserter(endless));
  Child job(under_mpirun(2, endless));
  ASSERT_TRUE(wait_until([&] { return job.has_ended() || saved_steps(model) > 20; }));
  ASSERT_FALSE(job.has_ended()) << job.err();
  kill(std::stoi(folder.read("id")), SIGKILL);
  EXPECT_NE(job.wait(), 0);

  const std::string epochs = std::to_string(saved_steps(model) / 9 + 3);
  for (const char* name : {"broken", "whole"}) {
    Child rest(under_mpirun(2, as_process(saved_run(folder, name, epochs))));
    ASSERT_EQ(rest.wait(), 0) << rest.err();
  }
  EXPECT_TRUE(folder.read("broken") == folder.read("whole"));
}

TEST(Mpirun, ALibraryThatIsMissingIsExplained) {
  Words command{"env", "OMPI_COMM_WORLD_SIZE=2", "WEFT_MPI_LIBRARY=/no/libmpi.so"};
  std::ranges::copy(as_process({penguins, "--out", "/dev/null"}), std::back_inserter(command));
  Child run(command);
  EXPECT_EQ(run.wait(), 1);
  EXPECT_THAT(run.err(), ::testing::AllOf(HasSubstr("/no/libmpi.so"), HasSubstr("Set WEFT_MPI_LIBRARY")));
}

}  // namespace
}  // namespace weft::testing
