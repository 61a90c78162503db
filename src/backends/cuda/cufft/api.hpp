// The part of cuFFT's interface that we use.
#pragma once

#include <string>

#include "backends/cuda/driver/driver.hpp"

namespace weft::cuda {

/// The library's own types and constants.
namespace ft {

using Plan = int;

inline constexpr int from_real32 = 42, to_real32 = 44, complex32 = 41, from_real64 = 106, to_real64 = 108,
                     complex64 = 105;
inline constexpr int backward = 1;  // and forward is its negative

}  // namespace ft

struct Cufft : Functions {
  explicit Cufft(const std::string& path) : Functions(path, describe), path(path) {}

  static std::string describe(const Library& /*library*/, int status) {
    return "status " + std::to_string(status);
  }

  std::string path;

  Function<ft::Plan*> create = bind("cufftCreate");
  Function<ft::Plan> destroy = bind("cufftDestroy");
  Function<ft::Plan, int> set_own_workspace = bind("cufftSetAutoAllocation");
  /// The rank and the lengths, three settings of the input's layout and three of the output's, the type, the
  /// batch.
  Function<ft::Plan, int, long long*, long long*, long long, long long, long long*, long long, long long, int,
           long long, size_t*>
      make_plan = bind("cufftMakePlanMany64");
  Function<ft::Plan, void*> set_workspace = bind("cufftSetWorkArea");
  Function<ft::Plan, cu::Stream> set_stream = bind("cufftSetStream");
  Function<ft::Plan, void*, void*, int> execute = bind("cufftXtExec");
};

}  // namespace weft::cuda
