#include "backends/cuda/run/step.hpp"

#include "core/check.hpp"

namespace weft::cuda {
namespace {

void encode(cu::TensorMap& encoded, const gpu::TensorMap& map, std::byte* operand) {
  constexpr int64_t item = sizeof(uint16_t);
  constexpr size_t axes = gpu::TensorMap::most_axes;
  constexpr std::array<unsigned, axes> box{gpu::TensorMap::box_side, gpu::TensorMap::box_side, 1, 1, 1},
      steps{1, 1, 1, 1, 1};
  std::array<uint64_t, axes> extents{}, strides{};
  for (size_t axis = 0; axis < map.extents.size(); ++axis) {
    extents[axis] = map.extents[axis];
    strides[axis] = map.strides[axis] * item;
  }
  driver().encode_map(&encoded, cu::map_of_uint16, map.extents.size(), operand + map.offset * item,
                      extents.data(), &strides[1], box.data(), steps.data(), 0, cu::swizzle_of_128,
                      cu::promotion_to_128, 0);
}

}  // namespace

KernelCall::KernelCall(const Step& step, Slots slots, cu::Address fault, int64_t repeats) {
  const LoadedKernel& kernel = *step.kernel;
  expect(2 + step.places.size() + kernel.scalars.size() + kernel.maps.size() * sizeof(cu::TensorMap) / 8 <=
                 most_parameters &&
             kernel.maps.size() <= maps_.size(),
         "a kernel's parameters fit a launch");
  size_t count = 0;
  const auto add = [&](uint64_t value) {
    values_[count] = value;
    pointers_[count] = &values_[count];
    ++count;
  };
  add(fault);
  add(repeats * step.repeats);
  for (const compiler::Place& place : step.places) add(cu::address(step.address(place, slots)));
  for (const uint64_t scalar : kernel.scalars) add(scalar);
  if (step.backwards) values_[count - 1] = 1;
  for (size_t i = 0; i < kernel.maps.size(); ++i) {
    encode(maps_[i], kernel.maps[i], step.address(step.places[kernel.maps[i].operand], slots));
    pointers_[count++] = &maps_[i];
  }
  node_ = {.kernel = kernel.handle,
           .grid = {kernel.blocks, 1, 1},
           .block = {kernel.threads, 1, 1},
           .shared_bytes = kernel.shared_bytes,
           .parameters = pointers_.data()};
}

std::byte* Step::address(const compiler::Place& place, Slots slots) const {
  if (place.slot != workspace_slot) return slots[place.slot] + place.offset;
  return workspace ? workspace->data() + place.offset : nullptr;
}

Routine library_routine(std::shared_ptr<const LibraryKernel> kernel, const std::vector<int>& slots,
                        int64_t workspace_bytes) {
  Step step{.library = std::move(kernel)};
  for (const int slot : slots) step.places.push_back({.slot = slot});
  step.places.push_back({.slot = workspace_slot});
  return {{std::move(step)}, workspace_bytes};
}

void Step::launch(cu::Stream stream, Slots slots, cu::Address fault, int64_t repeats) const {
  if (library) {
    std::vector<std::byte*> addresses;
    addresses.reserve(places.size());
    for (const compiler::Place& place : places) addresses.push_back(address(place, slots));
    try {
      return library->launch(stream, addresses);
    } catch (const DeviceError& error) {
      throw Refusal(fmt::format("{} ({})", error.what(), library->description()), candidate);
    }
  }
  const KernelCall call(*this, slots, fault, repeats);
  driver().launch_fusion(kernel->handle, kernel->blocks, 1, 1, kernel->threads, 1, 1, kernel->shared_bytes,
                         stream, call.node()->parameters, nullptr);
}

}  // namespace weft::cuda
