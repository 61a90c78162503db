// Keeps a command's output from destroying a file. These fail before the work, not after it.
#pragma once

#include "commands.hpp"
#include "model/schema.hpp"

namespace weft::cli {

/// --out may replace a model only with --resume, and --plot only an earlier plot. --overwrite lets them
/// replace anything but an input.
void check_outputs(const TrainArguments& arguments);

/// The same for --out, which may replace earlier predictions.
void check_outputs(const PredictArguments& arguments, const model::Schema& schema);

/// The same for OUT, which replaces nothing without --overwrite.
void check_outputs(const ExportArguments& arguments);

/// Whether there is something to lose: a regular file that is not empty.
bool holds_something(const std::string& path);

}  // namespace weft::cli
