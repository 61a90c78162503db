#pragma once

#include "io/numpy.hpp"

namespace weft::testing {

inline io::Arrays read_npz(const std::string& path) {
  io::Arrays arrays;
  io::load_npz(path, io::into(arrays));
  return arrays;
}

}  // namespace weft::testing
