// Finds and starts the back end of a device.
#pragma once

#include <string>
#include <vector>

#include "runtime/backend.hpp"
#include "weft/device.hpp"

namespace weft {

/// Starts it on first use; it then lives as long as the process. A DeviceError says why one is missing.
runtime::Backend& backend_for(Device device);

/// The back ends that have been started.
std::vector<runtime::Backend*> started_backends();

/// What `weft devices` shows of one device, or of a kind of device that cannot be used.
struct DeviceReport {
  std::string name;  // "cpu", "cuda", "cuda:1"
  bool usable = false;
  std::string description;  // the hardware and the libraries in use
  std::string problem;      // what is missing or was rejected, and the remedy
};

/// Creates no GPU context. Libraries that a device can do without are loaded and checked only `in_full`.
std::vector<DeviceReport> device_reports(bool in_full = false);

}  // namespace weft
