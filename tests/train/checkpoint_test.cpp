#include <gmock/gmock.h>

#include "support/full_disk.hpp"
#include "support/scratch_folder.hpp"
#include "train/problem.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Checkpoints);

/// With everything that has a state: shuffling, dropout, running statistics, moments and a schedule.
struct StatefulRun {
  explicit StatefulRun(const std::string& device)
      : trainer(model,
                [model = model](const Tensor& in, const Tensor& to) {
                  return nn::functional::mse_loss(model(in), to);
                },
                optim::AdamW(model.parameters(), {.lr = optim::cosine(0.05, 30, {.warmup = 3})}),
                {.device = device}) {}

  Tensor x = reshape(sin(arange(66.0f)), {22, 3});
  data::Loader loader{{x, x(all, slice(0, 1)) * 2}, {.batch_size = 5, .shuffle = true}};
  nn::Sequential model{nn::Linear(3, 4), nn::Tanh(), nn::BatchNorm1d(4), nn::Dropout(0.25), nn::Linear(4, 1)};
  Trainer trainer;
};

TEST_P(Checkpoints, OneSavedInsideAnEpochGivesTheUnbrokenRunBitForBit) {
  const ScratchFolder folder;
  random::seed(3);
  const StatefulRun unbroken(GetParam());
  int asked = 0;
  const auto save_once = [&] {
    if (asked++ == 0) unbroken.trainer.save(folder.path("early"));
    return false;
  };
  const History expected = unbroken.trainer.fit(unbroken.loader, {.epochs = 4, .interrupted = save_once});
  unbroken.trainer.save(folder.path("unbroken"));

  const StatefulRun resumed(GetParam());
  resumed.trainer.load(folder.path("early"));
  ASSERT_EQ(resumed.trainer.steps(), 1);
  resumed.trainer.save(folder.path("again"));
  EXPECT_TRUE(folder.read("again") == folder.read("early"));
  EXPECT_EQ(resumed.trainer.fit(resumed.loader, {.epochs = 4}).loss, expected.loss);
  resumed.trainer.save(folder.path("resumed"));
  EXPECT_TRUE(folder.read("resumed") == folder.read("unbroken"));
}

TEST_P(Checkpoints, GoOnOnAnotherDevice) {
  const ScratchFolder folder;
  set_default_device("cpu");
  for (const auto& [from, to] :
       {std::pair<std::string, std::string>(GetParam(), "cpu"), {"cpu", GetParam()}}) {
    const StatefulRun first(from), second(to);
    first.trainer.fit(first.loader, {.steps = 7});
    first.trainer.save(folder.path("run"));
    const History expected = first.trainer.fit(first.loader, {.epochs = 2});
    second.trainer.load(folder.path("run"));
    EXPECT_THAT(second.trainer.fit(second.loader, {.epochs = 2}).loss,
                ::testing::Pointwise(::testing::DoubleNear(1e-4), expected.loss));
    EXPECT_EQ(second.trainer.device(), Device(to));
  }
}

// Every later version must read this file. It was saved after 7 steps, and the losses are those that
// followed.
TEST_P(Checkpoints, OfFormat1StillLoad) {
  const StatefulRun run(GetParam());
  run.trainer.load("tests/train/data/trainer-1.safetensors");
  EXPECT_EQ(run.trainer.steps(), 7);
  EXPECT_EQ(run.trainer.epochs(), 1);
  const std::vector<double> expected{2.484094, 1.905558};
  EXPECT_THAT(run.trainer.fit(run.loader, {.epochs = 2}).loss,
              ::testing::Pointwise(::testing::DoubleNear(1e-4), expected));
}

TEST(Checkpoint, AChangedBitIsRefusedOrHarmless) {
  const ScratchFolder folder;
  const StatefulRun run("cpu");
  run.trainer.fit(run.loader, {.steps = 2});
  run.trainer.save(folder.path("good"));
  const std::string good = folder.read("good");
  for (size_t at = 0; at < good.size(); at += 7) {
    std::string bytes = good;
    bytes[at] = static_cast<char>(bytes[at] ^ 1 << at % 8);
    try {
      run.trainer.load(folder.write("changed", bytes));
    } catch (const ValueError&) {
      continue;
    }
    run.trainer.save(folder.path("after"));
    ASSERT_TRUE(folder.read("after") == good) << "byte " << at;
  }
  EXPECT_TRUE(raises<ValueError>(
      [&] { run.trainer.load(folder.write("changed", good.substr(0, good.size() - 1) + "~")); },
      {"checksum"}));
}

TEST(Checkpoint, AFullDiskLeavesTheEarlierOneWhole) {
  const ScratchFolder folder;
  const StatefulRun run("cpu");
  run.trainer.save(folder.path("run"));
  const std::string earlier = folder.read("run");
  run.trainer.fit(run.loader);
  const auto save_without_room = [&] {
    const FullDisk full(earlier.size() - 100);
    run.trainer.save(folder.path("run"));
  };
  EXPECT_TRUE(raises<IoError>(save_without_room, {folder.path("run")}));
  EXPECT_TRUE(folder.read("run") == earlier);
}

TEST_P(Checkpoints, FitStopsOnALossThatIsNotFiniteAndKeepsTheLastGoodOne) {
  const ScratchFolder folder;
  for (const bool watched : {true, false}) {
    // The weight is 1 - step / 8, so the 9th step, in the 5th epoch, takes the logarithm of 0.
    nn::Module model;
    const nn::Parameter w = model.add("w", nn::Parameter(ones({})));
    const Trainer trainer(model, [=](const Tensor& x) { return w * mean(x) + stop_gradient(log(w)); },
                          optim::SGD({w}, {.lr = 0.125}), {GetParam()});
    const auto saving = [&](bool answer) {
      trainer.save(folder.path("run"));
      return answer;
    };
    FitOptions options{.epochs = 1'000'000'000, .interrupted = [&] { return saving(false); }};
    if (watched) options.on_epoch = [&](const History&) { return saving(true); };
    EXPECT_TRUE(raises<DivergenceError>([&] { trainer.fit(data::Loader({ones({2})}), options); },
                                        {"in epoch 5", "learning rate"}));
    trainer.load(folder.path("run"));
    EXPECT_LE(trainer.steps(), 8);
    EXPECT_GE(trainer.steps(), watched ? 8 : 1);

    const std::string good = folder.read("run");
    w.assign(w / 0 * 0);
    EXPECT_TRUE(raises<DivergenceError>([&] { saving(true); }, {"model.w", "left as it is"}));
    EXPECT_TRUE(folder.read("run") == good);
  }
}

}  // namespace
}  // namespace weft::testing
