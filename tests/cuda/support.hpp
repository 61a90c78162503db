// Runs hand-written kernels through the CUDA runtime.
#pragma once

#include <gmock/gmock.h>

#include <optional>

#include "backends/cuda/run/schedule.hpp"
#include "core/counters.hpp"
#include "support/devices.hpp"

namespace weft::cuda::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using weft::testing::raises;

using OnCuda = weft::testing::OnDevice;

/// For tests of what a real card would not survive, or not do reliably.
class OnEmulator : public OnCuda {
 protected:
  void SetUp() override;
};

/// Declares a suite for TEST_P whose tests are named Only/Suite.Test/cuda.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_CUDA_SUITE(Suite, Fixture)                                         \
  using Suite = Fixture;                                                        \
  INSTANTIATE_TEST_SUITE_P(Only, Suite, ::testing::Values<std::string>("cuda"), \
                           [](const auto& info) { return info.param; })
// NOLINTEND(bugprone-macro-parentheses)

/// Apart from the one that tensors use.
Runtime& runtime();

/// The text of a kernel whose `parameters` follow the fault and the repeats. `i` is the thread's number.
std::string kernel_text(const std::string& parameters, const std::string& body);

/// A launch of `source` on the starts of some slots.
Step kernel_step(const gpu::Source& source, const std::vector<int>& slots);

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& values) : buffer_(runtime().pool, values.size() * sizeof(T)) {
    runtime().queue.upload(data(), values.data(), buffer_.bytes());
  }

  std::byte* data() const { return buffer_.data(); }
  std::vector<T> values() const {
    std::vector<T> result(buffer_.bytes() / sizeof(T));
    runtime().queue.download(result.data(), data(), buffer_.bytes());
    return result;
  }

 private:
  Buffer buffer_;
};

/// Sets an environment variable for as long as it exists.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

/// Makes EXPECT_EXIT start this program afresh, instead of forking a process that has used the driver.
void use_new_processes();

/// Ends such a process, with `text` for the test's pattern to match.
[[noreturn]] void exit_saying(const std::string& text);

}  // namespace weft::cuda::testing
