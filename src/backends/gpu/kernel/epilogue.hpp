// How a thread's results reach memory, whichever strategy computed them.
#pragma once

#include "backends/gpu/kernel/expressions.hpp"

namespace weft::gpu {

/// Where the points of a tile lie in an array.
struct TileLayout {
  Point steps{1, 1, 1};
  int run_axis = 0,
      run = 1;  // so many steps along this axis are neighbours, and are inside or outside together
  std::function<Value(const Point&)> address;
  std::function<Value(const Point&)> is_inside = [](const Point&) { return truth(true); };
};

void store_tile(KernelBuilder& b, const Tile& tile, const Buffer& to, const TileLayout& layout);

struct Output {
  ir::ExprId value;
  Buffer buffer;
};

/// Evaluates what is left of the outputs, and stores them. Every result is computed before any is stored,
/// since an output may be an input.
void write_epilogue(KernelBuilder& b, Expressions& values, const std::vector<Output>& outputs,
                    const TileLayout& layout);

}  // namespace weft::gpu
