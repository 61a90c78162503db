// The entry point of a module: a library beside weft's own that is opened only when it is needed, because
// what it links is large and slow to start.
#pragma once

#include <string>

/// Translates `input`. On failure it returns false, and `output` is the reason.
extern "C" bool weft_translate(const std::string& input, std::string& output);
