#include "notation/parser.hpp"
#include "notation/support.hpp"

namespace weft::testing {
namespace {

// `carets` lies under `text`, as it must in the message.
template <class Kind = ValueError>
::testing::AssertionResult points(const std::string& text, const std::string& carets,
                                  std::vector<std::string> words) {
  const NamedOperands operands{{"A", ones({2, 3})},    {"x", ones({3})}, {"b", ones({2})},
                               {"J", asarray({0, 1})}, {"g", 0.5},       {"n", 2}};
  words.push_back("\n  " + text + "\n  " + carets);
  return raises<Kind>([&] { formula(text, operands); }, words);
}

std::string repeated(std::string_view part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

// clang-format off
TEST(Mistakes, InSyntax) {
  EXPECT_TRUE(points("y[i] = x[i]",
                     "     ^", {"expected `:=`"}));
  EXPECT_TRUE(points("y[i] := x[i",
                     "           ^", {"`]`", "ends"}));
  EXPECT_TRUE(points("y[i] := 2 x[i]",
                     "          ^", {"an operator"}));
  EXPECT_TRUE(points("出[i] := x[i] × 2",
                     "              ^", {"U+00D7"}));
  EXPECT_TRUE(points("y := sum(x[i])",
                     "     ^^^", {"sum(k: x[k])"}));
  EXPECT_TRUE(points("y := median(i: x[i])",
                     "     ^^^^^^", {"not a reduction"}));
  EXPECT_TRUE(points("y := 0 < g < 1",
                     "           ^", {"chained"}));
  EXPECT_TRUE(points("y := 99999999999999999999",
                     "     ^^^^^", {"64 bits"}));
}

TEST(Mistakes, InNames) {
  EXPECT_TRUE(points("y[i] := gama * x[i]",
                     "        ^^^^", {"gama is unknown", "A, J, b, g, n, x"}));
  EXPECT_TRUE(points("y[i] := foo(x[i])",
                     "        ^^^^^^^^^", {"no function named foo"}));
  EXPECT_TRUE(points("y[i] := exp(x[i], 2)",
                     "        ^^^", {"takes 1"}));
  EXPECT_TRUE(points("y[i] := A[i]",
                     "        ^^^^", {"(2, 3)", "2 subscripts"}));
  EXPECT_TRUE(points("y[n] := x[n]",
                     "  ^", {"both an index and a scalar"}));
  EXPECT_TRUE(points("y[i] := A[i,k] * x[k] + b[i]",
                     "                        ^^^^", {"sum(k: …)"}));
  EXPECT_TRUE(points<TypeError>("y[i] := x[i / 2] * b[i]",
                                "          ^^^^^", {"integer", "//"}));
  EXPECT_TRUE(points<TypeError>("y[i] := where(x[i], 1, 0)",
                                "        ^^^^^", {"must be bool"}));
}

TEST(Mistakes, InRanges) {
  EXPECT_TRUE(points<ShapeError>("y[i] := A[i,k] * b[k]",
                                 "                   ^", {"3 along axis 1 of A", "2 along axis 0 of b"}));
  EXPECT_TRUE(points<IndexError>("y[i] := x[i] - x[i - 1]",
                                 "  ^", {"until i is 1", "y[i + _]", "pad("}));
  EXPECT_TRUE(points<IndexError>("y[i] := x[i + 1] where i in 0:3",
                                 "          ^^^^^", {"reaches 3", "pad("}));
  EXPECT_TRUE(points<IndexError>("y[i] := x[5 - i]",
                                 "  ^", {"until i is 3"}));
  EXPECT_TRUE(points<IndexError>("y[i - j] := x[i] * b[j]",
                                 "  ^^^^^", {"before the start of y"}));
  EXPECT_TRUE(points("y[i] := x[pad(i - 1)]",
                     "  ^", {"where i in 0:n"}));
  EXPECT_TRUE(points<ShapeError>("h[J[i]] := b[i]",
                                 "  ^^^^", {"size(h) = n"}));
  EXPECT_TRUE(points("y[i] := 1 where i in 0:g",
                     "                       ^", {"integer"}));
  EXPECT_TRUE(points("y[i] := x[i] where j in 0:2",
                     "                   ^", {"not an index"}));
}
// clang-format on

TEST(Mistakes, PastTheLimitsAreRefused) {
  const auto refused = [](const std::string& text, const char* word) {
    return raises<ValueError>([&] { Formula{text}; }, {word});
  };
  EXPECT_TRUE(refused("y := " + repeated("1+", 1'000'000) + "1", "at most 8192"));
  for (const char* opening : {"(", "-", "x[", "f(", "2^", "1+", "not "}) {
    EXPECT_TRUE(refused("y := " + repeated(opening, 1000) + "1", "at most 200 deep")) << opening;
  }
  EXPECT_TRUE(refused("y := " + repeated("sum(i: ", 9) + "1" + repeated(")", 9), "at most 8 deep"));
  EXPECT_TRUE(raises<ValueError>(
      [] { formula("y := " + repeated("sum(i: x[i]) + ", 60) + "1", {{"x", ones({2})}}); }, {"52 indices"}));
  EXPECT_EQ(formula("y := " + repeated("1+", 150) + "1").item<int64_t>(), 151);
}

TEST(Mistakes, InDamagedTextAreErrorsAndNothingWorse) {
  using namespace std::string_literals;
  for (const std::string& text :
       {""s, "#"s, ";"s, "\xff"s, "y := \xe2\x82"s, "y := \0"s, "y := ."s, "y := 1e"s, "y := 1..2"s,
        "y := 1e999"s, "y := 1 where size(y) = ("s, "y := 1 where size("s, "y := sum(i,"s, "y :=\n\n"s}) {
    EXPECT_TRUE(raises<ValueError>([&] { notation::parse(text); }, {"^"})) << text;
  }
  const std::string whole =
      "m[i, J[k]] := max(j: A[pad(i + j - 1, 2), k] * -x[j // 2]^2) where i in 0:n, size(m) = (2, 3); s := "
      "m[a, 1]";
  const NamedOperands operands{{"A", ones({2, 2})}, {"x", ones({3})}, {"J", asarray({0, 1})}, {"n", 2}};
  std::mt19937 random(5);
  int accepted = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string text = whole;
    text.replace(random() % text.size(), random() % 3, whole.substr(random() % whole.size(), random() % 3));
    try {
      formula(text, operands);
      ++accepted;
    } catch (const InternalError& error) {
      ADD_FAILURE() << text << ": " << error.what();
    } catch (const Error& error) {
      EXPECT_STRNE(error.what(), "");
    }
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace weft::testing
