// All of weft.
#pragma once

#include "weft/compile.hpp"
#include "weft/data.hpp"
#include "weft/derivatives.hpp"
#include "weft/formula.hpp"
#include "weft/grad.hpp"
#include "weft/io.hpp"
#include "weft/lbfgs.hpp"
#include "weft/loops.hpp"
#include "weft/memory.hpp"
#include "weft/nn.hpp"
#include "weft/numerics.hpp"
#include "weft/ops.hpp"
#include "weft/optim.hpp"
#include "weft/predictor.hpp"
#include "weft/tensor.hpp"
#include "weft/trainer.hpp"
