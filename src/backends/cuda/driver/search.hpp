// Finds the copy of a CUDA toolkit library that suits the driver and the card.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/cuda/driver/driver.hpp"

namespace weft::cuda {

/// Searches a folder in addition to the usual ones. The Python package adds those of its environment.
void add_library_folder(std::string folder);

/// The folders that are searched, in order.
std::vector<std::string> library_folders();

/// The oldest architecture that CUDA 13 runs on.
inline constexpr int turing = 75;

struct ToolkitLibrary {
  std::string title;          // "NVRTC"
  std::string stem;           // "nvrtc", as in libnvrtc.so.13
  std::string package;        // "nvidia-cuda-nvrtc", on PyPI
  int own_major = 0;          // in its file's name, unless that has CUDA's major version
  std::string before_turing;  // the versions that run on older cards, such as "<9.11", if not all do
  int major_lag = 0;          // by how much the major version in its file's name is behind CUDA's
};

struct Found {
  std::string path;  // empty if no copy suits
  std::string version;
  std::string problem;  // each copy that was rejected and, if none is left, the remedy
};

/// Raises DeviceError if a library for this major version of CUDA cannot be used.
void check_cuda_version(int major, const Card& card);

/// Looks closer at a copy whose major version suits. Gives its version, or raises DeviceError to reject it.
using Inspect = std::function<std::string(const std::string& path, int major)>;

/// The first copy that suits, in the order of docs/devices.md. Only `inspect` may load one.
Found find_library(const ToolkitLibrary& library, const Card& card, const Inspect& inspect);

}  // namespace weft::cuda
