// The part of NVIDIA's driver interface that we use, declared here so that the build needs no toolkit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "core/library.hpp"
#include "runtime/fork_guard.hpp"
#include "weft/error.hpp"

namespace weft::cuda {

using dynamic::Function;
using dynamic::Functions;
using dynamic::Library;
using dynamic::loaded_library_path;

/// The driver's own types and constants.
namespace cu {

using Address = unsigned long long;
using Context = struct ContextObject*;
using Stream = struct StreamObject*;
using Event = struct EventObject*;
using Module = struct ModuleObject*;
using Kernel = struct KernelObject*;  // CUfunction
using Graph = struct GraphObject*;
using Node = struct NodeObject*;
using GraphExec = struct GraphExecObject*;

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  Kernel kernel = nullptr;
  std::array<unsigned, 3> grid{1, 1, 1};
  std::array<unsigned, 3> block{1, 1, 1};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* library_kernel = nullptr;
  Context context = nullptr;
};

/// CUlaunchConfig.
struct LaunchShape {
  std::array<unsigned, 3> grid{1, 1, 1};
  std::array<unsigned, 3> block{1, 1, 1};
  unsigned shared_bytes = 0;
  Stream stream = nullptr;
  void* attributes = nullptr;
  unsigned attribute_count = 0;
};

/// CUtensorMap.
struct alignas(64) TensorMap {
  std::array<uint64_t, 16> words;
};

/// CUgraphEdgeData.
struct Edge {
  uint8_t from_port = 0, to_port = 0, type = 0;
  std::array<uint8_t, 5> reserved{};
};
inline constexpr Edge programmatic_edge{.from_port = 1, .type = 1};

inline constexpr int out_of_memory = 2, not_initialized = 3, no_device = 100, not_ready = 600;  // statuses
inline constexpr int multiprocessor_count = 16, l2_cache_size = 38, capability_major = 75,
                     capability_minor = 76, float64_slowdown = 87,
                     shared_bytes_opt_in = 97;                           // attributes of a device
inline constexpr int max_dynamic_shared_bytes = 8, large_clusters = 14;  // attributes of a kernel
inline constexpr unsigned non_blocking_stream = 1, event_without_timing = 2;
inline constexpr int relaxed_capture = 2;
inline constexpr int map_of_uint16 = 1, swizzle_of_128 = 3, promotion_to_128 = 2;  // of a TensorMap

/// What a kernel may use without asking for more.
inline constexpr int default_shared_bytes = 48 * 1024, portable_cluster = 8;

inline Address address(const std::byte* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace cu

struct Driver : Functions {
  explicit Driver(const std::string& file);

  runtime::ForkGuard forks;

  Function<unsigned> init = bind("cuInit");
  Function<int*> device_count = bind("cuDeviceGetCount");
  Function<int*, int> device_at = bind("cuDeviceGet");
  Function<char*, int, int> device_name = bind("cuDeviceGetName");
  Function<size_t*, int> device_memory = bind("cuDeviceTotalMem_v2");
  Function<int*, int, int> device_attribute = bind("cuDeviceGetAttribute");

  Function<cu::Context*, int> retain_primary_context = bind("cuDevicePrimaryCtxRetain");
  Function<cu::Context*> get_context = bind("cuCtxGetCurrent");
  Function<cu::Context> set_context = bind("cuCtxSetCurrent");
  Function<> wait_for_context = bind("cuCtxSynchronize");

  Function<cu::Stream*, unsigned> create_stream = bind("cuStreamCreate");
  Function<cu::Stream> wait_for_stream = bind("cuStreamSynchronize");
  Function<cu::Stream, int> begin_capture = bind("cuStreamBeginCapture_v2");
  Function<cu::Stream, cu::Graph*> end_capture = bind("cuStreamEndCapture");
  Function<cu::Event*, unsigned> create_event = bind("cuEventCreate");
  Function<cu::Event, cu::Stream> record_event = bind("cuEventRecord");
  Function<cu::Event> query_event = bind("cuEventQuery");
  Function<cu::Event> wait_for_event = bind("cuEventSynchronize");
  Function<cu::Stream, cu::Event, unsigned> follow_event = bind("cuStreamWaitEvent");
  Function<cu::Stream> destroy_stream = bind("cuStreamDestroy_v2");
  Function<float*, cu::Event, cu::Event> elapsed_time = bind("cuEventElapsedTime");
  Function<cu::Event> destroy_event = bind("cuEventDestroy_v2");

  Function<cu::Address*, size_t> allocate = bind("cuMemAlloc_v2");
  Function<cu::Address> free = bind("cuMemFree_v2");
  Function<void**, size_t, unsigned> allocate_pinned = bind("cuMemHostAlloc");
  Function<void*> free_pinned = bind("cuMemFreeHost");
  Function<cu::Address, const void*, size_t, cu::Stream> upload = bind("cuMemcpyHtoDAsync_v2");
  Function<void*, cu::Address, size_t, cu::Stream> download = bind("cuMemcpyDtoHAsync_v2");
  Function<cu::Address, cu::Address, size_t, cu::Stream> copy = bind("cuMemcpyDtoDAsync_v2");
  Function<cu::Address, unsigned char, size_t, cu::Stream> fill = bind("cuMemsetD8Async");

  Function<cu::Module*, const void*> load_module = bind("cuModuleLoadData");
  Function<cu::Module> unload_module = bind("cuModuleUnload");
  Function<cu::Kernel*, cu::Module, const char*> find_kernel = bind("cuModuleGetFunction");
  Function<cu::Kernel, int, int> set_kernel_attribute = bind("cuFuncSetAttribute");
  Function<int*, cu::Kernel, const cu::LaunchShape*> largest_cluster =
      bind("cuOccupancyMaxPotentialClusterSize");
  /// The kernel, three sizes of the grid and three of the block, shared bytes, stream, parameters, extra.
  Function<cu::Kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, cu::Stream,
           void**, void**>
      launch_fusion = bind("cuLaunchKernel");
  /// The map, its type, rank and memory; extents, strides, box and steps; interleaving, swizzle, promotion,
  /// fill.
  Function<cu::TensorMap*, int, unsigned, void*, const uint64_t*, const uint64_t*, const unsigned*,
           const unsigned*, int, int, int, int>
      encode_map = bind("cuTensorMapEncodeTiled");

  Function<cu::Graph*, unsigned> create_graph = bind("cuGraphCreate");
  Function<cu::Graph> destroy_graph = bind("cuGraphDestroy");
  Function<cu::Node*, cu::Graph, const cu::Node*, size_t, const cu::KernelNode*> add_kernel_node =
      bind("cuGraphAddKernelNode_v2");
  Function<cu::Node*, cu::Graph, const cu::Node*, size_t, cu::Event> add_event_node =
      bind("cuGraphAddEventRecordNode");
  Function<cu::Node*, cu::Graph, const cu::Node*, size_t, cu::Graph> add_child_node =
      bind("cuGraphAddChildGraphNode");
  Function<cu::GraphExec*, cu::Graph, unsigned long long> instantiate = bind("cuGraphInstantiateWithFlags");
  Function<cu::GraphExec> destroy_instance = bind("cuGraphExecDestroy");
  Function<cu::GraphExec, cu::Node, const cu::KernelNode*> patch_kernel_node =
      bind("cuGraphExecKernelNodeSetParams_v2");
  Function<cu::GraphExec, cu::Node, cu::Graph> patch_child_node = bind("cuGraphExecChildGraphNodeSetParams");
  Function<cu::GraphExec, cu::Stream> launch_graph = bind("cuGraphLaunch");
  /// From CUDA 12.3 on.
  std::optional<Function<cu::Graph, const cu::Node*, const cu::Node*, const cu::Edge*, size_t>> add_edges;
  /// From CUDA 12.5 on: an event for all of a context's streams, and a wait by all of them.
  std::optional<Function<cu::Context, cu::Event>> record_context_event, context_follows_event;
};

/// The machine has no NVIDIA card, or none for this process.
struct NoCard : DeviceError {
  using DeviceError::DeviceError;
};

/// Loads and starts the driver on first use. Raises DeviceError with the cause and the remedy.
const Driver& driver();

/// What is known of a GPU without making a context on it.
struct Card {
  int handle = 0;
  std::string name;
  int64_t memory_bytes = 0;
  int architecture = 0;  // 90 for sm_90
  int multiprocessors = 0;
  int float64_slowdown = 0;  // against float32
  int cache_bytes = 0;       // of the second level
  int shared_bytes = 0;      // that a block can ask for
  int driver_version = 0;    // the newest CUDA that its driver runs: 12030 for 12.3
};

/// At least one; otherwise these raise as `driver` does.
int card_count();
Card card_at(int index);

/// "driver for CUDA 13.0 (/usr/lib/libcuda.so.1)".
std::string driver_description();

}  // namespace weft::cuda
