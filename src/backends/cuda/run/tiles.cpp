#include "backends/cuda/run/tiles.hpp"

#include <fmt/format.h>

#include "backends/cuda/run/runtime.hpp"
#include "backends/gpu/tiles/passes.hpp"
#include "core/check.hpp"
#include "ir/print.hpp"

namespace weft::cuda {
namespace {

class TileSupplier final : public Supplier {
 public:
  explicit TileSupplier(Runtime& runtime) : runtime_(runtime) {}

  bool bids(const ir::Operation& operation, const compiler::Numerics& /*numerics*/) override {
    const auto* tiles = operation.call_to<ir::calls::Tiles>();
    return tiles != nullptr && tiles->rows == 0;
  }

  std::string title(const Job& job) override {
    const ir::Graph& definition = *job.operation->call()->definition;
    const ir::Operation& first = *definition.nodes[0].operation;
    const bool is_product =
        job.operation->call_to<ir::calls::Tiles>()->form == ir::calls::Tiles::Form::product;
    const std::string body =
        fmt::format("{}{}", to_string(definition), static_cast<int>(runtime_.tensor_cores()));
    return fmt::format("a {} of {} nests, the first over {} (body #{:x})",
                       is_product ? "product" : "row network", definition.nodes.size(),
                       shape_text(first.nest()->extents),
                       std::hash<std::string>()(body) ^ job.operation->hash);
  }

  std::vector<std::string> candidates(const Job& /*job*/) override { return {generated_candidate, "tiles"}; }

  std::optional<ir::Graph> restated(const Job& job, const std::string& /*name*/) override {
    return gpu::with_tiles(*job.operation, runtime_.target());
  }

  std::optional<Routine> prepare(const Job& /*job*/, const std::string& /*name*/) override {
    return std::nullopt;
  }

 private:
  Runtime& runtime_;
};

}  // namespace

std::unique_ptr<Supplier> make_tile_supplier(Runtime& runtime) {
  return std::make_unique<TileSupplier>(runtime);
}

}  // namespace weft::cuda
