// A Program is what a back end runs: launches of kernels over memory that is already planned.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/graph.hpp"
#include "weft/math_mode.hpp"

namespace weft::compiler {

/// What a program may trade for speed.
struct Numerics {
  MathMode mode = MathMode::standard;
  bool tf32 = false;  // products of float32 may round their factors to TF32; always so in `fast`
  bool operator==(const Numerics&) const = default;
};

/// An array that a kernel reads or writes.
struct Operand {
  DType dtype = float32;
  int64_t size = 0;    // in elements
  int alignment = 16;  // in bytes, of its first element, at every launch
  bool written = false;
  bool variable = false;  // a Variable's memory, which must not be written while an IndexFault is raised
  bool local = false;     // only one task uses it and it has no Place: a block or a thread keeps its own rows
};

/// One operation on a fusion's operands: a nest, a scatter-add or what the back end bid for.
///
/// A nest has at most one outer reduction, though others may be nested in it. It has no empty loop.
/// An output may be one of the inputs. That input is then only read outside reductions and at the element
/// being stored, so it is enough to evaluate all results at a point before storing any of them.
struct Stage {
  ir::OperationPtr operation;
  std::vector<int> inputs;
  std::vector<int> outputs;
  bool whole = false;  // every block computes all of this stage, into local operands
  int row_loop = 0;    // of the domain, in a RowChain
};

/// Elements seen as (outer, width, inner), in which a row runs along the middle axis.
struct RowShape {
  int64_t outer = 1, width = 1, inner = 1;

  int64_t rows() const { return outer * inner; }
  int64_t elements() const { return rows() * width; }
  bool operator==(const RowShape&) const = default;
};

/// Stages that run in order, the whole ones first. Its kind says how they read each other's results, and so
/// how the work may be divided.
struct Task {
  /// One stage is not whole, and it is free to be split in any way.
  struct Single {};
  /// The row loop of each stage runs over the same rows, and a stage reads an earlier one's results only in
  /// its own row. So a thread, or a block of them, can take some rows through all the stages.
  struct RowChain {
    int64_t rows = 0;
    int64_t cached_rows = 0;  // about how many of them fit the cache, where the scheduler can tell
  };
  /// Each stage has a result for every element or every row of the shape, or sums down its columns, and reads
  /// an earlier one's results only at its own element or row. None is whole or writes a Variable, and local
  /// operands need no memory.
  struct RowReduction {
    RowShape shape;
  };
  /// The whole program as whole stages of one block. It repeats without being launched again.
  struct Persistent {};
  using Kind = std::variant<Single, RowChain, RowReduction, Persistent>;

  Kind kind;
  std::vector<Stage> stages;

  template <class K>
  const K* as() const {
    return std::get_if<K>(&kind);
  }
};

/// Independent tasks that share a launch. For anything that the back end runs with a kernel of its own,
/// there is one task of one stage.
struct Fusion {
  std::vector<Operand> operands;
  std::vector<Task> tasks;
  ir::Origin name;

  bool is_persistent() const { return tasks[0].as<Task::Persistent>() != nullptr; }
};

/// Of all the operands that are not local.
int64_t operand_bytes(const Fusion& fusion);

/// In the units of ir::work.
double work_of(const Task& task);
double work_of(const Fusion& fusion);

/// Where an operand lies. Slots are the program's inputs, then its outputs, then the arena.
struct Place {
  int slot = -1;       // -1 for a local operand
  int64_t offset = 0;  // in bytes
};

struct Launch {
  int fusion = 0;
  std::vector<Place> places;  // for each of the fusion's operands
};

struct Program {
  std::vector<Type> inputs;  // those that are updated in place included
  std::vector<Type> outputs;
  int64_t arena_bytes = 0;
  std::vector<Fusion> fusions;
  std::vector<Launch> launches;  // in order; a loop launches the same fusions many times
  bool eager = false;            // a single operation: cheap to prepare matters more than fast to repeat
  bool has_checks = false;       // it can raise an IndexFault

  Numerics numerics;

  std::string reason;  // why it is persistent, or why not

  int arena_slot() const { return static_cast<int>(inputs.size() + outputs.size()); }
};

/// The plan, for `explain`.
std::string to_string(const Program& program);

}  // namespace weft::compiler
