// A compiled function for one kind of arguments: its trace, its program, and when they may be used.
#pragma once

#include <optional>

#include "tensor/context.hpp"
#include "tensor/numerics.hpp"
#include "tensor/runner.hpp"
#include "weft/compile.hpp"

namespace weft::detail {

class Specialisation {
 public:
  /// Traces the function.
  explicit Specialisation(const ProgramCache::Call& call);

  /// What keeps this from serving the call, or null if nothing does.
  const char* mismatch(const ProgramCache::Call& call) const;

  /// Builds the program, unless that is done; whether it was built now.
  bool build();
  ProgramCache::Result run(const Tensors& arguments, int64_t repeats);
  std::string explain(std::string_view stage);

 private:
  void search_for_nan(Tensors inputs) const;
  ProgramCache::Result launch(const Tensors& arguments, int64_t repeats);

  struct Held {
    Type type;
    Device device;
    bool written = false;
  };

  std::vector<int64_t> fixed_;
  NumericModes modes_;  // of the caller
  std::vector<TensorState> arguments_;
  Traced traced_;
  std::shared_ptr<const std::any> structure_;
  std::vector<Held> variables_;  // for each of traced_.reads
  Device device_;
  compiler::Options options_;

  std::mutex building_;
  std::atomic<bool> built_ = false;
  std::vector<std::shared_ptr<Buffer>> captures_;  // on the program's device
  std::optional<Runner> runner_;
};

}  // namespace weft::detail
