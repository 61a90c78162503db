#include "backends/cuda/driver/clusters.hpp"

#include <algorithm>
#include <bit>

#include "core/log.hpp"

namespace weft::cuda {

int largest_cluster_of(const Context& context, SourceCompiler& compiler) {
  // Blocks send each other values with st.async, which came with CUDA 12.1.
  constexpr int first_with_async_stores = 1201, most_blocks = 16;
  const Card& card = context.card();
  if (card.architecture < 90 || compiler.version() < first_with_async_stores) return 1;

  // The driver only answers for a particular kernel.
  constexpr std::string_view empty =
      R"(extern "C" __global__ void weft_kernel(long long* fault, long long repeats) {})";
  const std::string cubin = compiler.compile({&empty, 1})[0];
  const Context::Scope scope(context);
  cu::Module module = nullptr;
  driver().load_module(&module, cubin.data());
  int blocks = 1;
  try {
    cu::Kernel kernel = nullptr;
    driver().find_kernel(&kernel, module, "weft_kernel");
    driver().set_kernel_attribute(kernel, cu::max_dynamic_shared_bytes, card.shared_bytes);
    driver().set_kernel_attribute.status(kernel, cu::large_clusters, 1);
    const cu::LaunchShape shape{.grid = {most_blocks * most_blocks, 1, 1},
                                .block = {1024, 1, 1},
                                .shared_bytes = static_cast<unsigned>(card.shared_bytes)};
    driver().largest_cluster(&blocks, kernel, &shape);
  } catch (const DeviceError& error) {
    write_log("no clusters on {}: {}", card.name, error.what());
  }
  driver().unload_module(module);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(blocks, 1, most_blocks))));
}

}  // namespace weft::cuda
