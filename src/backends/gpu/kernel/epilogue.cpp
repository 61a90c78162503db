#include "backends/gpu/kernel/epilogue.hpp"

namespace weft::gpu {

void store_tile(KernelBuilder& b, const Tile& tile, const Buffer& to, const TileLayout& layout) {
  for (const Point& first : points_within(layout.steps)) {
    if (first[layout.run_axis] % layout.run != 0) continue;
    Values run;
    for (Point point = first; std::ssize(run) < layout.run; ++point[layout.run_axis])
      run.push_back(tile.at(point));
    b.store(to, layout.address(first), run, layout.is_inside(first));
  }
}

void write_epilogue(KernelBuilder& b, Expressions& values, const std::vector<Output>& outputs,
                    const TileLayout& layout) {
  std::vector<ir::ExprId> roots;
  for (const Output& output : outputs) roots.push_back(output.value);
  values.write(roots);
  for (const Output& output : outputs) store_tile(b, values.tile(output.value), output.buffer, layout);
}

}  // namespace weft::gpu
