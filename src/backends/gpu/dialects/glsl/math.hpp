// The floating primitives in GLSL, to a few units in the last place and with C's special values.
//
// GLSL's own functions promise too little (a sine may be off by 2^-11), and there are none for float64.
#pragma once

#include <string>

namespace weft::gpu {

/// The definitions of those that `body` uses, which are named as in w_exp_f and w_exp_d.
std::string glsl_math_for(const std::string& body, bool divides_exactly);

}  // namespace weft::gpu
