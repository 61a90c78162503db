// What planning needs to know about a CPU.
#pragma once

namespace weft::cpu {

struct Target {
  int vector_lanes = 0;  // of float32
};

}  // namespace weft::cpu
