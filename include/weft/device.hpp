#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// Where a tensor lives. Made from a name: "cpu", "cuda", "vulkan" or "metal", and for a GPU perhaps a
/// number, as in "cuda:1".
class Device {
 public:
  enum class Kind : uint8_t { cpu, cuda, vulkan, metal };

  constexpr Device() = default;
  constexpr explicit Device(Kind kind, int index = 0) : kind_(kind), index_(index) {}
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  constexpr Kind kind() const { return kind_; }
  constexpr int index() const { return index_; }
  /// The shortest name: the first card is "cuda".
  std::string name() const;

  friend constexpr bool operator==(const Device&, const Device&) = default;

 private:
  Kind kind_ = Kind::cpu;
  int index_ = 0;
};

/// The devices that can be used, the CPU first.
std::vector<Device> devices();

/// Where tensors go when they are made without a device: at first WEFT_DEVICE, or else the CPU.
Device default_device();
void set_default_device(Device device);

/// Waits for all queued work, and raises any error that it met.
void synchronize();

}  // namespace weft
