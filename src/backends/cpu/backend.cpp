#include "backends/cpu/backend.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "backends/cpu/kernels/calls.hpp"
#include "backends/cpu/passes/pipeline.hpp"
#include "backends/cpu/run/machine.hpp"
#include "backends/cpu/run/plan.hpp"
#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/kernels.hpp"

namespace weft::cpu {
namespace {

std::byte* acquire(int64_t bytes) {
  constexpr int64_t huge_page = int64_t{2} << 20;
  const bool is_large = bytes >= 2 * huge_page;
  void* block = nullptr;
  if (posix_memalign(&block, is_large ? huge_page : Pool::alignment, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (is_large) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(block);
}

void move_bytes(void* to, const void* from, int64_t bytes) {
  if (bytes > 0) std::memmove(to, from, bytes);
}

class CpuBackend final : public runtime::Backend {
 public:
  compiler::Pipeline pipeline(const compiler::Numerics& numerics) const override {
    return cpu::pipeline(host_target(),
                         {numerics, [=](const ir::Operation& each) { return bids_for(each, numerics); }});
  }
  std::string kernels(const compiler::Program& program) const override {
    return make_plan(program)->source();
  }
  Pool& pool() override { return pool_; }
  std::unique_ptr<runtime::Executable> load(compiler::Program program) override { return make_plan(program); }

  void upload(std::byte* to, const void* host, int64_t bytes) override { move_bytes(to, host, bytes); }
  void download(void* host, const std::byte* from, int64_t bytes) override { move_bytes(host, from, bytes); }
  void copy(std::byte* to, const std::byte* from, int64_t bytes) override { move_bytes(to, from, bytes); }

  // Nothing is ever queued.
  void synchronize() override {}
  bool has_unseen_checks() const override { return false; }

 private:
  Pool pool_{"cpu", {acquire, [](std::byte* block) { std::free(block); }}};
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend() { return std::make_unique<CpuBackend>(); }

DeviceReport report() {
  const int threads = thread_count();
  return {.name = "cpu",
          .usable = true,
          .description = fmt::format("{}, {} thread{}, {} kernels", processor_name(), threads,
                                     threads == 1 ? "" : "s", simd_target().name)};
}

}  // namespace weft::cpu
