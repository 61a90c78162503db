// Whatever offers kernels for operations: a library, or a family of hand-written kernels.
#pragma once

#include <optional>

#include "backends/cuda/run/step.hpp"
#include "compiler/bidder.hpp"

namespace weft::cuda {

/// An operation as one program runs it.
struct Job {
  ir::OperationPtr operation;
  compiler::Numerics numerics;
  std::vector<int> alignments;  // in bytes, of its inputs and then its outputs; 16 at most
  bool eager = false;           // see Program::eager
  bool sizes_vary = false;      // see Fusion::sizes_vary

  const Type& type_at(size_t slot) const {
    const size_t inputs = operation->inputs.size();
    return slot < inputs ? operation->inputs[slot] : operation->outputs[slot - inputs];
  }
};

/// The candidate that is compiled from the operation's definition. A supplier lists it where it might win,
/// and is never asked to prepare it. It also runs when no other candidate can.
inline constexpr const char* generated_candidate = "generated";

/// A card's suppliers are listed in suppliers.cpp. Only `bids` and `layout_constraints` are called from
/// several threads at once. For the others, the card's context is current.
class Supplier {
 public:
  virtual ~Supplier() = default;

  /// See compiler::Bidder. These are asked often, and should load no library for a small operation.
  virtual bool bids(const ir::Operation& operation, const compiler::Numerics& numerics) = 0;
  virtual std::vector<compiler::LayoutConstraint> layout_constraints(const ir::Operation& /*operation*/,
                                                                     const compiler::Numerics& /*numerics*/) {
    return {};
  }

  /// A line that says what is computed, and with which version of a library. A choice is remembered under
  /// this line, the card, the Job's settings, the operands' types and a call's settings and layouts.
  virtual std::string title(const Job& job) = 0;
  /// See runtime::Autotuning.
  virtual std::vector<std::string> candidates(const Job& job) = 0;
  virtual bool worth_timing(const Job& /*job*/) { return true; }
  /// For a candidate that is a graph of other operations, which is compiled instead of being prepared.
  virtual std::optional<ir::Graph> restated(const Job& /*job*/, const std::string& /*name*/) {
    return std::nullopt;
  }
  /// Nothing if it cannot run. It is timed on zeros where an input is not floating.
  virtual std::optional<Routine> prepare(const Job& job, const std::string& name) = 0;
};

struct Runtime;

/// The first that bids for an operation gets it.
std::vector<std::unique_ptr<Supplier>> make_suppliers(Runtime& runtime);

}  // namespace weft::cuda
