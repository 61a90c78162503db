#include "backends/vulkan/backend.hpp"

#include <cstdio>
#include <cstdlib>

#include "backends/gpu/passes/pipeline.hpp"
#include "backends/vulkan/executable.hpp"
#include "backends/vulkan/metal.hpp"
#include "backends/vulkan/tuning.hpp"
#include "core/check.hpp"
#include "core/environment.hpp"

namespace weft::vulkan {
namespace {

class VulkanBackend final : public runtime::Backend {
 public:
  explicit VulkanBackend(int index)
      : context_(adapters()[index]),
        name_(device_of(context_.adapter, index).name()),
        memory_(context_, Memory::Use::tensors),
        queue_(context_, memory_),
        pool_(name_, {.acquire = [this](int64_t bytes) { return acquire(bytes); },
                      .release = [this](std::byte* block) { release(block); }}),
        pipelines_(context_),
        tuner_(queue_, pool_, pipelines_) {
    target_.processors = context_.adapter.processors;
    target_.shared_bytes = is_checking() ? metal_shared_bytes : context_.adapter.glsl.shared_bytes;
    target_.shuffle_lanes = context_.adapter.glsl.shuffle_lanes;
    target_.has_float64 = context_.adapter.glsl.has_float64;
    target_.sizes_blocks = false;
  }

  compiler::Pipeline pipeline(const compiler::Numerics& numerics) const override {
    compiler::Pipeline pipeline = gpu::pipeline(with_cost_overrides(target_), {numerics});
    pipeline.largest_block = Pool::largest_request(context_.adapter.largest_allocation);
    pipeline.persistent_steps = most_repeats(context_.adapter);
    return pipeline;
  }
  std::string kernels(const compiler::Program& program) const override {
    return describe_kernels(program, with_cost_overrides(target_));
  }
  int multiprocessors() const override { return target_.processors; }
  Pool& pool() override { return pool_; }

  std::unique_ptr<runtime::Executable> load(compiler::Program program) override {
    vk().forks.check();
    const Recipe planned{
        context_.adapter.glsl, with_cost_overrides(target_), {.sizes_as_arguments = program.eager}};
    std::vector<const compiler::Fusion*> fusions;
    std::vector<Recipe> recipes;
    for (const compiler::Fusion& fusion : program.fusions) {
      check_types(fusion);
      const Recipe recipe = program.eager ? planned : tuner_.best(fusion, planned, program.numerics.mode);
      fusions.push_back(&fusion);
      recipes.push_back(recipe);
      if (is_checking())
        pipelines_.check_for_metal(Recipe{apple_gpu, recipe.target, recipe.options}.generate(fusion).text);
    }
    const std::vector<gpu::Source> sources =
        gpu::generate_all(fusions, [&](size_t i) { return recipes[i].generate(*fusions[i]); });
    return make_executable(queue_, program, pipelines_.load(sources));
  }

  void upload(std::byte* to, const void* host, int64_t bytes) override {
    queue_.upload(address_of(to), host, bytes);
  }
  void download(void* host, const std::byte* from, int64_t bytes) override {
    queue_.download(host, address_of(from), bytes);
  }
  void copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    queue_.copy(address_of(to), address_of(from), bytes);
  }
  void synchronize() override { queue_.download(nullptr, 0, 0); }
  bool has_unseen_checks() const override { return queue_.has_unseen_checks(); }

  void finish() { queue_.drain(false); }

 private:
  std::byte* acquire(int64_t bytes) {
    vk().forks.check();
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
    return reinterpret_cast<std::byte*>(memory_.acquire(bytes).address);
  }
  void release(std::byte* block) {
    if (vk().forks.is_in_child()) return;
    queue_.drain();
    memory_.release(address_of(block));
  }

  void check_types(const compiler::Fusion& fusion) const {
    if (context_.adapter.glsl.has_float64) return;
    // In software it is many times slower, so it only serves bookkeeping unless it is asked for.
    for (const compiler::Operand& operand : fusion.operands) {
      if (operand.dtype != float64 || operand.size <= largest_soft_array ||
          environment_switch("WEFT_SOFTWARE_FLOAT64", false))
        continue;
      fail<TypeError>(
          "{} ({}) has no float64, and this computation has {} such numbers in one array. Convert them to "
          "float32, or use the "
          "cpu device. WEFT_SOFTWARE_FLOAT64=1 computes them exactly, but slowly.",
          name_, context_.adapter.name, operand.size);
    }
  }

  Context context_;
  std::string name_;
  Memory memory_;
  Queue queue_;
  Pool pool_;
  Pipelines pipelines_;
  Tuner tuner_;
  gpu::Target target_;
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(int index) {
  auto backend = std::make_unique<VulkanBackend>(index);
  // A driver's threads must not be at work while its library is torn down.
  std::atexit([] {
    for (runtime::Backend* each : started_backends()) {
      if (auto* own = dynamic_cast<VulkanBackend*>(each)) own->finish();
    }
  });
#ifdef __GLIBC__
  // At exit Mesa joins its threads, which a forked child lacks. So the child ends before that handler runs.
  on_exit(
      [](int status, void* /*unused*/) {
        if (!vk().forks.is_in_child()) return;
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
#endif
  return backend;
}

}  // namespace weft::vulkan
