// Large formulas that are convolutions become the layers' named calls. The answer to check them by is the
// same sum with a factor of 1 from data, which stays a plain nest.
#include <gmock/gmock.h>

#include "notation/support.hpp"
#include "weft/grad.hpp"

namespace weft::testing {
namespace sliding {

WEFT_DEVICE_SUITE(ConvolutionFormulas);

struct Case {
  std::string left, product, rest;
  Shape x, w;
  bool is_convolution = true;
};

TEST_P(ConvolutionFormulas, GiveThePlainSumsAndGradients) {
  const std::vector<Case> cases{
      {"y[n,o,i,j] := tanh(sum(c,p,q: ",
       "x[n,c,i+p,j+q] * w[o,c,p,q]",
       ") / 9 + 1)",
       {4, 8, 18, 19},
       {16, 8, 3, 3}},
      {"y[n,i,j,o] := ",
       "w[p,q,c,o] * x[n,pad(2*i+p-1),pad(j+2*q-2),c]",
       " where i in 0:10, j in 0:20",
       {4, 20, 20, 8},
       {3, 3, 8, 20}},
      {"y[o,i] := ", "x[c,i-k+9] * w[k,o,c]", " where i in 0:900", {16, 1000}, {5, 16, 16}},
      {"y[g,o,i,a,b] := ", "x[a,b,g,c,3*i+k] * w[g,o,c,k]", "", {2, 3, 4, 6, 700}, {4, 8, 6, 4}},
      {"y[n,c,i,j,l] := ", "x[n,c,i+p,j+q,l+r] * w[c,p,q,r]", "", {3, 16, 12, 12, 12}, {16, 3, 3, 3}},
      {"y[i,j] := ", "x[i+k,j+k] * w[k]", "", {400, 400}, {8}, false},
  };
  for (const auto& [left, product, rest, x, w, is_convolution] : cases) {
    SCOPED_TRACE(product);
    const auto both_ways = [&](const std::string& text) {
      return [text](const Tensors& given) {
        const auto forward = [&](const Tensors& v) {
          return formula(text, {{"x", v[0]}, {"w", v[1]}, {"one", given[2]}});
        };
        Tensors results =
            grad([&](const Tensors& v) { return mean(sin(forward(v))) * 100; })(Tensors{given[0], given[1]});
        results.push_back(forward(given));
        return results;
      };
    };
    const Tensors inputs{sample(x, 1, float32), sample(w, 2, float32), ones({})};
    const auto compiled = compile(both_ways(left + product + rest));
    EXPECT_EQ(compiled.explain(ExplainOptions{"graph"}, inputs).find("convolution_weight_gradient") !=
                  std::string::npos,
              is_convolution);
    const Tensors actual = compiled(inputs);
    const Tensors expected = both_ways(left + "(" + product + " + 1 - one)" + rest)(inputs);
    for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-4)) << i;
  }
}

}  // namespace sliding
}  // namespace weft::testing
