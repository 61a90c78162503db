// Modules, layers and losses.
#pragma once

#include "weft/nn/activations.hpp"
#include "weft/nn/attention.hpp"
#include "weft/nn/bilinear.hpp"
#include "weft/nn/convolution.hpp"
#include "weft/nn/embedding.hpp"
#include "weft/nn/functional.hpp"
#include "weft/nn/init.hpp"
#include "weft/nn/layers.hpp"
#include "weft/nn/losses.hpp"
#include "weft/nn/module.hpp"
#include "weft/nn/normalization.hpp"
#include "weft/nn/patches.hpp"
#include "weft/nn/pooling.hpp"
#include "weft/nn/recurrent.hpp"
#include "weft/nn/transformer.hpp"
#include "weft/nn/weight_norm.hpp"
