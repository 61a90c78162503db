// Makes the program of a loop's body part of the program around it. Its size does not depend on the loop's
// length.
#pragma once

#include <functional>

#include "compiler/program/program.hpp"

namespace weft::compiler {

/// The outputs of `body` are the carries that it does not update in place, and then the slices. A persistent
/// one updates them all, and so does that of a dynamic loop. `inputs` and `outputs` are the places of the
/// loop's operands, and `temporary` gives one for so many bytes that lasts until the loop ends.
void append_loop(Program& program, const ir::Loop& loop, Program body, const std::vector<Place>& inputs,
                 const std::vector<Place>& outputs, int64_t persistent_steps,
                 const std::function<Place(int64_t)>& temporary);

}  // namespace weft::compiler
