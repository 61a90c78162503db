#pragma once

#include "backends/cpu/target.hpp"
#include "compiler/pipeline.hpp"

namespace weft::cpu {

compiler::Pipeline pipeline(const Target& target, const compiler::Bidder& bidder = {});

}  // namespace weft::cpu
