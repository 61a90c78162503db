// One test body for every device, eager and compiled.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "backends/cuda/backend.hpp"
#include "ir/reference.hpp"
#include "tensor/context.hpp"
#include "weft/compile.hpp"

namespace weft::testing {

/// New tensors go to the device under test. A device that is absent is reported as skipped.
class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  static Device device() { return GetParam(); }

  void SetUp() override {
    // In software these take minutes, so they have runs of their own.
    if (GetParam() == "vulkan" && std::getenv("WEFT_TEST_VULKAN") == nullptr)
      GTEST_SKIP() << "WEFT_TEST_VULKAN is not set";
    if (GetParam() == "cuda" && !cuda::reports(/*in_full=*/false)[0].usable) GTEST_SKIP() << "no cuda device";
    set_default_device(device());
  }
  void TearDown() override { set_default_device("cpu"); }
};

/// Declares a suite for TEST_P whose tests are named Every/Suite.Test/cpu, and so for cuda and vulkan.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_DEVICE_SUITE(Suite)                                                                  \
  using Suite = ::weft::testing::OnDevice;                                                        \
  INSTANTIATE_TEST_SUITE_P(Every, Suite, ::testing::Values<std::string>("cpu", "cuda", "vulkan"), \
                           [](const auto& info) { return info.param; })
// NOLINTEND(bugprone-macro-parentheses)

/// Each element is within tolerance * (1 + |expected|); infinities and NaN must match.
inline ::testing::AssertionResult close(const Tensor& actual, const std::vector<double>& expected,
                                        double tolerance = 1e-5) {
  const std::vector<double> values = actual.to_vector<double>();
  if (values.size() != expected.size()) {
    return ::testing::AssertionFailure() << values.size() << " elements, expected " << expected.size();
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const double a = values[i];
    const double b = expected[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    if (std::isfinite(b) && std::abs(a - b) <= tolerance * (1 + std::abs(b))) continue;
    return ::testing::AssertionFailure() << "element " << i << " is " << a << ", expected " << b;
  }
  return ::testing::AssertionSuccess();
}

inline ::testing::AssertionResult close(const Tensor& actual, const Tensor& expected,
                                        double tolerance = 1e-5) {
  if (detail::type_of(actual) != detail::type_of(expected)) {
    return ::testing::AssertionFailure()
           << to_string(detail::type_of(actual)) << ", expected " << to_string(detail::type_of(expected));
  }
  return close(actual, expected.to_vector<double>(), tolerance);
}

/// Checks a function without arguments twice: run at once, and compiled.
inline ::testing::AssertionResult gives(const std::function<Tensor()>& function,
                                        const std::vector<double>& expected, double tolerance = 1e-5) {
  if (auto eager = close(function(), expected, tolerance); !eager) return eager << " (eager)";
  return close(compile(function)(), expected, tolerance) << " (compiled)";
}

/// The results of the unoptimised graph in the reference evaluator. Changes no Variable.
inline Tensors reference(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments) {
  std::vector<detail::TensorState> states;
  std::vector<HostArray> inputs;
  for (const Tensor& argument : arguments) {
    states.push_back(argument.state());
    inputs.push_back(detail::to_host(argument));
  }
  const detail::Traced traced = detail::trace("reference", states, function);
  for (const Tensor& capture : traced.captures) inputs.push_back(detail::to_host(capture));
  for (const Variable& variable : traced.reads) inputs.push_back(detail::to_host(variable.value()));
  const std::vector<HostArray> outputs = ir::evaluate(traced.graph, std::move(inputs));
  Tensors results;
  for (size_t i = 0; i < traced.results.size(); ++i) {
    results.push_back(detail::from_host(outputs[i].bytes.data(), traced.results[i].type, {}));
  }
  return results;
}

/// Passes if `action` throws Kind with every one of `words` in its message.
template <class Kind>
::testing::AssertionResult raises(const std::function<void()>& action,
                                  const std::vector<std::string>& words) {
  try {
    action();
  } catch (const Kind& error) {
    const std::string message = error.what();
    for (const std::string& word : words) {
      if (message.find(word) == std::string::npos) {
        return ::testing::AssertionFailure() << "no \"" << word << "\" in: " << message;
      }
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "nothing was raised";
}

}  // namespace weft::testing
