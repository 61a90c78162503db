// Selection needs no device: these contests have made-up times.
#include "runtime/autotune.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <limits>
#include <map>

#include "cuda/support.hpp"
#include "support/scratch_folder.hpp"

namespace weft::cuda::testing {
namespace {

using runtime::Choice;
using Basis = Choice::Basis;

constexpr int64_t mebibyte = 1 << 20;

class Selection : public ::testing::Test {
 protected:
  struct Entrant {
    double seconds;
    int64_t workspace_bytes = 0;
    bool runs = true;
  };

  std::optional<Choice> select(const std::string& key = "") {
    calls.clear();
    runtime::Autotuning contest{
        .title = "sum", .key = test_key + key, .mode = mode, .worth_timing = worth_timing};
    contest.candidates = [&] {
      calls.emplace_back("list");
      std::vector<std::string> names;
      for (const auto& [name, entrant] : entrants) names.push_back(name);
      return names;
    };
    std::string last;
    contest.prepare = [&](const std::string& name) {
      calls.push_back(last = name);
      const Entrant& entrant = entrants.at(name);
      if (entrant.workspace_bytes > room) throw MemoryError("no room");
      return entrant.runs ? std::optional(entrant.workspace_bytes) : std::nullopt;
    };
    contest.time = [&] {
      calls.emplace_back("time");
      return entrants.at(last).seconds;
    };
    return runtime::autotune(contest);
  }
  std::string winner(const std::string& key = "") { return select(key).value_or(Choice{}).name; }
  Basis basis() { return select().value_or(Choice{}).basis; }

  weft::testing::ScratchFolder folder;
  ScopedVariable cache{"WEFT_CACHE_DIR", folder.path()}, unforced{"WEFT_CANDIDATE", ""};
  std::string test_key = folder.path();
  std::map<std::string, Entrant> entrants{{"a", {3e-3}}, {"b 1", {1e-3, mebibyte}}, {"b 2", {2e-3}}};
  MathMode mode = MathMode::standard;
  bool worth_timing = true;
  int64_t room = 1024 * mebibyte;
  std::vector<std::string> calls;
};

TEST_F(Selection, TheFastestWinsAndIsNotTimedAgain) {
  EXPECT_EQ(winner(), "b 1");
  EXPECT_THAT(calls, ElementsAre("list", "a", "time", "b 1", "time", "b 2", "time", "b 1"));
  EXPECT_EQ(basis(), Basis::remembered);
  EXPECT_THAT(calls, ElementsAre("b 1"));
  entrants["a"].seconds = 1e-4;
  EXPECT_EQ(winner("another shape"), "a");
}

TEST_F(Selection, AnotherProcessPreparesOnlyTheWinner) {
  // A fork would share this process's memory of the choice, so the child makes it.
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT(std::_Exit(basis() == Basis::timed ? 0 : 1), ::testing::ExitedWithCode(0), "");
  const std::string text = to_string(select().value_or(Choice{}));
  EXPECT_THAT(calls, ElementsAre("b 1"));
  EXPECT_THAT(text, HasSubstr("sum: b 1, by an earlier timing"));
  EXPECT_THAT(text, HasSubstr("1000.0 us  b 1, 1024 KiB of workspace"));
  EXPECT_THAT(text, HasSubstr("3000.0 us  a"));
}

TEST_F(Selection, AFixedRuleTakesTheFirstThatRunsWhateverWasTimed) {
  ASSERT_EQ(winner(), "b 1");
  mode = MathMode::pedantic;
  EXPECT_EQ(winner(), "a");
  mode = MathMode::standard;
  worth_timing = false;
  entrants["a"].runs = false;
  EXPECT_EQ(basis(), Basis::rule);
  EXPECT_THAT(calls, ElementsAre("list", "a", "b 1"));
}

TEST_F(Selection, AWorkspaceThatDoesNotFitIsSkippedAndNothingIsStored) {
  room = 0;
  EXPECT_EQ(winner(), "b 2");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  entrants = {{"a", {1, 1}}, {"b", {1, 2}}};
  EXPECT_THROW(select("nothing fits"), MemoryError);
}

TEST_F(Selection, TheRunnerUpTakesOverFromAWinnerThatNoLongerFits) {
  ASSERT_EQ(winner(), "b 1");
  room = 0;
  EXPECT_EQ(winner(), "b 2");
  EXPECT_THAT(calls, ElementsAre("b 1", "b 2"));
}

TEST_F(Selection, ALargeWorkspaceHasToPayForItself) {
  entrants = {{"greedy", {0.98, 512 * mebibyte}}, {"lean", {1}}};
  EXPECT_EQ(winner(), "lean");
  entrants["greedy"].seconds = 0.9;
  EXPECT_EQ(winner("a wider gap"), "greedy");
}

TEST_F(Selection, ACandidateThatFailsWhileItIsTimedIsLeftOut) {
  entrants["b 1"].seconds = std::numeric_limits<double>::infinity();
  EXPECT_EQ(select().value_or(Choice{}).trials.size(), 2);
  EXPECT_EQ(winner(), "b 2");
}

TEST_F(Selection, NothingWinsIfAllFailWhileTheyAreTimed) {
  for (auto& [name, entrant] : entrants) entrant.seconds = std::numeric_limits<double>::infinity();
  EXPECT_FALSE(select());
}

TEST_F(Selection, NothingWinsIfNothingRuns) {
  for (auto& [name, entrant] : entrants) entrant.runs = false;
  EXPECT_FALSE(select());
}

TEST_F(Selection, ACandidateCanBeForcedByNameOrByItsStart) {
  const runtime::ChoiceLog log;
  for (const auto& [wanted, name] :
       std::map<std::string, std::string>{{"", "a"}, {"b", "b 1"}, {"b 2", "b 2"}}) {
    const runtime::ForcedCandidate forced(wanted);
    EXPECT_EQ(winner(), name);
    EXPECT_THAT(calls, ElementsAre("list", name));
  }
  EXPECT_THAT(log.choices().at(0).candidates, ElementsAre("a", "b 1", "b 2"));
  {
    const ScopedVariable forced("WEFT_CANDIDATE", "b 2");
    EXPECT_EQ(winner(), "b 2");
  }
  const runtime::ForcedCandidate absent("c");
  EXPECT_EQ(basis(), Basis::timed);
}

}  // namespace
}  // namespace weft::cuda::testing
