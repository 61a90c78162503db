#include <gmock/gmock.h>

#include "train/problem.hpp"
#include "train/stream_feed.hpp"

namespace weft::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Pointwise;

WEFT_DEVICE_SUITE(Fit);

/// Its loss is the mean of the batch, whatever the weight; `seen` counts how often each row came.
struct RowCounter {
  explicit RowCounter(const std::string& device)
      : trainer(model,
                [w = w, seen = seen](const Tensor& rows) {
                  seen.assign(seen + sum(one_hot(rows, 10), {.axis = 0}));
                  return mean(rows) + 0 * w;
                },
                optim::SGD({w}), {.device = device}) {}

  nn::Module model;
  nn::Parameter w = model.add("w", nn::Parameter(zeros({})));
  Variable seen = model.add("seen", Variable(zeros({10})));
  Trainer trainer;
};

TEST_P(Fit, EveryRowCountsOnceAnEpochAndNothingCompilesAfterTheFirst) {
  for (const bool shuffle : {false, true}) {
    const RowCounter counter(GetParam());
    const data::Loader loader({arange(10)}, {.batch_size = 4, .shuffle = shuffle});
    EXPECT_THAT(counter.trainer.fit(loader).loss, ElementsAre(DoubleNear(4.5, 1e-6)));
    EXPECT_EQ(counter.trainer.compilations(), 2);
    const History history = counter.trainer.fit(loader, {.epochs = 150});
    EXPECT_EQ(history.loss.size(), 150);
    EXPECT_EQ(history.steps, 450);
    EXPECT_THAT(history.loss, Each(DoubleNear(4.5, 1e-6)));
    EXPECT_THAT(counter.seen.value().to_vector<int64_t>(), Each(151));
    EXPECT_EQ(counter.trainer.compilations(), 2);
  }
}

struct Variant {
  data::LoaderOptions loader;
  int64_t epochs = 3;
  int64_t accumulate = 1;
  int64_t features = 3;
};

