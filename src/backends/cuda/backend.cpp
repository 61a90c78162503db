#include "backends/cuda/backend.hpp"

#include "backends/cuda/cublas/blas.hpp"
#include "backends/cuda/cudnn/session.hpp"
#include "backends/cuda/cufft/transform.hpp"
#include "backends/cuda/cusolver/solver.hpp"
#include "backends/cuda/run/fallback.hpp"
#include "backends/cuda/run/schedule.hpp"
#include "backends/cuda/run/staging.hpp"
#include "backends/gpu/passes/pipeline.hpp"
#include "core/check.hpp"

namespace weft::cuda {
namespace {

class CudaBackend final : public runtime::Backend {
 public:
  explicit CudaBackend(int index) : runtime_(index) {}

  compiler::Pipeline pipeline(const compiler::Numerics& numerics) const override {
    return gpu::pipeline(runtime_.target(), bidder_of(runtime_, numerics));
  }
  std::string kernels(const compiler::Program& program) const override {
    return describe_kernels(program, runtime_.target());
  }
  std::unique_ptr<runtime::StagingBuffer> make_staging_buffer() override {
    return cuda::make_staging_buffer(runtime_);
  }
  int multiprocessors() const override { return runtime_.target().processors; }
  Pool& pool() override { return runtime_.pool; }
  std::unique_ptr<runtime::Executable> load(compiler::Program program) override {
    return make_executable(runtime_, std::move(program));
  }

  void upload(std::byte* to, const void* host, int64_t bytes) override {
    runtime_.queue.upload(to, host, bytes);
  }
  void download(void* host, const std::byte* from, int64_t bytes) override {
    runtime_.queue.download(host, from, bytes);
  }
  void copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    runtime_.queue.copy(to, from, bytes);
  }
  void synchronize() override { runtime_.queue.synchronize(); }
  bool has_unseen_checks() const override { return runtime_.queue.has_unseen_checks(); }

  Runtime& runtime() { return runtime_; }

 private:
  Runtime runtime_;
};

DeviceReport report(int index, bool in_full) {
  const Card card = card_at(index);
  DeviceReport result{.name = Device(Device::Kind::cuda, index).name()};
  result.description = fmt::format("{}, sm_{}, {} multiprocessors, {} MiB; {}", card.name, card.architecture,
                                   card.multiprocessors, card.memory_bytes >> 20, driver_description());
  const auto add = [&](std::string_view title, const Found& found, std::string_view without) {
    const bool usable = !found.path.empty();
    if (usable) result.description += fmt::format("; {} {} ({})", title, found.version, found.path);
    if (!found.problem.empty()) {
      result.problem +=
          fmt::format("{}{}{}", result.problem.empty() ? "" : "\n", usable ? "" : without, found.problem);
    }
    return usable;
  };
  result.usable = add("NVRTC", find_nvrtc(card), "Kernels cannot be compiled. ");
  add("cuBLASLt", find_cublaslt(card), "Large matrix products will be slower. ");
  if (!in_full) return result;
  add("cuDNN", find_cudnn(card), "Large convolutions and attention will be slower. ");
  add("cuSOLVER", find_cusolver(card), "Factorisations of large matrices will be slower. ");
  add("cuFFT", find_cufft(card), "Fourier transforms will be slower. ");
  return result;
}

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(int index) { return std::make_unique<CudaBackend>(index); }

Runtime& runtime_of(int index) {
  return static_cast<CudaBackend&>(backend_for(Device(Device::Kind::cuda, index))).runtime();
}

std::optional<Gpu> best_hardware() {
  std::string problem;
  try {
    for (int index = 0; index < card_count(); ++index) {
      const Card card = card_at(index);
      const Found nvrtc = find_nvrtc(card);
      if (!nvrtc.path.empty())
        return Gpu{Device(Device::Kind::cuda, index), card.multiprocessors, card.float64_slowdown};
      if (index == 0)
        problem = fmt::format("kernels cannot be compiled for {}. {}", card.name, nvrtc.problem);
    }
  } catch (const NoCard&) {
    return std::nullopt;
  } catch (const DeviceError& error) {
    problem = error.what();
  }
  static std::once_flag said;
  std::call_once(said, [&] { fmt::print(stderr, "weft: warning: auto does not use CUDA: {}\n", problem); });
  return std::nullopt;
}

std::vector<DeviceReport> reports(bool in_full) {
  try {
    std::vector<DeviceReport> all(card_count());
    for (int index = 0; index < std::ssize(all); ++index) all[index] = report(index, in_full);
    return all;
  } catch (const DeviceError& error) {
    return {{.name = "cuda", .problem = error.what()}};
  }
}

}  // namespace weft::cuda
