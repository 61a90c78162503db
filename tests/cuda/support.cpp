#include "cuda/support.hpp"

#include <fmt/format.h>

#include <cstdlib>

namespace weft::cuda::testing {

void OnEmulator::SetUp() {
  OnCuda::SetUp();
  if (!IsSkipped() && card_at(0).name.find("emulator") == std::string::npos)
    GTEST_SKIP() << "not the emulator";
}

Runtime& runtime() {
  static auto* const instance = new Runtime(0);
  return *instance;
}

std::string kernel_text(const std::string& parameters, const std::string& body) {
  return fmt::format(R"(extern "C" __global__ void weft_kernel(long long* fault, long long repeats, {}) {{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;\n griddepcontrol.wait;" ::: "memory");
#endif
  extern __shared__ __align__(16) unsigned char weft_shared[];
  const int i = threadIdx.x;
  {}
}})",
                     parameters, body);
}

Step kernel_step(const gpu::Source& source, const std::vector<int>& slots) {
  Step step{.kernel = std::make_shared<const LoadedKernel>(runtime().kernels.load({&source, 1})[0])};
  for (const int slot : slots) step.places.push_back({.slot = slot});
  return step;
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  if (const char* previous = std::getenv(name)) previous_ = previous;
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() { previous_ ? setenv(name_, previous_->c_str(), 1) : unsetenv(name_); }

void use_new_processes() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

void exit_saying(const std::string& text) {
  fmt::print(stderr, "{}\n", text);
  std::exit(0);
}

}  // namespace weft::cuda::testing
