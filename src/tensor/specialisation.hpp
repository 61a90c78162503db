// A compiled function for one kind of arguments: its trace, its program, and when they may be used.
#pragma once

#include "tensor/argument_values.hpp"
#include "tensor/context.hpp"
#include "tensor/numerics.hpp"
#include "tensor/shared_program.hpp"
#include "tensor/watching.hpp"
#include "weft/compile.hpp"

namespace weft::detail {

class Specialisation {
 public:
  /// Traces the function.
  explicit Specialisation(const ProgramCache::Call& call);

  /// Takes one of these programs if it serves the trace, or else a new one; whether it is new.
  bool choose_program(std::span<const SharedProgram::Pointer> known, std::shared_ptr<Family> family);
  const SharedProgram::Pointer& program() const { return program_; }

  /// The Python state whose change led to this trace, if there was any.
  const std::string& cause() const { return cause_; }
  /// Whether the Python state that it read has changed for good.
  bool is_abandoned() const { return validity_ && *validity_ == Validity::abandoned; }

  /// Whether the call's tensors have other shapes than its own.
  bool has_other_shapes(const ProgramCache::Call& call) const;
  /// Roughly the bytes that keeping it takes, without those of the tensors in `counted`, to which it adds its
  /// own.
  int64_t footprint(std::unordered_set<const Buffer*>& counted) const;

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

  std::vector<int64_t> fixed_, objects_;
  NumericModes modes_;  // of the caller
  std::vector<TensorState> arguments_;
  ReadArguments read_arguments_;
  Traced traced_;
  std::shared_ptr<const std::atomic<Validity>> validity_;
  std::string cause_;
  std::vector<double> new_numbers_;
  std::shared_ptr<const std::any> structure_;
  std::vector<Held> variables_;  // for each of traced_.reads
  Device device_;
  compiler::Options options_;
  bool draws_ = false;
  SharedProgram::Pointer program_;

  std::mutex building_;
  std::atomic<bool> built_ = false;
  std::vector<std::shared_ptr<Buffer>> captures_, tables_;  // on the program's device
};

}  // namespace weft::detail
