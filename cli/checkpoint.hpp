// A model file as `weft train` writes it: the trainer's state, the schema, and what --resume needs.
#pragma once

#include "dataset.hpp"
#include "plot.hpp"
#include "weft/trainer.hpp"

namespace weft::cli {

struct SavedRun {
  TensorDict state;
  Losses losses;
  uint32_t data_checksum = 0;
  bool checksum_has_all_flags = false;  // as in format 1, which stored the rows with them
  std::optional<SavedReading> reading;  // of a run that is resumed
};

/// Reads the run that --out names, and fills in the arguments that were left out. A UsageError if one that
/// was given differs, other than --epochs.
SavedRun resume_run(TrainArguments& arguments);

/// Tells whether a run is resumed on the rows that it began with.
uint32_t checksum_of(const Dataset& dataset, bool with_all_flags = false);

/// `arguments` has every default filled in.
void save_run(const TrainArguments& arguments, const model::Schema& schema, const SavedRun& run,
              const TensorDict& state);

}  // namespace weft::cli
