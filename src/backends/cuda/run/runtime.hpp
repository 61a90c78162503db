#pragma once

#include <algorithm>
#include <set>

#include "backends/cuda/driver/clusters.hpp"
#include "backends/cuda/driver/kernels.hpp"
#include "backends/cuda/driver/memory.hpp"
#include "backends/cuda/driver/queue.hpp"
#include "backends/cuda/run/scratch.hpp"
#include "core/environment.hpp"
#include "weft/device.hpp"

namespace weft::cuda {

/// Everything that runs on one card.
struct Runtime {
  explicit Runtime(int index) : Runtime(index, card_at(index)) {}

  SourceCompiler compiler;  // first, so that no context is made on a card that we cannot compile for
  Context context;
  const int largest_cluster = largest_cluster_of(context, compiler);
  DeviceMemory memory{context};
  Pool pool;
  Queue queue{context, pool};
  KernelTable kernels{context, compiler};
  Workspace workspace{pool};
  std::vector<std::unique_ptr<Supplier>> suppliers = make_suppliers(*this);
  std::set<size_t> refused;  // the candidates that a library would not launch; see Step::candidate
  std::mutex planning;       // guards those three, and keeps timings apart

  gpu::Target target() const {
    const Card& card = context.card();
    return gpu::with_cost_overrides({.processors = card.multiprocessors,
                                     .shared_bytes = card.shared_bytes,
                                     .largest_cluster = std::min(largest_cluster, cu::portable_cluster),
                                     .cache_bytes = card.cache_bytes,
                                     .has_float_atomics = true,
                                     .blocks_may_wait = true,
                                     .tensor_cores = tensor_cores()});
  }

  gpu::TensorCores tensor_cores() const {
    const int architecture = context.card().architecture;
    if (architecture == 90 && environment_switch("WEFT_CUDA_WARPGROUPS", true))
      return gpu::TensorCores::warpgroup;
    return architecture >= 80 ? gpu::TensorCores::warp : gpu::TensorCores::none;
  }

  /// Null if none bids.
  Supplier* supplier_for(const ir::Operation& operation, const compiler::Numerics& numerics) const {
    for (const auto& supplier : suppliers) {
      if (supplier->bids(operation, numerics)) return supplier.get();
    }
    return nullptr;
  }

  /// Whether a graph's kernels may start before the one ahead of them ends.
  bool dependent_launch() const {
    return context.card().architecture >= 90 && driver().add_edges &&
           environment_switch("WEFT_CUDA_DEPENDENT_LAUNCH", true);
  }

 private:
  Runtime(int index, const Card& card)
      : compiler(card),
        context(card),
        pool(Device(Device::Kind::cuda, index).name(),
             {.acquire = [this](int64_t bytes) { return memory.acquire(bytes); },
              .release = [this](std::byte* block) { memory.release(block); }}) {}
};

}  // namespace weft::cuda
