#pragma once

#include "backends/gpu/target.hpp"
#include "compiler/pipeline.hpp"

namespace weft::gpu {

compiler::Pipeline pipeline(const Target& target, const compiler::Bidder& bidder = {});

}  // namespace weft::gpu