TEST_P(Fit, MatchesStepsOnEachBatch) {
  const std::vector<Variant> setups{{{.batch_size = 5}},
                                    {{.batch_size = 11}, 70},
                                    {{.batch_size = 22, .shuffle = true}},
                                    {{.batch_size = 5, .shuffle = true, .drop_last = true}, 70},
                                    {{.batch_size = 4, .shuffle = true}, 3, 3},
                                    {{.batch_size = 8, .shuffle = true}, 2, 1, 100'000}};
  for (const auto& setup : setups) {
    SCOPED_TRACE(setup.loader.batch_size);
    const TrainerOptions options{.device = GetParam(), .accumulate = setup.accumulate};
    const Problem stepped(options, 22, setup.features);
    const data::Loader loader({stepped.x, stepped.y}, setup.loader);
    std::vector<double> losses;
    while (std::ssize(losses) < setup.epochs) {
      double total = 0, rows = 0;
      for (const Tensors& batch : loader) {
        total += stepped.trainer.step(batch).item<double>() * static_cast<double>(batch[1].size());
        rows += static_cast<double>(batch[1].size());
      }
      losses.push_back(total / rows);
    }
    const Problem fitted(options, 22, setup.features);
    const History history =
        fitted.trainer.fit(data::Loader({fitted.x, fitted.y}, setup.loader), {setup.epochs});
    EXPECT_THAT(history.loss, Pointwise(DoubleNear(1e-3), losses));
    EXPECT_TRUE(close(fitted.weights(), stepped.weights(), 1e-3));
  }
}

TEST_P(Fit, ALoaderThatStreamsGivesTheSameBatches) {
  const data::LoaderOptions options{.batch_size = 4, .shuffle = true, .seed = 1};
  const data::Loader iterated({arange(10.0)}, options), streamed({arange(10.0)}, options);
  const auto first_row = [](const Tensors& batch, const detail::BatchInfo&, bool) {
    return detail::unsplit({{"loss", batch[0](0)}});
  };
  detail::Stepper stepper{first_row, 1, device()};
  detail::LoaderStreamFeed feed(stepper, streamed.state(), streamed.state().cursor, true);
  for (int epoch = 0; epoch < 3; ++epoch) {
    double expected = 0;
    for (const Tensors& batch : iterated) {
      expected += batch[0](0).item<double>() * static_cast<double>(batch[0].size()) / 10;
      feed.advance(1, 1);
    }
    EXPECT_NEAR(stepper.metrics.take().at(0).at("loss"), expected, 1e-9);
  }
}

TEST_P(Fit, TakesAnyIterableOrNoData) {
  const RowCounter counter(GetParam());
  const std::vector<Tensor> batches{arange(4), arange(0), arange(4, 10)};
  EXPECT_THAT(counter.trainer.fit(batches, {.epochs = 2}).loss, ElementsAre(4.5, 4.5));
  EXPECT_THAT(counter.trainer.fit(batches, {.steps = 3}).loss, ElementsAre(4.5, 1.5));
  EXPECT_EQ(counter.trainer.evaluate(batches).at("loss"), 4.5);
  EXPECT_TRUE(raises<ValueError>([&] { counter.trainer.fit(Tensors()); }, {"no batches"}));

  const nn::Parameter w(zeros({}));
  const Trainer falling(nn::Module(), [=] { return w.value(); }, optim::SGD({w}, {.lr = 1}), {GetParam()});
  EXPECT_THAT(falling.fit({}, {.epochs = 2, .steps = 100}).loss, ElementsAre(-49.5, -149.5));
  EXPECT_TRUE(raises<ValueError>([&] { falling.fit({}); }, {"steps"}));
}

TEST_P(Fit, GoesOnFromTheMiddleOfAnEpoch) {
  const RowCounter counter(GetParam());
  const data::Loader loader({arange(10)}, {.batch_size = 2});
  EXPECT_THAT(counter.trainer.fit(loader, {.steps = 7}).loss, ElementsAre(4.5, 1.5));
  EXPECT_EQ(counter.trainer.evaluate(loader).at("loss"), 4.5);
  EXPECT_THAT(counter.trainer.fit(loader, {.epochs = 2}).loss, ElementsAre(6.5, 4.5));
  EXPECT_EQ(counter.trainer.steps(), 15);
  EXPECT_EQ(counter.trainer.epochs(), 3);
}

TEST_P(Fit, ValidatesInEvalModeAndStopsWhenAsked) {
  const Problem problem({GetParam()});
  const data::Loader loader({problem.x, problem.y}, {.batch_size = 5});
  problem.model.at(1).module->eval();
  const History history = problem.trainer.fit(
      loader,
      {.epochs = 99, .validation = loader, .on_epoch = [](const History& h) { return h.loss.size() < 4; }});
  ASSERT_EQ(history.validation_loss.size(), 4);
  EXPECT_EQ(history.metrics.at("accuracy").size(), 4);
  EXPECT_TRUE(problem.model.at(2).module->training());
  EXPECT_FALSE(problem.model.at(1).module->training());

  problem.model.eval();
  const Tensor logits = problem.model(problem.x);
  EXPECT_TRUE(close(nn::functional::cross_entropy(logits, problem.y), {history.validation_loss.back()}));
  EXPECT_TRUE(close(mean(argmax(logits, {.axis = 1}) == problem.y),
                    {history.metrics.at("validation_accuracy").back()}));
}

TEST_P(Fit, AnInterruptStopsBetweenSteps) {
  const RowCounter counter(GetParam());
  int asked = 0;
  const History history =
      counter.trainer.fit(data::Loader({arange(10)}, {.batch_size = 2}),
                          {.epochs = 1'000'000'000, .interrupted = [&] { return ++asked == 3; }});
  EXPECT_EQ(counter.trainer.steps(), history.steps);
  EXPECT_EQ(sum(counter.seen).item<int64_t>(), 2 * history.steps);
}

TEST_P(Fit, ABadLabelStopsAtItsBatchAndChangesNothingMore) {
  const Problem good({GetParam()});
  good.trainer.fit(data::Loader({good.x, good.y}, {.batch_size = 2}), {.steps = 6});
  const Problem bad({GetParam()});
  const data::Loader loader({bad.x, bad.y.at(13).set(41)}, {.batch_size = 2});
  EXPECT_TRUE(raises<IndexError>([&] { bad.trainer.fit(loader, {.epochs = 5}); }, {"41"}));
  EXPECT_TRUE(close(bad.weights(), good.weights()));
  EXPECT_EQ(bad.trainer.steps(), 6);
  EXPECT_EQ(bad.trainer.fit(data::Loader({bad.x, bad.y}, {.batch_size = 2})).loss.size(), 1);
}

TEST_P(Fit, DrawsAProgressBarOnlyWhenWanted) {
  const RowCounter counter(GetParam());
  const auto shown = [&](bool progress) {
    ::testing::internal::CaptureStderr();
    counter.trainer.fit(data::Loader({arange(10)}, {.batch_size = 5}), {.epochs = 3, .progress = progress});
    return ::testing::internal::GetCapturedStderr();
  };
  EXPECT_THAT(shown(true), ::testing::HasSubstr("100%  epoch 3  step 6  loss 4.5"));
  EXPECT_EQ(shown(false), "");
}

}  // namespace
}  // namespace weft::testing
