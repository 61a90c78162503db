// The stand-in driver: modules and kernel launches.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "device.hpp"
#include "grid.hpp"
#include "mailboxes.hpp"
#include "support/scratch_folder.hpp"

struct weft::cuda::cu::KernelObject {
  const weft_emulator::Entry* entry = nullptr;
  int allowed_shared_bytes = default_shared_bytes;
  unsigned allowed_cluster = portable_cluster;
};

struct weft::cuda::cu::ModuleObject {
  KernelObject kernel;
};

namespace weft_emulator {
namespace {

constexpr int most_parameters = 512;

auto& modules = *new std::deque<cu::ModuleObject>;

const Entry* load_image(const char* image) {
  // The real NVRTC's code can be loaded, which checks its shared memory, but it cannot run here.
  static constexpr Entry real{};
  if (std::memcmp(image, "\177ELF", 4) == 0) return &real;
  ImageHeader header;
  std::memcpy(&header, image, sizeof header);
  require(header.magic == ImageHeader::expected_magic, "the image was not made by the stand-in NVRTC");
  const weft::testing::ScratchFolder folder;
  // The kernel's math functions come from the C library that this process has.
  void* library = dlopen(folder.write("kernel.so", {image + sizeof header, header.bytes}).c_str(), RTLD_NOW);
  if (library == nullptr) throw Failure(invalid_value, dlerror());
  return static_cast<const Entry*>(dlsym(library, "weft_emulator_entry"));
}

}  // namespace

Work kernel_work(const cu::KernelNode& node) {
  const auto is_line = [](const std::array<unsigned, 3>& sizes) {
    return sizes[0] > 0 && sizes[1] == 1 && sizes[2] == 1;
  };
  require(is_line(node.grid) && is_line(node.block), "a grid or a block is empty, or has several dimensions");
  require(node.kernel->entry != nullptr, "a kernel is launched after its module was unloaded");
  require(node.kernel->entry->run != nullptr, "the real NVRTC's kernels cannot be emulated");
  require(node.block[0] <= most_threads, "a block has too many threads");
  require(node.shared_bytes <= static_cast<unsigned>(node.kernel->allowed_shared_bytes),
          "a launch has more shared memory than its kernel was allowed");
  const unsigned cluster = node.kernel->entry->cluster;
  require(cluster <= std::min(node.kernel->allowed_cluster, largest_cluster()) && node.grid[0] % cluster == 0,
          "a cluster is too large, or does not divide the grid");
  Launch launch{node.kernel->entry, node.grid[0], node.block[0], node.shared_bytes};
  for (int i = 0; i < launch.entry->parameters; ++i) {
    const auto* words = static_cast<const Word*>(node.parameters[i]);
    launch.arguments.insert(launch.arguments.end(), words, words + launch.entry->words[i]);
  }
  require(launch.arguments.size() <= most_parameters, "a kernel has too many parameters");
  return [launch] { run_grid(launch); };
}

extern "C" {

int cuModuleLoadData(cu::Module* module, const void* image) {
  return call_in_context([&] {
    modules.push_back({.kernel = {.entry = load_image(static_cast<const char*>(image))}});
    *module = &modules.back();
  });
}

int cuModuleUnload(cu::Module module) {
  return call_in_context([&] {
    require(module->kernel.entry != nullptr, "a module is unloaded twice");
    module->kernel.entry = nullptr;
  });
}

int cuModuleGetFunction(cu::Kernel* kernel, cu::Module module, const char* name) {
  return call_in_context([&] {
    require(std::string_view(name) == "weft_kernel", "a module has no kernel of that name");
    *kernel = &module->kernel;
  });
}

int cuFuncSetAttribute(cu::Kernel kernel, int attribute, int value) {
  return call_in_context([&] {
    if (attribute == cu::large_clusters) {
      kernel->allowed_cluster = value != 0 ? most_cluster_blocks : cu::portable_cluster;
      return;
    }
    require(attribute == cu::max_dynamic_shared_bytes, "that attribute is not emulated");
    require(value <= most_shared_bytes(), "a kernel asks for more shared memory than the card has");
    kernel->allowed_shared_bytes = value;
  });
}

int cuOccupancyMaxPotentialClusterSize(int* blocks, cu::Kernel kernel, const cu::LaunchShape* shape) {
  return call_in_context([&] {
    refuse_if_named("cuOccupancyMaxPotentialClusterSize");
    require(shape->shared_bytes <= static_cast<unsigned>(kernel->allowed_shared_bytes),
            "a launch has more shared memory than its kernel was allowed");
    *blocks = static_cast<int>(std::min(kernel->allowed_cluster, largest_cluster()));
  });
}

int cuTensorMapEncodeTiled(cu::TensorMap* encoded, int type, unsigned rank, void* start,
                           const uint64_t* extents, const uint64_t* strides, const unsigned* box,
                           const unsigned*, int, int swizzle, int, int) {
  return call([&] {
    require(type == cu::map_of_uint16 && swizzle == cu::swizzle_of_128 && box[0] == 64,
            "that map is not emulated");
    require(rank >= 2 && rank <= 5 && reinterpret_cast<uintptr_t>(start) % 16 == 0,
            "a map has a wrong rank, or is misaligned");
    Map map{.start = static_cast<const std::byte*>(start), .strides = {2}, .rank = rank, .lines = box[1]};
    std::copy_n(extents, rank, map.extents.begin());
    std::copy_n(strides, rank - 1, map.strides.begin() + 1);
    require(std::all_of(strides, strides + rank - 1, [](uint64_t stride) { return stride % 16 == 0; }),
            "a map's stride is misaligned");
    std::memcpy(encoded, &map, sizeof map);
  });
}

int cuLaunchKernel(cu::Kernel kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, cu::Stream stream,
                   void** parameters, void**) {
  return call_in_context([&] {
    enqueue(stream,
            kernel_work(
                {kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters}));
  });
}

}  // extern "C"
}  // namespace weft_emulator
