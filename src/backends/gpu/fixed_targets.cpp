#include "backends/gpu/fixed_targets.hpp"

#include <list>

#include "backends/gpu/dialects/cuda.hpp"
#include "backends/gpu/dialects/glsl/dialect.hpp"
#include "backends/gpu/passes/pipeline.hpp"
#include "core/check.hpp"
#include "ir/analysis.hpp"
#include "ir/contraction.hpp"

namespace weft::gpu {
namespace {

bool library_takes(const ir::Operation& operation) {
  if (ir::work(operation) < 1 << 27) return false;
  if (operation.call() != nullptr) return operation.call_to<ir::calls::Convolution>() != nullptr;
  const ir::Nest* nest = operation.nest();
  const auto product = nest != nullptr ? ir::match_contraction(*nest) : std::nullopt;
  return product && nest->results == std::vector{product->sum};
}

std::vector<compiler::LayoutConstraint> channels_last(const ir::Operation& call) {
  if (call.call_to<ir::calls::Convolution>() == nullptr) return {};
  std::vector<compiler::LayoutConstraint> constraints(call.inputs.size() + call.outputs.size());
  for (size_t i = 0; i < constraints.size(); ++i) {
    if (layout_of(call, i).shape.size() == 4) constraints[i].order = {0, 2, 3, 1};
  }
  return constraints;
}

}  // namespace

FixedTarget::FixedTarget(std::string_view name) {
  if (name == "hopper") {
    target_ = {.processors = 132,
               .shared_bytes = 227 << 10,
               .largest_cluster = 8,
               .has_float_atomics = true,
               .blocks_may_wait = true,
               .tensor_cores = TensorCores::warpgroup};
    has_libraries_ = true;
  } else if (name == "ampere") {
    target_ = {.processors = 28,
               .shared_bytes = 99 << 10,
               .has_float_atomics = true,
               .blocks_may_wait = true,
               .tensor_cores = TensorCores::warp};
  } else if (name == "apple") {
    target_ = {.processors = 16, .shared_bytes = 32 << 10, .has_float64 = false, .sizes_blocks = false};
    is_cuda_ = false;
  } else {
    fail<ValueError>(R"(the fixed targets are "hopper", "ampere" and "apple", not "{}".)", name);
  }
  target_ = with_cost_overrides(target_);
}

compiler::Pipeline FixedTarget::pipeline(const compiler::Numerics& numerics) const {
  return gpu::pipeline(target_, has_libraries_ ? compiler::Bidder{numerics, library_takes, channels_last}
                                               : compiler::Bidder{numerics});
}

std::string FixedTarget::source(const compiler::Program& program) const {
  const auto glsl = make_glsl_dialect({.shuffle_lanes = 32, .push_bytes = 1024});
  std::list<Piece> pieces;
  std::vector<const compiler::Fusion*> fusions;
  for (const compiler::Fusion& fusion : program.fusions) {
    if (fusion.is_for_library()) continue;
    for (Piece& piece : is_cuda_ ? pieces_of(fusion) : std::vector{Piece{fusion}})
      fusions.push_back(&pieces.emplace_back(std::move(piece)).fusion);
  }
  const auto make = [&](size_t i) {
    return generate(*fusions[i], target_, {.dependent_launch = has_libraries_, .may_reverse = is_cuda_},
                    is_cuda_ ? cuda_dialect() : *glsl);
  };
  std::string text;
  for (const Source& source : generate_all(fusions, make)) {
    text += fmt::format("// {} blocks of {} threads, with {} bytes of shared memory\n{}\n", source.blocks,
                        source.threads, source.shared_bytes, source.text);
  }
  return text;
}

}  // namespace weft::gpu
