// Every array function. Names and meanings follow the Python array API standard.
#pragma once

#include "weft/complex.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/indexing.hpp"
#include "weft/manipulation.hpp"
#include "weft/matmul.hpp"
#include "weft/random.hpp"
#include "weft/reduction.hpp"
#include "weft/sorting.hpp"
#include "weft/special.hpp"
